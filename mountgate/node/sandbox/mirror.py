"""The host's files as a node sees them: readable where they always are, and never written."""

import contextlib
import itertools
import os
import stat

from mountgate.node.kernel import mounts, syscalls
from mountgate.node.sandbox.host import Directory, Entry, HostFile, HostSurvey, Link, is_empty
from mountgate.node.sandbox.stand_ins import StandIns


class Mirror:
    """Shows the host under `root`, directory by directory, as overlays that write to `scratch`.

    One overlay of / would miss the filesystems below it, and a user namespace is refused one.
    Overlays are preferred to read-only binds for more than their writes: a bind shares the host's
    superblock, which a remount would reach, and its sockets, which a client could connect to.
    `stand_ins` are given in a user namespace, and only there.
    """

    def __init__(
        self, host: HostSurvey, root: str, scratch: str, stand_ins: StandIns | None
    ) -> None:
        self._host = host
        self._root = root
        self._scratch = scratch
        self._layers = map(str, itertools.count())
        self.uppers: dict[str, str] = {}
        """For each overlay, the entry of `scratch` that takes its writes."""
        self._stand_ins = stand_ins
        self._rootless = stand_ins is not None

    def show_host(self) -> None:
        self._show(self._host.top)

    def show_carried(self) -> None:
        """To be called once /run and /dev have been rebuilt."""
        for path in self._host.carried:
            if os.path.isdir(path) and not os.path.exists(self._root + path):
                os.makedirs(self._root + path)
                self._directory(self._host.directory(path))

    def _show(self, entries: list[Entry]) -> None:
        for entry in entries:
            with contextlib.suppress(OSError):  # It is unreadable, or has gone since the survey.
                match entry:
                    case Link(path, target):
                        os.symlink(target, self._root + path)
                    case HostFile(path, _, None):
                        self._bind_read_only(path)
                    case HostFile(path, mode, bytes(content)):
                        with open(self._root + path, "wb", buffering=0) as copy:
                            copy.write(content)
                        os.chmod(self._root + path, mode)
                    case Directory():
                        self._directory(entry)

    def _directory(self, directory: Directory) -> None:
        target = self._root + directory.path
        with contextlib.suppress(FileExistsError):
            os.mkdir(target)
        is_closed = not os.access(directory.path, os.X_OK)
        if is_closed or (directory.may_be_empty and is_empty(directory.path)):
            os.chmod(target, directory.mode)
        elif self._overlay(directory):
            self._show(directory.mounted)
        elif directory.bindable:
            self._bind_read_only(directory.path)
        else:
            mounts.disk(target)
            os.chmod(target, directory.mode)
            self._show(self._host.entries_in(directory.path))

    def _bind_read_only(self, path: str) -> None:
        mounts.bind(path, self._root + path)
        try:
            mounts.make_read_only(self._root + path)
        except OSError:
            syscalls.umount(self._root + path, syscalls.MNT_DETACH)
            raise

    def _overlay(self, directory: Directory) -> bool:
        if directory.holds_root and self._rootless and self._host.has_kubelet_root:
            # Creating a directory over a whiteout takes an xattr, which tmpfs lacks before 6.6.
            return False
        name, target = next(self._layers), self._root + directory.path
        layer = f"{self._scratch}/{name}"
        os.mkdir(work := f"{layer}-work")
        self._prepare_upper(directory, layer)
        # By descriptor, since a comma or a colon in the path would be read as syntax.
        above = self._stand_ins.layers(directory.path) if self._stand_ins else []
        lowers = [os.open(lower, syscalls.O_PATH) for lower in (*above, directory.path)]
        stack = ":".join(f"/proc/self/fd/{lower}" for lower in lowers)
        options = f"lowerdir={stack},upperdir={layer},workdir={work}"
        options += ",userxattr" if self._rootless else ""
        # xino gives files their directory's st_dev, by which teardown tools tell mount points.
        choices = [f"{options},xino=on", options] if directory.holds_root else [options]
        try:
            for choice in choices:
                with contextlib.suppress(OSError):
                    syscalls.mount("host", target, "overlay", syscalls.MS_NODEV, choice)
                    self.uppers[directory.path] = name
                    return True
            return False
        finally:
            for lower in lowers:
                os.close(lower)

    def _prepare_upper(self, directory: Directory, upper: str) -> None:
        for path, status in directory.upper.items():
            os.mkdir(copy := upper + path.removeprefix(directory.path))
            os.chmod(copy, stat.S_IMODE(status.st_mode))
            if not self._rootless:
                os.chown(copy, status.st_uid, status.st_gid)
        for whiteout in directory.whiteouts:
            os.mknod(upper + whiteout.removeprefix(directory.path), stat.S_IFCHR, 0)
