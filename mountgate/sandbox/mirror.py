"""The host's files as a node sees them: readable where they always are, and never written."""

import contextlib
import itertools
import os
import shutil
import stat
from pathlib import PurePosixPath

from mountgate.kernel import mountinfo, mounts, syscalls
from mountgate.kernel.mountinfo import is_beneath
from mountgate.sandbox.layout import DISKS, KUBELET_ROOT, Blueprint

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


def _ancestors(path: str) -> list[str]:
    return [str(parent) for parent in reversed(PurePosixPath(path).parents)]


def _with_real_parent(path: str) -> str:
    parent, name = os.path.split(path)
    return os.path.join(os.path.realpath(parent), name)


def _is_empty(directory: str) -> bool:
    with os.scandir(directory) as entries:
        return next(entries, None) is None


def _swap_files() -> list[str]:
    with contextlib.suppress(FileNotFoundError), open("/proc/swaps") as table:
        return [line.split()[0] for line in list(table)[1:]]
    return []


class Mirror:
    """Shows the host under `root`, directory by directory, as overlays that write to `scratch`.

    One overlay of / would miss the filesystems below it, and a user namespace is refused one.
    Overlays are preferred to read-only binds for more than their writes: a bind shares the host's
    superblock, which a remount would reach, and its sockets, which a client could connect to.
    """

    def __init__(self, root: str, scratch: str, blueprint: Blueprint, rootless: bool) -> None:
        """Survey the host. The server does that once, and each node then follows the result."""
        self._root = root
        self._layers = (f"{scratch}/{number}" for number in itertools.count())
        self._rootless = rootless
        self._carried = blueprint.carried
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
        # A user namespace could not copy these up, and whiteouts need them in the upper layer.
        leaves = [*self._whiteouts, self._kubelet_root, *(f"{kept}/x" for kept in self._carried)]
        self._copied_up = sorted(
            directory
            for directory in {parent for leaf in leaves for parent in _ancestors(leaf)}
            if os.path.isdir(directory) and not self._is_covered(f"{directory}/x")
        )

    def _is_covered(self, path: str) -> bool:
        return any(is_beneath(path, hidden) for hidden in self._hidden)

    def show_host(self) -> None:
        self._entry_by_entry("/")

    def show_carried(self) -> None:
        """To be called once /run and /dev have been rebuilt."""
        for path in self._carried:
            if os.path.isdir(path) and not os.path.exists(self._root + path):
                self._directory(path)

    def _entry_by_entry(self, directory: str) -> None:
        for name in os.listdir(directory):
            self._entry(os.path.join(directory, name))

    def _entry(self, path: str) -> None:
        if path in self._omitted:
            return
        # What the user cannot read on the host (another's home, a dead mount) is left out.
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(path), self._root + path)
            elif stat.S_ISDIR(status.st_mode):
                self._directory(path)
            elif stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_COPY:
                shutil.copy(path, self._root + path)
            elif stat.S_ISREG(status.st_mode):
                self._bind_read_only(path)

    def _directory(self, path: str) -> None:
        os.makedirs(self._root + path, exist_ok=True)
        if os.path.dirname(path) == "/" and path not in self._copied_up and _is_empty(path):
            os.chmod(self._root + path, stat.S_IMODE(os.stat(path).st_mode))
            return
        below = [point for point in self._mount_points if is_beneath(point, path)]
        if self._overlay(path):
            done: list[str] = []
            for point in below:
                if not any(is_beneath(point, other) for other in done):
                    self._entry(point)
                    done.append(point)
        elif below or path == "/tmp" or any(is_beneath(other, path) for other in self._hidden):
            mounts.disk(self._root + path)
            os.chmod(self._root + path, stat.S_IMODE(os.stat(path).st_mode))
            self._entry_by_entry(path)
        else:
            self._bind_read_only(path)

    def _bind_read_only(self, path: str) -> None:
        mounts.bind(path, self._root + path)
        try:
            mounts.make_read_only(self._root + path)
        except OSError:
            syscalls.umount(self._root + path, syscalls.MNT_DETACH)
            raise

    def _overlay(self, path: str) -> bool:
        holds_root = is_beneath(self._kubelet_root, path)
        if holds_root and self._rootless and os.path.lexists(self._kubelet_root):
            # Creating a directory over a whiteout takes an xattr, which tmpfs lacks before 6.6.
            return False
        layer = next(self._layers)
        os.mkdir(layer)
        os.mkdir(f"{layer}/work")
        self._prepare_upper(path, f"{layer}/upper")
        # By descriptor, since a comma or a colon in the path would be read as syntax.
        lower = os.open(path, os.O_PATH)
        options = f"lowerdir=/proc/self/fd/{lower},upperdir={layer}/upper,workdir={layer}/work"
        options += ",userxattr" if self._rootless else ""
        # xino gives files their directory's st_dev, by which teardown tools tell mount points.
        choices = [f"{options},xino=on", options] if holds_root else [options]
        try:
            for choice in choices:
                with contextlib.suppress(OSError):
                    syscalls.mount("host", self._root + path, "overlay", syscalls.MS_NODEV, choice)
                    return True
            return False
        finally:
            os.close(lower)

    def _prepare_upper(self, path: str, upper: str) -> None:
        for directory in (path, *(each for each in self._copied_up if is_beneath(each, path))):
            status, copy = os.stat(directory), upper + directory.removeprefix(path)
            os.mkdir(copy)
            os.chmod(copy, stat.S_IMODE(status.st_mode))
            if not self._rootless:
                os.chown(copy, status.st_uid, status.st_gid)
        for whiteout in self._whiteouts:
            if is_beneath(whiteout, path):
                os.mknod(upper + whiteout.removeprefix(path), stat.S_IFCHR, 0)
