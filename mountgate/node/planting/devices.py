"""Give a node a disk of its own: a loop device with ext4."""

import os

from mountgate import programs
from mountgate.errors import Unavailable
from mountgate.node.disks import listing, loops
from mountgate.node.disks.images import Image
from mountgate.node.kernel import forks, probes, syscalls
from mountgate.node.supervision.child import describe_exit

_IMAGE_BYTES = 2 << 20
_HAZARD, _MKFS = "block-device", "mkfs.ext4"


def _format(device: str) -> None:
    if not (mkfs := programs.find(_MKFS)):
        raise Unavailable(_HAZARD, _MKFS, programs.how_to_install([_MKFS]))
    command = [mkfs, "-qO^has_journal", device]
    _, status = forks.in_child(lambda: os.waitpid(os.posix_spawn(mkfs, command, {}), 0))
    if status:
        ending = describe_exit(os.waitstatus_to_exitcode(status))
        raise Unavailable(_HAZARD, f"a {_MKFS} that works", f"Repair {mkfs}, which {ending}.")


def mount_ext4(target: str, device: str = "/dev/sdb") -> None:
    """Mount a new, empty disk, and make its device file.

    The kernel is asked first: where it lacks the means, to install a program would not help.
    """
    if not probes.has_filesystem("ext4"):
        raise Unavailable(_HAZARD, "ext4")
    try:
        loop = loops.attach(Image.new(_IMAGE_BYTES).descriptor, _HAZARD)
    except Unavailable as lack:
        if lack.remedy and (also := programs.remedy([_MKFS])):
            raise Unavailable(_HAZARD, lack.facility, f"{lack.remedy} {also}") from None
        raise
    listing.show(loop, os.path.basename(device))
    _format(device)
    syscalls.mount(device, target, "ext4")
