"""Find outside programs, and say how to get those that are missing."""

import os
import shutil
from collections.abc import Mapping

from mountgate.errors import SetupError

Packages = Mapping[str, str]
"""Debian's package for each program."""

RUNTIME: Packages = {
    "containerd": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "busybox": "busybox-static",
}


def search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def find(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def remedy(packages: Packages) -> str | None:
    """What is missing and the command that installs it, or None."""
    if not (missing := [name for name in packages if not find(name)]):
        return None
    needed = " ".join(dict.fromkeys(packages[name] for name in missing))
    return f"{', '.join(missing)} not found. On Debian or Ubuntu: sudo apt-get install {needed}"


def require(purpose: str, packages: Packages) -> None:
    if lack := remedy(packages):
        raise SetupError(f"{purpose}: {lack}")


def static_busybox() -> str:
    """One that runs where there are no libraries: in a container, or in an initramfs."""
    require("A static busybox is needed", {"busybox": "busybox-static"})
    path = find("busybox") or ""
    with open(path, "rb") as program:
        # A dynamic program names its loader right after its headers.
        if b"/ld-" in program.read(4096):
            raise SetupError(f"{path} is not a static busybox: sudo apt-get install busybox-static")
    return path
