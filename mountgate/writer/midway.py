"""Judge the states of a volume on the way from one payload to the next."""

import contextlib
import os
import posixpath
import resource
from collections import defaultdict
from collections.abc import Iterable, Sequence

from mountgate.node.kernel.identity import root_of
from mountgate.node.observe.changes import Changed, Changes
from mountgate.pods import payloads
from mountgate.pods.payloads import File, Payload
from mountgate.writer import states
from mountgate.writer.states import Stranger, View

_FEW_KEYS = 16
"""So many are all read at every step. With more, that would take the square of their number."""


class Midway:
    """The look that a stepper takes at each step of one sync."""

    def __init__(
        self, view: View, old: Payload, new: Payload, strangers: Sequence[Stranger], roaming: bool
    ) -> None:
        """`roaming` strangers also try the files that the writer has created outside the volume."""
        self._view, self._old, self._new = view, old, new
        self._strangers, self._roaming = strangers, roaming
        self._keys = sorted({*old, *new})
        self._changes = Changes(view.directory) if len(self._keys) > _FEW_KEYS else None
        self._found: dict[str, File | str] = {}
        self._faults: list[tuple[str, str]] = []
        self._by_inode: dict[int, set[str]] = defaultdict(set)
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for key in self._keys:
            self._by_name[posixpath.basename(key)].add(key)

    def __call__(self, elsewhere: Sequence[str]) -> dict[str, str]:
        view = self._view
        with root_of(view.pid):
            changed = self._changes and self._changes.since_last_call()
            with view.user.borrowed():
                if changed and not self._has_moved_unnoticed(changed):
                    self._read(self._affected_by(changed))
                else:
                    changed = None
                    self._read(self._keys)
                anomalies = view.judged(self._faults)
            self._let_strangers_in(changed)
        outside = {*elsewhere} if self._roaming else set()
        for stranger in self._strangers:
            if outside:
                stranger.try_opening(elsewhere)
            if finding := stranger.finding(changed.inodes if changed else None, outside):
                anomalies.setdefault("secret-leak", finding)
        return view.with_lost_mount(anomalies)

    def _has_moved_unnoticed(self, changed: Changed) -> bool:
        """inotify says nothing of a mount, but one that swaps the payload swaps the last key."""
        last = self._keys[-1]
        now = self._view.found([last]).get(last)
        return now != self._found.get(last) and last not in self._affected_by(changed)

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

    def _read(self, keys: Iterable[str]) -> None:
        before = {key: self._found.pop(key, None) for key in keys}
        self._found |= self._view.found(before)
        if self._changes:
            for key in before:
                with contextlib.suppress(OSError):
                    self._by_inode[os.stat(self._view.path(key)).st_ino].add(key)
        is_whole = len(before) == len(self._keys)
        if is_whole or any(self._found.get(key) != was for key, was in before.items()):
            found = dict(sorted(self._found.items()))
            self._faults = list(payloads.faults_midway(self._old, self._new, found))

    def _let_strangers_in(self, changed: Changed | None) -> None:
        if not self._strangers:
            return
        if self._changes and not changed:  # Each keeps two generations of files open.
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        paths = changed.paths if changed else [*states.regular_files(self._view.directory)]
        for stranger in self._strangers:
            stranger.try_opening(paths)
