"""Cgroups for a node that runs a real container runtime: children of ours, removed afterwards."""

import contextlib
import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

from mountgate.node.kernel import forks, mountinfo, mounts, syscalls

_MOUNT_POINT = Path("/sys/fs/cgroup")
_NAME = re.compile(r"mountgate-(\d+)-(\d+)-\d+")
_SERIALS = itertools.count(1)
_NEEDED = {"cpu", "memory", "pids"}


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
    parent: Path


def available() -> bool:
    return os.path.exists("/proc/self/ns/cgroup") and any(
        os.access(hierarchy.parent, os.W_OK) for hierarchy in _hierarchies()
    )


def _hierarchies() -> list[_Hierarchy]:
    table = mountinfo.read()
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        for mount in table:
            v1 = mount.fstype == "cgroup" and {*controllers.split(",")} <= {*mount.super_options}
            v2 = mount.fstype == "cgroup2" and not controllers
            point = Path(mount.path)
            if (v1 or v2) and point.is_relative_to(_MOUNT_POINT):
                parent = point / os.path.relpath(own, mount.root)
                if point == _MOUNT_POINT:
                    parent = _nearest_with_controllers(parent)
                found.append(_Hierarchy(controllers, point, parent))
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


class Cgroups:
    """One child in every hierarchy, named after its owner."""

    def __init__(self, owner: Owner) -> None:
        self._hierarchies = _hierarchies()
        self._namespace = owner.namespace
        self._name = f"mountgate-{owner.namespace}-{owner.pid}-{next(_SERIALS)}"

    def remove_abandoned(self) -> None:
        """Clear what owners that were killed outright have left."""
        for hierarchy in self._hierarchies:
            for child in hierarchy.parent.glob("mountgate-*"):
                match = _NAME.fullmatch(child.name)
                if match and int(match[1]) == self._namespace and not forks.is_alive(int(match[2])):
                    _remove(child)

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
        for controllers, point, _ in self._hierarchies:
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
