"""Tell which files of a directory tree have changed, so that the others need not be read again."""

import contextlib
import os
import stat
from typing import NamedTuple

from mountgate.node.kernel.inotify import OF_CONTENT, Change, Inotify
from mountgate.node.observe import tree


class Changed(NamedTuple):
    paths: set[str]
    inodes: set[int]
    """Of the files that these paths led to before, and of those that they lead to now."""
    has_new_file: bool


class Changes:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._inotify: Inotify | None = None
        self._known: dict[str, os.stat_result] = {}
        """What each entry leads to."""

    def __del__(self) -> None:
        if self._inotify:
            self._inotify.close()

    def since_last_call(self) -> Changed | None:
        """Return None if any file may have: at first, and if a directory or a link to one has."""
        with contextlib.suppress(OSError):  # A user has only so many watches.
            if self._inotify and (changed := self._files(self._inotify)):
                return changed
            inotify, self._inotify = self._inotify or Inotify(OF_CONTENT | Change.ATTRIB), None
            self._known = {self._directory: os.stat(self._directory)}
            try:
                self._watch(inotify, self._directory)
            except OSError:
                inotify.close()
                raise
            self._inotify = inotify
        return None

    def _files(self, inotify: Inotify) -> Changed | None:
        paths = {f"{event.watched}/{event.name}".rstrip("/") for event in inotify.drain()}
        before = [self._known.pop(path) for path in paths if path in self._known]
        now = [status for path in paths if (status := self._learn(path))]
        if any(stat.S_ISDIR(status.st_mode) for status in (*before, *now)):
            return None
        return Changed(paths, {status.st_ino for status in (*before, *now)}, len(now) > len(before))

    def _learn(self, path: str) -> os.stat_result | None:
        try:
            status = self._known[path] = os.stat(path)
        except OSError:
            return None
        return status

    def _watch(self, inotify: Inotify, directory: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            inotify.watch(directory)
        for entry in tree.walk(directory):
            self._learn(entry.path)
            if tree.is_directory(entry):
                with contextlib.suppress(FileNotFoundError):
                    inotify.watch(entry.path)
