"""Observers that stay in a container while its volume is updated.

Each is a process that answers every line on its input with one JSON line of what it has seen
since the last. That exchange is a barrier: no scenario has to guess how long to wait.
"""

import json
import os
import select
import time
from collections.abc import Sequence

from mountgate.node.kernel.identity import Identity
from mountgate.node.kernel.inotify import Inotify
from mountgate.node.observe import container, files

NAP_SECONDS = 0.0002
"""A reader that spins uses up its time slice and is away when the writer runs. One that naps is
woken ahead of the writer, even on the writer's own core."""

_OPENS = 3
_LINES = 300


def versioned(key: str, version: int) -> bytes:
    """A value of a few pages, from which a reader can tell its version and that it is whole."""
    return b"%06d %s\n" % (version, key.encode()) * _LINES


def _answer(message: object) -> None:
    with open(1, "w", closefd=False) as stdout:
        print(json.dumps(message), file=stdout)


def watch(pid: int, paths: Sequence[str]) -> None:
    """Report the inotify events on these paths."""
    inotify = Inotify()
    with container.entered(pid, Identity.of(pid)):
        for path in filter(os.path.exists, paths):
            inotify.watch(path)
    while os.read(0, 1):
        _answer(inotify.drain())


class Reader:
    """Reads the keys of a volume round and round, and notes the first anomaly of each kind."""

    def __init__(self, directory: str, keys: Sequence[str], mode: int, group: int) -> None:
        self._directory, self._keys, self._mode, self._group = directory, keys, mode, group
        self._newest = (0, "")
        self._anomalies: dict[str, str] = {}

    def look(self, pid: int, user: Identity, _elsewhere: Sequence[str] = ()) -> dict[str, str]:
        """Return the anomalies of one round alone, for a writer that is held meanwhile."""
        self._newest, self._anomalies = (0, ""), {}
        container.look(pid, self._read_round, user)
        return self._anomalies

    def version(self, pid: int) -> int:
        self.look(pid, Identity.of(pid))
        return self._newest[0]

    def run(self, pid: int, core: int) -> None:
        """Race the writer."""
        os.sched_setaffinity(0, [core])
        container.look(pid, self._race)

    def _race(self) -> None:
        used = time.process_time()
        while True:
            # On a slow or emulated CPU, nap longer, or the writer would hardly get to run.
            last_round, used = time.process_time() - used, time.process_time()
            asked = select.select([0], [], [], max(NAP_SECONDS, last_round))[0]
            self._read_round()
            if asked:
                if not os.read(0, 1):
                    return
                _answer({"version": self._newest[0], "anomalies": self._anomalies})

    def _read_round(self) -> None:
        # Whichever key a writer does first, some other is read right after it.
        for key in (*self._keys, self._keys[0]):
            self._read(key)

    def _open(self, path: str) -> files.RegularFile | None:
        # A miss is allowed: a generation can go between following a link and opening the file.
        for _ in range(_OPENS):
            if isinstance(found := files.opened(path), files.RegularFile):
                return found
            if found in (files.DIRECTORY, files.SPECIAL_FILE):
                for kind in ("partial", "mode", "group"):
                    self._note(kind, f"found that {path} is {found}")
                return None
        reason = f"it is {found or 'missing'}"
        self._note("missing", f"could not open {path}, {_OPENS} times in a row: {reason}")
        return None

    def _read(self, key: str) -> None:
        path = f"{self._directory}/{key}"
        if (file := self._open(path)) is None:
            return
        if file.mode != self._mode:
            self._note("mode", f"found {path} with mode {file.mode:04o}, not {self._mode:04o}")
        if file.group != self._group:
            self._note("group", f"found {path} in group {file.group}, not {self._group}")
        data = file.data
        if not data[:6].isdigit() or data != versioned(key, version := int(data[:6])):
            self._note("partial", f"read {len(data)} bytes from {path}, which is not a whole value")
        elif version < self._newest[0]:
            newest = "version {} of {}".format(*self._newest)
            self._note("backwards", f"got version {version} of {path} after {newest}")
        else:
            self._newest = (version, path)

    def _note(self, kind: str, what: str) -> None:
        self._anomalies.setdefault(kind, f"a reader {what}")
