"""Kernels for QEMU rows."""

import lzma
import re
from pathlib import Path
from typing import NamedTuple

import sh

from mountgate import cache, programs
from mountgate.errors import SetupError, UsageError


class Kernel(NamedTuple):
    image: Path
    modules: tuple[Path, ...] = ()


def given(path: str) -> Kernel:
    """A bzImage, with the overlay.ko that lies beside it, if one does."""
    try:
        with open(path, "rb") as image:
            header = image.read(0x206)
    except OSError as error:
        raise UsageError(f"Cannot read the kernel {path}: {error.strerror}.") from None
    if not header.endswith(b"HdrS"):
        raise UsageError(f"{path} is not an x86 bzImage.")
    return Kernel(Path(path).absolute(), tuple(Path(path).absolute().parent.glob("overlay.ko")))


def debian(meta_package: str) -> Kernel:
    """The kernel that a Debian meta-package stands for. It is unpacked, not installed."""

    def download(entry: Path, scratch: Path) -> None:
        programs.require(
            "Debian's kernels come through apt", {"apt-get": "apt", "dpkg-deb": "dpkg"}
        )
        try:
            depends = sh.Command("apt-cache")(
                "depends", meta_package, _tty_out=False, _env={"LC_ALL": "C"}
            )
            package = re.findall(r"Depends: (linux-image-\S+)", depends)[0]
            sh.Command("apt-get")("download", package, _cwd=str(scratch), _tty_out=False)
            sh.Command("dpkg-deb")("--extract", *scratch.glob("*.deb"), scratch, _tty_out=False)
        except (sh.ErrorReturnCode, IndexError) as error:
            raise SetupError(
                f"apt could not fetch {meta_package}. That needs Debian 12's sources and "
                "`apt-get update`; elsewhere, pass --kernel. "
                + getattr(error, "stderr", b"").decode()
            ) from None
        next(scratch.glob("boot/vmlinuz-*")).rename(entry / "bzImage")
        for module in scratch.rglob("overlay.ko*"):
            content = module.read_bytes()
            (entry / "overlay.ko").write_bytes(
                lzma.decompress(content) if module.suffix == ".xz" else content
            )

    return given(str(cache.entry("kernels", meta_package, download) / "bzImage"))
