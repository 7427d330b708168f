"""The harness's side of the observers that stay in a container."""

import contextlib
import json
import math
import os
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from mountgate.errors import SetupError, Timeout, Violation
from mountgate.node.kernel.identity import Identity
from mountgate.node.kernel.inotify import Change, Event
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.sandbox.process import Process
from mountgate.node.stepping.client import Stepping
from mountgate.node.stepping.plan import Plan
from mountgate.pods import in_container
from mountgate.pods.bare_node import BareNode
from mountgate.trial.machine import Machine

_MOST_READERS = 8
_ANSWER_SECONDS = 60


def _ask(sandbox: Sandbox, listener: Process) -> Any:
    with contextlib.suppress(Timeout), sandbox.deadline(_ANSWER_SECONDS) as deadline:
        if (answer := listener.exchange(b"", math.inf, deadline.allows_waiting)) is not None:
            return json.loads(answer)
    raise SetupError(f"mountgate's own reader in the container failed: {listener.stderr.decode()}")


class Watcher:
    """inotify, from inside the container."""

    def __init__(self, machine: Machine, pid: int, paths: Sequence[str]) -> None:
        self._sandbox = machine.sandbox
        self._process = machine.sandbox.spawn(partial(in_container.watch, pid, paths))
        self.events()

    def events(self) -> list[Event]:
        """Return the events since the last call."""
        seen = _ask(self._sandbox, self._process)
        return [Event(path, Change(change), name) for path, change, name in seen]


class Readers:
    """Reads keys during updates, after each system call of the writer.

    If the writer cannot be paused, it reads in a loop. That can miss a fault, so the scenario can
    then fail but not pass.
    """

    def __init__(
        self, node: BareNode, pid: int, reader: in_container.Reader, on_node: list[str]
    ) -> None:
        self._node, self._pid, self._reader = node, pid, reader
        self._plan = Plan(on_node, partial(reader.look, pid, node.sandbox.call(Identity.of, pid)))
        self._racers: list[Process] = []
        self._stepping = node.machine.stepping
        if self._stepping:
            self._stepping.begin(self._plan)
        else:
            self._start_racing()

    def assert_reached(self, version: int, *, never: Collection[str]) -> None:
        """Fail unless the keys now have this version, or if a reader has seen something that is
        in `never`: `missing`, `partial`, `backwards`, `mode` or `group`."""
        answers = self._trace(self._stepping) if self._stepping else map(self._race, self._racers)
        for anomalies, newest in answers:
            if seen := [text for kind, text in anomalies.items() if kind in never]:
                raise Violation(seen[0])
            if newest != version:
                raise Violation(f"After the sync, a reader still did not get version {version}.")

    def _trace(self, stepping: Stepping) -> list[tuple[dict[str, str], int]]:
        trace = stepping.end()
        if trace.steps:
            self._node.note_method("stepping")
            stepping.begin(self._plan)
        else:
            self._start_racing()  # It writes in some way that no step shows.
        newest = self._node.sandbox.call(self._reader.version, self._pid)
        return [({kind: trace.sentence(kind) for kind in trace.anomalies}, newest)]

    def _start_racing(self) -> None:
        """Start one reader on each core, so that one of them runs wherever the writer does."""
        self._stepping = None
        self._node.note_method("racing")
        cores, spawn = sorted(os.sched_getaffinity(0))[:_MOST_READERS], self._node.sandbox.spawn
        self._racers = [spawn(partial(self._reader.run, self._pid, core)) for core in cores]
        for racer in self._racers:
            _ask(self._node.sandbox, racer)

    def _race(self, racer: Process) -> tuple[dict[str, str], int]:
        answer = _ask(self._node.sandbox, racer)
        seen = {kind: f"During an update, {text}." for kind, text in answer["anomalies"].items()}
        return seen, answer["version"]
