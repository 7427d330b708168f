"""Find outside programs, and say how to get those that are missing."""

import os
import shutil
from collections.abc import Iterable
from typing import NamedTuple

from mountgate.errors import SetupError


class Packages(NamedTuple):
    """What to install for a program. None if the distribution has nothing."""

    debian: str | None
    fedora: str | None


_PACKAGES = {
    "apt-get": Packages("apt", "apt"),
    "busybox": Packages("busybox-static", "busybox"),
    "containerd": Packages("containerd", "containerd"),
    "ctr": Packages("containerd", "containerd"),
    "dpkg-deb": Packages("dpkg", "dpkg"),
    "libvirtd": Packages("vagrant-libvirt libvirt-daemon-system", "vagrant-libvirt libvirt"),
    "mcopy": Packages("mtools", "mtools"),
    "mkdosfs": Packages("dosfstools", "dosfstools"),
    "mkfs.ext4": Packages("e2fsprogs", "e2fsprogs"),
    "mmdebstrap": Packages("mmdebstrap", None),
    "newuidmap": Packages("uidmap", "shadow-utils"),
    "nsenter": Packages("util-linux", "util-linux"),
    "qemu-img": Packages("qemu-utils", "qemu-img"),
    "qemu-system-x86_64": Packages("qemu-system-x86", "qemu-system-x86-core"),
    "runc": Packages("runc", "runc"),
    "sfdisk": Packages("fdisk", "util-linux"),
    "ssh-keygen": Packages("openssh-client", "openssh"),
    "syslinux": Packages("syslinux syslinux-common", "syslinux"),
    "vagrant": Packages(None, "vagrant"),  # Ubuntu has dropped it.
    "virsh": Packages("libvirt-clients", "libvirt-client"),
}


def search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def find(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def how_to_install(names: Iterable[str], *, may_replace: bool = False) -> str:
    """Return the advice for this host's package manager.

    Debian's containerd and runc conflict with Docker's own package, which has both. So only what
    is missing is named, and apt is told to stop rather than remove anything, as dnf does anyway.
    """
    packages = {name: _PACKAGES.get(name, Packages(None, None)) for name in names}
    if find("dnf"):
        command, offered = "dnf install", {name: each.fedora for name, each in packages.items()}
    elif find("apt-get"):
        command = "apt-get install" if may_replace else "apt-get install --no-remove"
        offered = {name: each.debian for name, each in packages.items()}
    else:
        command, offered = "", dict.fromkeys(packages)
    advice = []
    if others := [name for name, package in offered.items() if not package]:
        advice.append(f"Get {', '.join(others)} from your distribution, or from the makers.")
    if wanted := dict.fromkeys(filter(None, offered.values())):
        advice.append(f"Run: sudo {command} {' '.join(wanted)}")
    return " ".join(advice)


def remedy(names: Iterable[str]) -> str | None:
    """Return what is missing and how to install it, or None."""
    missing = [name for name in names if not find(name)]
    return f"{', '.join(missing)} not found. {how_to_install(missing)}" if missing else None


def require(purpose: str, names: Iterable[str]) -> None:
    if lack := remedy(names):
        raise SetupError(f"{purpose}: {lack}")


def static_busybox() -> str:
    """Return one that runs where there are no libraries: in a container, or in an initramfs."""
    require("A static busybox is needed", ["busybox"])
    path = find("busybox") or ""
    with open(path, "rb") as program:
        # A dynamic program names its loader right after its headers.
        if b"/ld-" in program.read(4096):
            advice = how_to_install(["busybox"], may_replace=True)  # Debian's two conflict.
            raise SetupError(f"{path} is not a static busybox. {advice}")
    return path
