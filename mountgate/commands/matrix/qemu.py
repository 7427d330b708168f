"""A guest that is booted directly: a kernel, an initramfs and two serial ports. No network."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mountgate import programs
from mountgate.commands.matrix import supervisor
from mountgate.commands.matrix.supervisor import GuestLimits
from mountgate.locations import SUITE

PROGRAMS = ("qemu-system-x86_64", "busybox")

_KVM_BOOT_SECONDS = 15
_HOST_CPUS = ("-cpu", "host", "-smp", "2")
_EMULATED_CPU = ("-cpu", "qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt", "-smp", "1")
"""That is x86-64-v2, which EL9's kernel and programs need.

There is one, since Linux patches its own code as it runs. QEMU can leave a second CPU with a
translation of a half-made patch, and the guest then hangs or dies of `Oops: int3`.
"""
_COMMAND_LINE = "console=ttyS0 panic=-1 oops=panic no_timer_check loglevel=6 random.trust_cpu=on"


def _write_initramfs(path: Path, files: Mapping[str, Path]) -> None:
    """cpio's `newc` format: a header of 13 hexadecimal fields, a name and the data, each padded."""
    members = {**files, "TRAILER!!!": Path(os.devnull)}
    with path.open("wb") as cpio:
        for inode, (name, source) in enumerate(members.items(), 1):
            size = source.stat().st_size
            fields = (inode, 0o100755, 0, 0, 1, 0, size, 0, 0, 0, 0, len(name) + 1, 0)
            cpio.write(b"070701" + b"%08x" * len(fields) % fields + name.encode() + b"\0")
            cpio.write(bytes(-cpio.tell() % 4))
            with source.open("rb") as content:
                shutil.copyfileobj(content, cpio, 1 << 20)
            cpio.write(bytes(-cpio.tell() % 4))


def run(
    kernel: Path, archives: Sequence[Path], scratch: Path, limits: GuestLimits, accelerator: str
) -> list[bytes]:
    """The job's output. `scratch` gets `console` and `log`."""
    programs.require("QEMU rows", PROGRAMS)
    if accelerator == "kvm":
        limits = replace(limits, boot=_KVM_BOOT_SECONDS)
    files = {"init": SUITE / "vm" / "init.sh", "busybox": Path(programs.static_busybox())}
    # A kernel without overlayfs of its own has the module beside it.
    files |= {module.name: module for module in kernel.parent.glob("overlay.ko")}
    files |= {f"{number}.tar": archive for number, archive in enumerate(archives)}
    _write_initramfs(initramfs := scratch / "initramfs", files)
    # The initramfs is in memory twice while it is unpacked, and must fit in half of it.
    mebibytes = 1536 + 4 * (initramfs.stat().st_size >> 20)
    command = [
        *(programs.find("qemu-system-x86_64") or "", "-nodefaults", "-no-reboot"),
        *("-accel", accelerator, *(_HOST_CPUS if accelerator == "kvm" else _EMULATED_CPU)),
        *("-m", str(mebibytes), "-display", "none", "-nic", "none"),
        *("-kernel", str(kernel), "-initrd", str(initramfs), "-append", _COMMAND_LINE),
        *("-serial", f"file:{scratch / 'console'}", "-serial", "stdio"),
    ]
    return supervisor.run(command, scratch / "log", limits)
