"""The matrix file."""

import os
import re
from typing import Annotated, Literal

import msgspec
import yaml

from mountgate import storage
from mountgate.errors import UsageError
from mountgate.locations import SUITE

DEFAULT = SUITE / "vm" / "matrix.yaml"

Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*\Z")]
Version = Annotated[str, msgspec.Meta(pattern=r"^\d[\w.+-]*\Z")]
Provider = Literal["libvirt", "virtualbox"]
Removal = Literal["busy", "detaches"]


class MatrixRow(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    runner: Literal["qemu", "vagrant"]
    linux: Version | None = None
    """What the guest's release must begin with."""
    removal: Removal | None = None
    kubelet: bool = False
    """It can host the real kubelet."""
    sysctl: dict[Name, int] = {}
    kernel: str | None = None
    debian_kernel: Name | None = None
    debian_suite: Name | None = None
    """Where `debian_kernel` comes from. Without it, the host's own package sources are asked."""
    box_url: dict[Provider, str] = {}
    """A Vagrant row without one gets a box that is built here."""
    sha256: dict[Provider, str] = {}

    def mismatch(self, kernel: str, removal: str) -> str | None:
        """Say how a guest differs from what this row declares."""
        if self.linux and not re.match(rf"{re.escape(self.linux)}(?!\d)", kernel):
            return f"The row declares `linux: {self.linux}`, but the guest runs Linux {kernel}."
        if self.removal not in (None, removal):
            return (
                f"The row declares `removal: {self.removal}`, but on Linux {kernel} "
                f"mountgate found `{removal}` when it removed another namespace's mount point."
            )
        return None


class Matrix(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    rows: dict[Name, MatrixRow]


def load(path: str) -> dict[str, MatrixRow]:
    try:
        content = yaml.safe_load(storage.read(path, "matrix"))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise UsageError(f"{path} is not a matrix: {error.problem}{place}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a matrix: {error}") from None
    rows = storage.convert(content, Matrix, path, "matrix").rows
    for name, row in rows.items():
        if row.runner == "qemu" and bool(row.kernel) == bool(row.debian_kernel):
            raise UsageError(f"{path}: row {name} needs one of `kernel` and `debian_kernel`.")
        if row.kernel:
            row.kernel = os.path.join(os.path.dirname(os.path.abspath(path)), row.kernel)
    return rows
