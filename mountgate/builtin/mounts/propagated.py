"""Take back the mounts that a container's start has sent to the node.

A volume that is mounted inside a Bidirectional one shows on the node too, and stays there. The next
container would get that copy, and add its own on top.
"""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from mountgate.node.kernel import mountinfo, mounts, syscalls


@contextlib.contextmanager
def noted(record: Path) -> Iterator[None]:
    """Write down the mounts that the node gains inside the block."""
    before = {mount.id for mount in mountinfo.read()}
    try:
        yield
    finally:
        record.parent.mkdir(exist_ok=True)
        new = [(mount.id, mount.path) for mount in mountinfo.read() if mount.id not in before]
        record.write_text(json.dumps(new))


def take_back(record: Path) -> None:
    for id, path in reversed(json.loads(record.read_text())) if record.exists() else ():
        if [mount.id for mount in mountinfo.read().stack(path)[-1:]] == [id]:
            mounts.set_propagation(path, syscalls.MS_PRIVATE, recursive=True)
            syscalls.umount(path, syscalls.MNT_DETACH)
    record.unlink(missing_ok=True)
