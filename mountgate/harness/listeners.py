"""The harness's side of the observers that stay in a container."""

import json
import os
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from mountgate.engine.machine import Machine
from mountgate.errors import SetupError, Timeout, Violation
from mountgate.kernel.inotify import Change, Event
from mountgate.observe import listeners
from mountgate.sandbox.process import Process

_MOST_READERS = 8
_ANSWER_SECONDS = 60


def _ask(listener: Process) -> Any:
    try:
        answer = listener.exchange(b"", _ANSWER_SECONDS)
    except Timeout:
        answer = None
    if answer is None:
        raise SetupError(f"An observer in the container failed: {listener.stderr.decode()}")
    return json.loads(answer)


class Watcher:
    """inotify, from inside the container."""

    def __init__(self, machine: Machine, pid: int, paths: Sequence[str]) -> None:
        self._process = machine.sandbox.spawn(partial(listeners.watch, pid, paths))
        self.events()

    def events(self) -> list[Event]:
        """Those since the last call."""
        return [
            Event(watched, Change(change), name) for watched, change, name in _ask(self._process)
        ]


class Readers:
    """One reader on each core, so that one of them runs wherever the writer does."""

    def __init__(
        self, machine: Machine, pid: int, directory: str, keys: list[str], mode: int, group: int
    ) -> None:
        reader = listeners.Reader(directory, keys, mode, group)
        cores = sorted(os.sched_getaffinity(0))[:_MOST_READERS]
        self._processes = [machine.sandbox.spawn(partial(reader.run, pid, core)) for core in cores]
        for process in self._processes:
            _ask(process)

    def assert_reached(self, version: int, *, never: Collection[str]) -> None:
        """Wait for every reader to read every key once more, then judge these kinds of anomaly."""
        for answer in map(_ask, self._processes):
            if seen := [text for kind, text in answer["anomalies"].items() if kind in never]:
                raise Violation(seen[0])
            if answer["version"] != version:
                raise Violation(f"A reader did not get version {version} once the sync was done.")
