"""Who a process is, and how it sees paths."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mountgate.kernel.syscalls import checked, libc

_PR_SET_DUMPABLE = 4
_MOST_LINKS = 40


class Identity(NamedTuple):
    user: int = 0
    group: int = 0
    groups: tuple[int, ...] = ()

    @classmethod
    def of(cls, pid: int) -> "Identity":
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
        fields = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
        return cls(int(fields["Uid"][1]), int(fields["Gid"][1]), tuple(map(int, fields["Groups"])))

    def assume(self) -> None:
        # A user namespace with a single id may not change its groups.
        if sorted(self.groups) != sorted(os.getgroups()) and not _groups_are_fixed():
            os.setgroups(self.groups)
        os.setgid(self.group)
        os.setuid(self.user)
        # Changing ids clears this, and root in a user namespace could then not look at us.
        checked(libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0))


def _groups_are_fixed() -> bool:
    try:
        os.setgroups(())
    except PermissionError:
        return True
    return False


@contextlib.contextmanager
def root_of(pid: int) -> Iterator[None]:
    """Resolve paths as `pid` does. Under /proc/PID/root, an absolute link would escape."""
    own = os.open("/", os.O_RDONLY)
    try:
        os.chroot(f"/proc/{pid}/root")
        os.chdir("/")
        yield
    finally:
        os.fchdir(own)
        os.chroot(".")
        os.close(own)


def resolve_in(root: str, path: str) -> str:
    """The absolute path without links that `path` would be if `root` were /."""
    resolved, pending, links = "/", path.split("/"), 0
    while pending:
        candidate = os.path.normpath(os.path.join(resolved, pending.pop(0)))
        if not os.path.islink(root + candidate):
            resolved = candidate
        elif (links := links + 1) > _MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        else:
            target = os.readlink(root + candidate)
            resolved = "/" if target.startswith("/") else resolved
            pending[:0] = target.split("/")
    return resolved
