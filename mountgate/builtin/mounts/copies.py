"""Private copies behind the subPath mounts of API volumes.

A bind into a generation goes stale or empty when the writer deletes that generation. A copy stays
whole for as long as it is mounted, and from Linux 6.5 the next can be slid in beneath it.
"""

import os
from pathlib import Path

from mountgate.builtin.paths import remove
from mountgate.builtin.payload import FileSet
from mountgate.builtin.writer.reference import Writer
from mountgate.node.kernel import forks, mounts, syscalls


class Copies:
    """The copies for one mount, numbered. They are on tmpfs, as they may hold secrets."""

    def __init__(self, slot: Path) -> None:
        self._slot = slot

    @property
    def newest(self) -> Path:
        return self._slot / str(max(map(int, os.listdir(self._slot)), default=0))

    def hold(self, payload: FileSet) -> bool:
        return Writer().holds(self.newest, payload)

    def add(self, payload: FileSet) -> Path:
        if not os.path.ismount(self._slot):
            mounts.tmpfs(self._slot, "mode=700")
        copy = self._slot / str(int(self.newest.name) + 1)
        Writer().fill(copy, payload)
        return copy

    def keep_only(self, copy: Path) -> None:
        for other in self._slot.iterdir():
            if other != copy:
                remove(other)


def swap(pid: int, source: Path, target: str) -> None:
    """Replace the mount on `target` in a running container, with no moment between the two."""

    def in_container() -> None:
        syscalls.unshare(syscalls.CLONE_NEWNS)
        mounts.set_propagation("/", syscalls.MS_PRIVATE, recursive=True)
        mounts.bind(source, source)
        mounts.make_read_only(source)
        replacement = syscalls.clone_mount(source)
        syscalls.setns(os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY), syscalls.CLONE_NEWNS)
        syscalls.move_mount_beneath(replacement, target)
        syscalls.umount(target, syscalls.MNT_DETACH)

    forks.in_child(in_container)
