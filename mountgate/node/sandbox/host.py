"""Which of the host's files a node is to see. The server works that out once, for all its nodes."""

import contextlib
import os
import stat
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import is_beneath, is_within
from mountgate.node.sandbox.layout import DISKS, KUBELET_ROOT, LOGS, SHARED_DIRECTORIES, Blueprint

_REBUILT = ("/dev", "/proc", "/run", "/sys", DISKS)
_CLUSTER_STATE = (
    KUBELET_ROOT,
    "/etc/kubernetes",
    "/var/lib/containerd",
    "/var/lib/containers",
    "/var/lib/docker",
    "/var/lib/etcd",
)
# Writing to these is talking to the host's kernel or daemons, and looking at autofs can block.
_NOT_FILES = {
    *("autofs", "binfmt_misc", "bpf", "cgroup", "cgroup2", "configfs", "debugfs", "devpts"),
    *("devtmpfs", "efivarfs", "fuse.lxcfs", "fusectl", "hugetlbfs", "mqueue", "nfsd", "nsfs"),
    *("proc", "pstore", "rpc_pipefs", "securityfs", "sysfs", "tracefs"),
}
_LARGEST_COPY = 1 << 20


class Link(NamedTuple):
    path: str
    target: str


class HostFile(NamedTuple):
    path: str
    mode: int
    content: bytes | None
    """None if it is too large to copy."""


class Directory(NamedTuple):
    path: str
    mode: int
    may_be_empty: bool
    """If it still is when a node is built, it needs no overlay. It may have been filled since."""
    holds_root: bool
    """The kubelet root lies beneath it."""
    bindable: bool
    """A read-only bind would do: nothing in it has to be added, hidden or written."""
    upper: dict[str, os.stat_result]
    """The directories that an overlay's upper layer must start with, itself first."""
    whiteouts: list[str]
    mounted: list["Entry"]
    """The nearest mount points beneath it."""


Entry = Link | HostFile | Directory


def is_empty(directory: str) -> bool:
    with os.scandir(directory) as entries:
        return next(entries, None) is None


def _may_be_empty(directory: str) -> bool:
    try:
        return is_empty(directory)
    except OSError:
        return True


def _ancestors(path: str) -> list[str]:
    return [str(parent) for parent in reversed(PurePosixPath(path).parents)]


def _with_real_parent(path: str) -> str:
    parent, name = os.path.split(path)
    return os.path.join(os.path.realpath(parent), name)


def _swap_files() -> list[str]:
    with contextlib.suppress(FileNotFoundError), open("/proc/swaps") as table:
        return [line.split()[0] for line in list(table)[1:]]
    return []


class HostSurvey:
    def __init__(self, blueprint: Blueprint) -> None:
        private = [*_CLUSTER_STATE, blueprint.kubelet_root, *_swap_files()]
        self._kubelet_root = _with_real_parent(blueprint.kubelet_root)
        self._hidden = {*map(_with_real_parent, private), *map(os.path.realpath, private)}
        fstypes = {mount.path: mount.fstype for mount in mountinfo.read()}
        special = {path for path, fstype in fstypes.items() if fstype in _NOT_FILES}
        self._omitted = {*_REBUILT, *self._hidden, *special}
        self._mount_points = [point for point in sorted(fstypes) if not self._is_covered(point)]
        self._whiteouts = [
            path for path in self._hidden if os.path.lexists(path) and not self._is_covered(path)
        ]
        self.carried = blueprint.carried
        # A user namespace could not copy these up, and whiteouts need them in the upper layer.
        leaves = [*self._whiteouts, self._kubelet_root, *(f"{kept}/x" for kept in self.carried)]
        self._copied_up = sorted(
            directory
            for directory in {parent for leaf in leaves for parent in _ancestors(leaf)}
            if os.path.isdir(directory) and not self._is_covered(f"{directory}/x")
        )
        self.has_kubelet_root = os.path.lexists(self._kubelet_root)
        self.top = self.entries_in("/")

    def omits(self, path: str) -> bool:
        return path in self._omitted

    def entries_in(self, directory: str) -> list[Entry]:
        return self._entries([os.path.join(directory, name) for name in os.listdir(directory)])

    def directory(self, path: str) -> Directory:
        upper = {each: os.stat(each) for each in (path, *self._copied_up) if is_within(each, path)}
        below = [point for point in self._mount_points if is_beneath(point, path)]
        nearest: list[str] = []
        for point in below:
            if not any(is_beneath(point, other) for other in nearest):
                nearest.append(point)
        hides = any(is_beneath(hidden, path) for hidden in self._hidden)
        is_shared = any(is_within(shared, path) for shared in SHARED_DIRECTORIES)
        takes_writes = is_shared or os.path.dirname(path) == LOGS
        may_be_bare = os.path.dirname(path) == "/" and path not in self._copied_up
        return Directory(
            path,
            stat.S_IMODE(upper[path].st_mode),
            may_be_empty=may_be_bare and _may_be_empty(path),
            holds_root=is_beneath(self._kubelet_root, path),
            bindable=not (below or hides or takes_writes),
            upper=upper,
            whiteouts=[whiteout for whiteout in self._whiteouts if is_beneath(whiteout, path)],
            mounted=self._entries(nearest),
        )

    def _entries(self, paths: list[str]) -> list[Entry]:
        return [entry for path in paths if not self.omits(path) and (entry := self._at(path))]

    def _at(self, path: str) -> Entry | None:
        # What the user cannot read on the host (another's home, a dead mount) is left out.
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                return Link(path, os.readlink(path))
            if stat.S_ISDIR(status.st_mode):
                return self.directory(path)
            if stat.S_ISREG(status.st_mode) and is_beneath(path, LOGS):
                return HostFile(path, stat.S_IMODE(status.st_mode), b"")  # To be appended to.
            if stat.S_ISREG(status.st_mode):
                content = Path(path).read_bytes() if status.st_size <= _LARGEST_COPY else None
                return HostFile(path, stat.S_IMODE(status.st_mode), content)
        return None

    def _is_covered(self, path: str) -> bool:
        return any(is_beneath(path, hidden) for hidden in self._hidden)
