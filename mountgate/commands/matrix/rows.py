"""The matrix file."""

import os
import re
from typing import Annotated, Literal

import msgspec
import yaml

from mountgate import storage
from mountgate.commands.matrix.kernel_files import CHECKSUM_MARK, is_url
from mountgate.errors import UsageError
from mountgate.locations import SUITE

DEFAULT = SUITE / "vm" / "matrix.yaml"

Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*\Z")]
PackagePattern = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+*-]*\Z")]
Version = Annotated[str, msgspec.Meta(pattern=r"^\d[\w.+-]*\Z")]
Provider = Literal["libvirt", "virtualbox"]
Removal = Literal["busy", "detaches"]

_KERNEL_KEYS = ("kernel", "debian_kernel", "ubuntu_kernel", "rpm_repository")


class MatrixRow(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    runner: Literal["qemu", "vagrant"]
    linux: Version | None = None
    """What the guest's release must begin with."""
    removal: Removal | None = None
    kubelet: bool = False
    """It can host the real kubelet."""
    sysctl: dict[Name, int] = {}
    kernel: str | None = None
    modules: list[str] = []
    debian_kernel: PackagePattern | None = None
    debian_suite: Name | None = None
    """Where `debian_kernel` comes from. Without it, the host's own package sources are asked."""
    ubuntu_kernel: PackagePattern | None = None
    ubuntu_suite: Name | None = None
    rpm_repository: str | None = None
    rpm_packages: list[Name] = []
    box_url: dict[Provider, str] = {}
    """A Vagrant row without one gets a box that is built here."""
    sha256: str | dict[Provider, str] = {}
    """That of `kernel`, or those of the boxes."""

    @property
    def kernel_keys(self) -> list[str]:
        """Those of the keys that name a kernel which this row has."""
        return [key for key in _KERNEL_KEYS if getattr(self, key)]

    def mistake(self) -> str | None:
        """Say what cannot be meant."""
        if len(self.kernel_keys) > 1 or (self.runner == "qemu" and not self.kernel_keys):
            return "needs one of `kernel`, `debian_kernel`, `ubuntu_kernel` and `rpm_repository`"
        if bool(self.rpm_repository) != bool(self.rpm_packages):
            return "needs both `rpm_repository` and `rpm_packages`"
        if self.rpm_repository and not self.rpm_repository.startswith(("https://", "file://")):
            return "needs an https:// or file:// `rpm_repository`, since the checksums come from it"
        if self.ubuntu_suite and not self.ubuntu_kernel:
            return "has `ubuntu_suite`, so it needs `ubuntu_kernel`"
        if self.modules and not self.kernel_keys:
            return "has `modules`, but no kernel for them"
        if isinstance(self.sha256, str) and not self.kernel:
            return "has no `kernel` for its `sha256`. That of a box goes under the provider's name"
        return None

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


def _beside(matrix: str, file: str) -> str:
    return file if is_url(file) else os.path.join(os.path.dirname(os.path.abspath(matrix)), file)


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
        if mistake := row.mistake():
            raise UsageError(f"{path}: row {name} {mistake}.")
        if isinstance(row.sha256, str):
            row.kernel, row.sha256 = f"{row.kernel}{CHECKSUM_MARK}{row.sha256}", {}
        row.kernel = row.kernel and _beside(path, row.kernel)
        row.modules = [_beside(path, each) for each in row.modules]
    return rows
