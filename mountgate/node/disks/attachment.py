"""An image as a block device, whose reads can fail and whose cable can be pulled."""

import contextlib
import os
import stat
from typing import NamedTuple

from mountgate.errors import Unavailable
from mountgate.node.disks import loops, server
from mountgate.node.disks.images import Image
from mountgate.node.disks.loops import Loop
from mountgate.node.kernel import forks, mounts, probes, syscalls
from mountgate.node.sandbox import privileges
from mountgate.node.sandbox.layout import FUSE_DEVICE, PRIVATE
from mountgate.node.supervision.child import wait_for

HAZARD = "disk"

_FILE = f"{PRIVATE}/served-image"


class Attachment(NamedTuple):
    loop: Loop
    server: int

    def fail_reads(self) -> None:
        os.kill(self.server, server.FAIL_READS)
        self.loop.flush()

    def mend_reads(self) -> None:
        os.kill(self.server, server.MEND_READS)

    def cut(self) -> None:
        """From now on every read and write fails, and the image has only what was flushed."""
        if forks.is_alive(self.server):
            os.kill(self.server, server.LOSE_POWER)
        wait_for(lambda: not forks.is_alive(self.server))

    def release(self) -> None:
        """Call this in the init. The server ends when the kernel has taken the device back."""
        self.loop.release()


def require_means() -> None:
    """Raise `Unavailable` unless an image can be attached here."""
    with contextlib.closing(Image.new(1 << 20)) as image:
        loops.attach(image.descriptor, HAZARD).release()
    if not probes.has_filesystem("fuse"):
        raise Unavailable(HAZARD, "FUSE")


def _serve(connection: int, image: Image) -> None:
    forks.close_all_but([connection, image.descriptor])
    os.setsid()
    # As the last user of a mount of this disk, it would wait for its own answer when it ends.
    syscalls.unshare(syscalls.CLONE_NEWNS)
    mounts.set_propagation("/", syscalls.MS_PRIVATE, recursive=True)
    syscalls.umount("/", syscalls.MNT_DETACH)
    server.ImageServer(connection, image).serve()


def attach(image: Image, *, offset: int = 0, read_only: bool = False) -> Attachment:
    """Call this in the init."""
    try:
        connection = os.open(FUSE_DEVICE, os.O_RDWR)
    except (FileNotFoundError, PermissionError):
        raise Unavailable(HAZARD, "access to /dev/fuse", privileges.how_to_get_devices()) from None
    with open(connection, "rb", buffering=0):
        mounts.make_mount_point(_FILE, directory=False)
        options = f"fd={connection},rootmode={stat.S_IFREG:o},user_id=0,group_id=0,allow_other"
        syscalls.mount("image", _FILE, "fuse", options=options)
        pid = forks.fork(lambda: _serve(connection, image))
    try:
        with open(os.open(_FILE, os.O_RDWR), "rb", buffering=0) as file:
            shape = {"size": image.size() - offset, "offset": offset}
            loop = loops.attach(
                file.fileno(), HAZARD, read_only=read_only, partitions=not offset, **shape
            )
    finally:
        syscalls.umount(_FILE, syscalls.MNT_DETACH)
    return Attachment(loop, pid)
