"""Find outside programs, and say how to get those that are missing."""

import os
import shutil
from collections.abc import Iterable

from mountgate.errors import SetupError

_PACKAGES: dict[str, tuple[str | None, str | None]] = {
    "apt-cache": ("apt", "apt"),
    "apt-get": ("apt", "apt"),
    "blkid": ("util-linux", "util-linux"),
    "bsdcat": ("libarchive-tools", "bsdcat"),
    "bsdtar": ("libarchive-tools", "bsdtar"),
    "busybox": ("busybox-static", "busybox"),
    "containerd": ("containerd", "containerd"),
    "ctr": ("containerd", "containerd"),
    "dpkg-deb": ("dpkg", "dpkg"),
    "e2fsck": ("e2fsprogs", "e2fsprogs"),
    "libvirtd": ("vagrant-libvirt libvirt-daemon-system", "vagrant-libvirt libvirt"),
    "mcopy": ("mtools", "mtools"),
    "mkdosfs": ("dosfstools", "dosfstools"),
    "mkfs.ext4": ("e2fsprogs", "e2fsprogs"),
    "mkfs.xfs": ("xfsprogs", "xfsprogs"),
    "mmdebstrap": ("mmdebstrap", None),
    "newuidmap": ("uidmap", "shadow-utils"),
    "nsenter": ("util-linux", "util-linux"),
    "qemu-img": ("qemu-utils", "qemu-img"),
    "qemu-system-x86_64": ("qemu-system-x86", "qemu-system-x86-core"),
    "resize2fs": ("e2fsprogs", "e2fsprogs"),
    "runc": ("runc", "runc"),
    "sfdisk": ("fdisk", "util-linux"),
    "ssh-keygen": ("openssh-client", "openssh"),
    "syslinux": ("syslinux syslinux-common", "syslinux"),
    "vagrant": (None, "vagrant"),  # Ubuntu has dropped it.
    "virsh": ("libvirt-clients", "libvirt-client"),
    "xfs_growfs": ("xfsprogs", "xfsprogs"),
    "xfs_repair": ("xfsprogs", "xfsprogs"),
    "zstd": ("zstd", "zstd"),
}
"""What to install for a program on Debian, and on Fedora. None where there is nothing."""


def search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def find(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def how_to_install(names: Iterable[str], *, may_replace: bool = False) -> str:
    """Return the advice for this host's package manager.

    Debian's containerd and runc conflict with Docker's own package, which has both. So only what
    is missing is named, and apt is told to stop rather than remove anything, as dnf does anyway.
    """
    packages = {name: _PACKAGES.get(name, (None, None)) for name in names}
    if find("dnf"):
        command, offered = "dnf install", {name: fedora for name, (_, fedora) in packages.items()}
    elif find("apt-get"):
        command = "apt-get install" if may_replace else "apt-get install --no-remove"
        offered = {name: debian for name, (debian, _) in packages.items()}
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
