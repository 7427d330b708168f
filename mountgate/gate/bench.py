"""Hands each scenario a machine with the right implementation in it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from mountgate.errors import Crash, SetupError, Timeout, Violation
from mountgate.gate import lineup
from mountgate.gate.lineup import Entrant
from mountgate.gate.reports.text import printable
from mountgate.harness.machine import Machine, Subject
from mountgate.sandbox.client import Sandboxes
from mountgate.sandbox.roots import Layout

_RUN_INSIDE = (
    "mountgate.builtin.driver",
    "mountgate.observe.container",
    "mountgate.observe.files",
    "mountgate.observe.listeners",
    "mountgate.observe.survey",
    "mountgate.sandbox.faults",
)
"""Keep `random` and `threading` out of these: their handlers would run in every fork."""


class Bench:
    def __init__(self, entrants: list[Entrant]) -> None:
        self._entrants = entrants
        self._resources = contextlib.ExitStack()
        self._idle: Machine | None = None

    @cached_property
    def sandboxes(self) -> Sandboxes:
        return self._resources.enter_context(Sandboxes(_RUN_INSIDE))

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """By the profile that each is judged on."""
        return lineup.by_profile(map(self._introduced, self._entrants))

    def _introduced(self, entrant: Entrant) -> Entrant:
        if entrant.profiles is not None:
            return entrant
        with contextlib.closing(Machine(self.sandboxes, entrant.subject)) as machine:
            subject = replace(entrant.subject, title=machine.greeting.name)
            return Entrant(entrant.option, subject, machine.greeting.profiles)

    def title(self, introduced: bool = True) -> str:
        """Who is under test. Until it has been `introduced`, a driver goes by its command."""
        subjects = self.subjects.values() if introduced else (e.subject for e in self._entrants)
        return printable(" + ".join(dict.fromkeys(subject.title for subject in subjects)))

    def try_sandbox(self) -> None:
        """Fail once, and clearly, if this machine cannot make one."""
        self.sandboxes.create(replace(self._entrants[0].subject.blueprint, cgroups=False)).close()

    @contextlib.contextmanager
    def dead_machine(self, subject: Subject, root: Layout) -> Iterator[Machine]:
        """A fresh machine, with no node agent running."""
        without_cgroups = replace(subject, blueprint=replace(subject.blueprint, cgroups=False))
        with contextlib.closing(Machine(self.sandboxes, without_cgroups, root)) as machine:
            yield machine

    @contextlib.contextmanager
    def live_machine(
        self, subject: Subject, root: Layout = Layout.PLAIN, *, shared: bool = True
    ) -> Iterator[Machine]:
        """A machine whose agent runs. If its driver allows, it is kept for the next to share."""
        shared = shared and root is Layout.PLAIN
        if shared and self._idle and self._idle.subject is subject:
            machine, self._idle = self._idle, None
        else:
            machine = self._boot(subject, root)
        try:
            yield machine
        finally:
            if shared and self._idle is None and machine.reset():
                self._idle = machine
            else:
                machine.close()

    def _boot(self, subject: Subject, root: Layout) -> Machine:
        machine = Machine(self.sandboxes, subject, root)
        try:
            machine.start_agent()
        except BaseException as error:
            failure = error
            if isinstance(error, Crash | Timeout | Violation):
                failure = SetupError(f"The node could not start. {error}")
            failure.add_note(machine.output())
            machine.close()
            raise failure from None
        return machine

    def close(self) -> None:
        if self._idle:
            self._idle.close()
        self._resources.close()
