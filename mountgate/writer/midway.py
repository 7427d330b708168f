"""Judge the states of a volume on the way from one payload to the next."""

import os
import posixpath
import resource
from collections import defaultdict
from collections.abc import Collection, Sequence

from mountgate.node.observe import container, files
from mountgate.node.observe.changes import Changed, Changes
from mountgate.node.observe.files import RegularFile
from mountgate.pods import payloads
from mountgate.pods.payloads import Payload
from mountgate.writer.states import Stranger, VolumeView

_FEW_KEYS = 16
"""So many are all read at every step. With more, that would take the square of their number."""


class Midway:
    """The look that a stepper takes at each step of one sync."""

    def __init__(
        self,
        view: VolumeView,
        old: Payload,
        new: Payload,
        strangers: Sequence[Stranger],
        roaming: bool,
    ) -> None:
        """`roaming` strangers also try the files that the writer has created outside the volume."""
        self._view, self._old, self._new = view, old, new
        self._strangers, self._roaming = strangers, roaming
        self._keys = sorted({*old, *new})
        self._changes = Changes(view.directory) if len(self._keys) > _FEW_KEYS else None
        self._found: dict[str, RegularFile | str] = {}
        self._faults: list[tuple[str, str]] | None = None
        self._by_inode: dict[int, set[str]] = defaultdict(set)
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for key in self._keys:
            self._by_name[posixpath.basename(key)].add(key)

    def __call__(self, elsewhere: Sequence[str]) -> dict[str, str]:
        view = self._view
        with container.entered(view.pid):
            changed = self._changes.since_last_call() if self._changes else None
            with view.user.borrowed():
                keys = self._affected_by(changed) if changed else self._keys
                if changed and self._has_moved_unnoticed(keys):
                    changed, keys = None, self._keys
                anomalies = view.judged(self._faults_after_reading(keys))
            self._let_strangers_in(changed)
        outside = elsewhere if self._roaming else ()
        for stranger in self._strangers:
            stranger.try_opening(outside)
            if finding := stranger.finding(changed.inodes if changed else None, outside):
                anomalies.setdefault("secret-leak", finding)
        return view.with_lost_mount(anomalies)

    def _has_moved_unnoticed(self, affected: Collection[str]) -> bool:
        """inotify says nothing of a mount, but one that swaps the payload swaps the last key."""
        last = self._keys[-1]
        return last not in affected and files.opened(self._view.path(last)) != self._found.get(last)

    def _affected_by(self, changed: Changed) -> set[str]:
        """A key changes with its file, or with an entry of its name, or if it stops dangling."""
        keys: set[str] = set()
        for path in changed.paths:
            keys.update(self._by_name.get(posixpath.basename(path), ()))
        for inode in changed.inodes:
            keys.update(self._by_inode.get(inode, ()))
        if changed.has_new_file:
            keys.update(key for key, found in self._found.items() if isinstance(found, str))
        return keys

    def _faults_after_reading(self, keys: Collection[str]) -> list[tuple[str, str]]:
        before = {key: was for key in keys if (was := self._found.pop(key, None))}
        now = self._view.found(keys)
        self._found |= now
        if self._changes:
            for key in now:
                try:
                    self._by_inode[os.stat(self._view.path(key)).st_ino].add(key)
                except OSError:
                    continue
        if self._faults is None or now != before:
            found = dict(sorted(self._found.items()))
            self._faults = list(payloads.faults_midway(self._old, self._new, found))
        return self._faults

    def _let_strangers_in(self, changed: Changed | None) -> None:
        if not self._strangers:
            return
        if self._changes and not changed:  # Each keeps two generations of files open.
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        paths = changed.paths if changed else files.regular_files(self._view.directory)
        for stranger in self._strangers:
            stranger.try_opening(paths)
