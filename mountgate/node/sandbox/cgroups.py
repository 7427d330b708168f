"""A node's cgroups: children of ours, removed afterwards.

Every node has one in cgroup v2, for its device guard. A node that runs a real container runtime
has one in every hierarchy.
"""

import contextlib
import errno
import functools
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mountgate.node.kernel import forks, mountinfo, mounts, syscalls
from mountgate.node.supervision.child import wait_for

_MOUNT_POINT = Path("/sys/fs/cgroup")
_NAME = re.compile(r"mountgate-(\d+)-(\d+)-\d+")
_SERIALS = itertools.count(1)
_NEEDED = {"cpu", "memory", "pids"}
_SECONDS_TO_EMPTY = 5


class Owner(NamedTuple):
    """The process that answers for some cgroups. A PID means nothing without its namespace."""

    namespace: int
    pid: int

    @classmethod
    def this_process(cls) -> "Owner":
        return cls(os.stat("/proc/self/ns/pid").st_ino, os.getpid())


class _Hierarchy(NamedTuple):
    controllers: str
    """As /proc/self/cgroup names them: empty for cgroup v2."""
    mount_point: Path
    own: Path
    parent: Path
    """Where a child gets the controllers that a container runtime needs."""


def available() -> bool:
    return os.path.exists("/proc/self/ns/cgroup") and any(
        os.access(hierarchy.parent, os.W_OK) for hierarchy in _hierarchies()
    )


@functools.cache
def _hierarchies() -> list[_Hierarchy]:
    if not os.path.exists("/proc/self/cgroup"):
        return []
    table = mountinfo.read()
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for mount in table:
            v1 = mount.fstype == "cgroup" and {*controllers.split(",")} <= {*mount.super_options}
            v2 = mount.fstype == "cgroup2" and not controllers
            point = Path(mount.path)
            if (v1 or v2) and point.is_relative_to(_MOUNT_POINT):
                own = point / os.path.relpath(path, mount.root)
                parent = _nearest_with_controllers(own) if point == _MOUNT_POINT else own
                found.append(_Hierarchy(controllers, point, own, parent))
                break
    return found


def _nearest_with_controllers(own: Path) -> Path:
    """In v2 a cgroup that holds processes cannot pass controllers on, but its parent does."""
    for cgroup in (own, *own.parents):
        control = cgroup / "cgroup.subtree_control"
        if control.exists() and {*control.read_text().split()} >= _NEEDED:
            return cgroup
    return own


def _remove(cgroup: Path) -> None:
    for directory, _, _ in os.walk(cgroup, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(directory)


def _existing() -> Iterator[tuple[Owner, Path]]:
    for parent in {path for each in _hierarchies() for path in (each.own, each.parent)}:
        for child in parent.glob("mountgate-*"):
            if match := _NAME.fullmatch(child.name):
                yield Owner(int(match[1]), int(match[2])), child


def remove_abandoned(newcomer: Owner) -> None:
    """Clear what owners that were killed outright have left. One may have had the same PID."""
    for owner, cgroup in _existing():
        is_dead = owner.namespace == newcomer.namespace and not forks.is_alive(owner.pid)
        if is_dead or owner == newcomer:
            _remove(cgroup)


def remove_all_of(owner: Owner) -> None:
    """Call this once its nodes have been killed. Their processes may take a moment to leave."""

    def are_gone() -> bool:
        left = [cgroup for its_owner, cgroup in _existing() if its_owner == owner]
        for cgroup in left:
            _remove(cgroup)
        return not any(map(os.path.exists, left))

    wait_for(are_gone, _SECONDS_TO_EMPTY)


class Cgroups:
    """The children for one node, named after their owner."""

    def __init__(self, owner: Owner, *, for_runtime: bool) -> None:
        self.for_runtime = for_runtime
        self._hierarchies = _hierarchies()
        if not for_runtime:  # It needs no controllers, so it stays within our own limits.
            v2 = [each for each in self._hierarchies if not each.controllers]
            self._hierarchies = [each._replace(parent=each.own) for each in v2]
        self._name = f"mountgate-{owner.namespace}-{owner.pid}-{next(_SERIALS)}"

    def in_v2(self) -> Path:
        for hierarchy in self._hierarchies:
            if not hierarchy.controllers:
                return hierarchy.parent / self._name
        raise OSError(errno.ENOENT, f"none is mounted in {_MOUNT_POINT}")

    def join(self) -> None:
        """Move this process into the children, and make them the top of all that it sees."""
        for hierarchy in self._hierarchies:
            child = hierarchy.parent / self._name
            child.mkdir(exist_ok=True)
            if "cpuset" in hierarchy.controllers.split(","):
                for setting in ("cpuset.cpus", "cpuset.mems"):
                    (child / setting).write_text((hierarchy.parent / setting).read_text())
            (child / "cgroup.procs").write_text("0")
        syscalls.unshare(syscalls.CLONE_NEWCGROUP)

    def mount(self) -> None:
        """Mount the hierarchies in the node, laid out as on the host."""
        if not any(hierarchy.mount_point == _MOUNT_POINT for hierarchy in self._hierarchies):
            mounts.tmpfs(_MOUNT_POINT, "mode=755")
        for controllers, point, *_ in self._hierarchies:
            point.mkdir(exist_ok=True)
            fstype = "cgroup" if controllers else "cgroup2"
            syscalls.mount(fstype, point, fstype, options=controllers)
            if "," in controllers:
                for alias in controllers.split(","):
                    (_MOUNT_POINT / alias).symlink_to(point.name)
            if point == _MOUNT_POINT:
                self._delegate()

    def _delegate(self) -> None:
        (_MOUNT_POINT / "init").mkdir()
        (_MOUNT_POINT / "init/cgroup.procs").write_text("0")
        for controller in (_MOUNT_POINT / "cgroup.controllers").read_text().split():
            (_MOUNT_POINT / "cgroup.subtree_control").write_text(f"+{controller}")

    def remove(self) -> None:
        for hierarchy in self._hierarchies:
            _remove(hierarchy.parent / self._name)
