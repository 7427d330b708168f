"""A guest that is booted directly: a kernel, an initramfs and two serial ports. No network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mountgate import programs
from mountgate.commands.matrix import initramfs, supervisor
from mountgate.commands.matrix.kernels.kernel import Kernel
from mountgate.commands.matrix.supervisor import GuestLimits

PROGRAMS = ("qemu-system-x86_64", "busybox")

_KVM_BOOT_SECONDS = 15
_HOST_CPUS = ("-cpu", "host", "-smp", "2")
_EMULATED_CPU = ("-cpu", "qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt", "-smp", "1")
"""That is x86-64-v2, which EL9's kernel and programs need.

There is one, since Linux patches its own code as it runs. QEMU can leave a second CPU with a
translation of a half-made patch, and the guest then hangs or dies of `Oops: int3`.
"""
_COMMAND_LINE = (
    "console=ttyS0 panic=-1 oops=panic no_timer_check loglevel=6 random.trust_cpu=on "
    "mitigations=off init_on_alloc=0"  # This hardening is slow to emulate, and no scenario sees it.
)


def run(
    kernel: Kernel, archives: Sequence[Path], scratch: Path, limits: GuestLimits, accelerator: str
) -> list[bytes]:
    """The job's output. `scratch` gets `console` and `log`."""
    programs.require("QEMU rows", PROGRAMS)
    if accelerator == "kvm":
        limits = replace(limits, boot=_KVM_BOOT_SECONDS)
    files = {f"{number}.tar": archive for number, archive in enumerate(archives)}
    initramfs.write(initrd := scratch / "initramfs", "init.sh", kernel.modules() | files)
    # The initramfs is in memory twice while it is unpacked, and must fit in half of it.
    mebibytes = 1536 + 4 * (initrd.stat().st_size >> 20)
    command = [
        *(programs.find("qemu-system-x86_64") or "", "-nodefaults", "-no-reboot"),
        *("-accel", accelerator, *(_HOST_CPUS if accelerator == "kvm" else _EMULATED_CPU)),
        *("-m", str(mebibytes), "-display", "none", "-nic", "none"),
        *("-kernel", str(kernel.image), "-initrd", str(initrd), "-append", _COMMAND_LINE),
        *("-serial", f"file:{scratch / 'console'}", "-serial", "stdio"),
    ]
    return supervisor.run(command, scratch / "log", limits)
