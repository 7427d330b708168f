"""A guest that is booted directly: a kernel, an initramfs and two serial ports. No network."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mountgate import programs
from mountgate.locations import SUITE
from mountgate.matrix import supervisor
from mountgate.matrix.kernels import Kernel
from mountgate.matrix.supervisor import Limits

PACKAGES = {"qemu-system-x86_64": "qemu-system-x86", "busybox": "busybox-static"}

_KVM_BOOT_SECONDS = 15
_COMMAND_LINE = "console=ttyS0 panic=-1 oops=panic no_timer_check loglevel=6 random.trust_cpu=on"


def _write_initramfs(path: Path, files: Mapping[str, Path]) -> None:
    """cpio's `newc` format: a header of 13 hexadecimal fields, a name and the data, each padded."""
    with path.open("wb") as cpio:
        for inode, (name, source) in enumerate(
            {**files, "TRAILER!!!": Path(os.devnull)}.items(), 1
        ):
            fields = (
                inode,
                0o100755,
                0,
                0,
                1,
                0,
                source.stat().st_size,
                0,
                0,
                0,
                0,
                len(name) + 1,
                0,
            )
            cpio.write(
                b"070701" + b"".join(b"%08x" % field for field in fields) + name.encode() + b"\0"
            )
            cpio.write(bytes(-cpio.tell() % 4))
            with source.open("rb") as content:
                shutil.copyfileobj(content, cpio, 1 << 20)
            cpio.write(bytes(-cpio.tell() % 4))


def run(
    kernel: Kernel, archives: Sequence[Path], scratch: Path, limits: Limits, accelerator: str
) -> list[bytes]:
    """The job's output. `scratch` gets `console` and `log`."""
    programs.require("QEMU rows", PACKAGES)
    if accelerator == "kvm":
        limits = replace(limits, boot=_KVM_BOOT_SECONDS)
    files = {"init": SUITE / "vm" / "init.sh", "busybox": Path(programs.static_busybox())}
    files |= {module.name: module for module in kernel.modules}
    files |= {f"{number}.tar": archive for number, archive in enumerate(archives)}
    _write_initramfs(initramfs := scratch / "initramfs", files)
    # The initramfs is in memory twice while it is unpacked, and must fit in half of it.
    mebibytes = 1536 + 4 * (initramfs.stat().st_size >> 20)
    command = [
        *(programs.find("qemu-system-x86_64") or "", "-nodefaults", "-no-reboot"),
        *("-accel", accelerator, "-cpu", "host" if accelerator == "kvm" else "qemu64,+rdrand"),
        *("-smp", "2", "-m", str(mebibytes), "-display", "none", "-nic", "none"),
        *("-kernel", str(kernel.image), "-initrd", str(initramfs)),
        *(
            "-append",
            _COMMAND_LINE,
        ),
        *("-serial", f"file:{scratch / 'console'}", "-serial", "stdio"),
    ]
    return supervisor.run(command, scratch / "log", limits)
