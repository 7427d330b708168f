"""The matrix file."""

import os
from typing import Annotated, Literal

import msgspec
import yaml

from mountgate import storage
from mountgate.errors import UsageError
from mountgate.locations import SUITE

DEFAULT = SUITE / "vm" / "matrix.yaml"

Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*\Z")]
Provider = Literal["libvirt", "virtualbox"]
Removal = Literal["busy", "detaches"]


class Row(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    runner: Literal["qemu", "vagrant"]
    removal: Removal | None = None
    kubelet: bool = False
    """It can host the real kubelet."""
    sysctl: dict[Name, int] = {}
    kernel: str | None = None
    debian_kernel: Name | None = None
    box_url: dict[Provider, str] = {}
    """A Vagrant row without one gets a box that is built here."""
    sha256: dict[Provider, str] = {}


class Matrix(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    rows: dict[Name, Row]


def load(path: str) -> dict[str, Row]:
    try:
        content = yaml.safe_load(storage.read(path, "matrix"))
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not a matrix: {error}") from None
    rows = storage.convert(content, Matrix, path, "matrix").rows
    for name, row in rows.items():
        if row.runner == "qemu" and bool(row.kernel) == bool(row.debian_kernel):
            raise UsageError(f"{path}: row {name} needs one of `kernel` and `debian_kernel`.")
        if row.kernel:
            row.kernel = os.path.join(os.path.dirname(os.path.abspath(path)), row.kernel)
    return rows
