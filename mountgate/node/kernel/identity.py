"""Take on the identity of another process, and resolve paths as it does."""

import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.kernel.syscalls import checked, libc

_PR_SET_DUMPABLE = 4
_MOST_LINKS = 40
_IDS = re.compile(rb"\n(?:Uid|Gid|Groups):(.*)")


class Identity(NamedTuple):
    user: int = 0
    group: int = 0
    groups: tuple[int, ...] = ()

    @classmethod
    def of(cls, pid: int) -> "Identity":
        with open(f"/proc/{pid}/status", "rb", buffering=0) as status:
            users, groups, supplementary = map(bytes.split, _IDS.findall(status.read()))
        return cls(int(users[1]), int(groups[1]), tuple(map(int, supplementary)))

    def assume(self) -> None:
        # A user namespace with a single id may not change its groups.
        with contextlib.suppress(PermissionError):
            _change_groups(os.getgroups(), self.groups)
        os.setgid(self.group)
        os.setuid(self.user)
        _stay_visible()

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Have this identity's rights inside the block, and root's again after it."""
        if self.user == 0:
            yield
            return
        groups = os.getgroups()
        _change_groups(groups, self.groups)
        os.setegid(self.group)
        os.seteuid(self.user)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(0)
            _change_groups(self.groups, groups)
            _stay_visible()


ROOT = Identity()


def _change_groups(old: Sequence[int], new: Sequence[int]) -> None:
    if sorted(old) != sorted(new):
        os.setgroups(new)


def _stay_visible() -> None:
    """Changing ids clears this flag, and root in a user namespace could then not look at us."""
    checked(libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0))


def resolve(path: str, target_of: Callable[[str], str | None], untouched: Sequence[str]) -> str:
    """Return the absolute path without links. `target_of` reads a link, or returns None.

    No link is looked for within the `untouched` directories.
    """
    resolved, pending, links = "/", path.split("/"), 0
    while pending:
        candidate = os.path.normpath(os.path.join(resolved, pending.pop(0)))
        is_untouched = any(is_within(candidate, each) for each in untouched)
        if is_untouched or (target := target_of(candidate)) is None:
            resolved = candidate
        elif (links := links + 1) > _MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        else:
            resolved = "/" if target.startswith("/") else resolved
            pending[:0] = target.split("/")
    return resolved


def resolve_in(root: str, path: str, untouched: Sequence[str] = ()) -> str:
    """Do as `resolve` does, as if `root` were /."""

    def target_of(step: str) -> str | None:
        return os.readlink(root + step) if os.path.islink(root + step) else None

    return resolve(path, target_of, untouched)
