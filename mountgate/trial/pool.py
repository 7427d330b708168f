"""Hand each scenario a machine with the right implementation in it, and reuse those that allow."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from mountgate.errors import Crash, SetupError, Timeout, UsageError, Violation
from mountgate.node.planting.roots import RootPlan
from mountgate.node.sandbox.client import Sandboxes
from mountgate.node.sandbox.layout import Blueprint
from mountgate.node.stepping import seccomp
from mountgate.text import printable
from mountgate.trial.driver import protocol
from mountgate.trial.machine import Machine
from mountgate.trial.subject import Subject


class _Closable(Protocol):
    def close(self) -> None: ...


P = ParamSpec("P")
C = TypeVar("C", bound=_Closable)


def by_profile(named: Sequence[Subject]) -> dict[str, Subject]:
    """Return who is judged on each profile. Two subjects for one profile are wrong usage."""
    claims: dict[str, Subject] = {}
    for subject in named:
        for profile in subject.profiles or ():
            if (rival := claims.setdefault(profile, subject)) is not subject:
                raise UsageError(
                    f"{rival.option} and {subject.option} both cover the {profile} profile. "
                    "Give only one of them."
                )
    return claims


class Pool:
    def __init__(self, named: Sequence[Subject] = ()) -> None:
        self._named = named
        self._resources = contextlib.ExitStack()
        self._idle: Machine | None = None
        self._passed_checks: set[object] = set()
        self._servers: dict[bool, Sandboxes] = {}
        self._can_step: bool | None = None
        self._kept: dict[object, Any] = {}

    def sandboxes(self, subject: Subject) -> Sandboxes:
        """Return what makes this subject's sandboxes."""
        if subject.has_threads not in self._servers:
            self._servers[subject.has_threads] = self._resources.enter_context(Sandboxes())
        return self._servers[subject.has_threads]

    def kept(self, kind: Callable[P, C], *args: P.args, **kwargs: P.kwargs) -> C:
        """Return the one of a kind that this worker's scenarios share. The first call makes it."""
        if kind not in self._kept:
            made = contextlib.closing(kind(*args, **kwargs))
            self._kept[kind] = self._resources.enter_context(made)
        return cast(C, self._kept[kind])

    @property
    def has_root(self) -> bool:
        return not self.sandboxes(self._named[0]).rootless

    def may_step(self, subject: Subject) -> bool:
        """Tell whether the user and the kernel let a subject be held at its system calls."""
        if self._can_step is None:
            with self.sandboxes(subject).create(Blueprint()) as sandbox:
                self._can_step = sandbox.call(seccomp.is_available)
        return self._can_step and not subject.surroundings.no_stepping

    def try_sandbox(self) -> None:
        """Fail once, and clearly, if this machine cannot make one."""
        subject = replace(self._named[0], cgroups=False, modules=())
        self.sandboxes(subject).create(subject.blueprint).close()

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """Who is judged on each profile."""
        return by_profile([self._greeted(subject) for subject in self._named])

    def _greeted(self, subject: Subject) -> Subject:
        if subject.profiles is not None:
            return subject
        with contextlib.closing(Machine(self.sandboxes(subject), subject)) as machine:
            profiles = [each for each in protocol.PROFILES if each in machine.greeting.profiles]
            return replace(subject, title=machine.greeting.name, profiles=profiles)

    def title(self, greeted: bool = True) -> str:
        """Name who is under test. Until it has been `greeted`, a driver goes by its command."""
        named = self.subjects.values() if greeted else self._named
        return printable(" + ".join(dict.fromkeys(subject.title for subject in named)))

    def try_host(self, profiles: Iterable[str]) -> None:
        """Fail once, and clearly, if this machine cannot run those who are judged on these."""
        for profile in profiles:
            self._try_host_for(self.subjects[profile])

    def _try_host_for(self, subject: Subject) -> None:
        if (check := subject.check_host) and check not in self._passed_checks:
            with self.sandboxes(subject).create(
                replace(subject.blueprint, cgroups=True)
            ) as sandbox:
                sandbox.call(check)
            self._passed_checks.add(check)

    @contextlib.contextmanager
    def dead_machine(
        self, subject: Subject, root: RootPlan | None = None, *, stepped: bool = False
    ) -> Iterator[Machine]:
        """Yield a fresh machine, with no node agent running."""
        subject, stepped = replace(subject, cgroups=False), stepped and self.may_step(subject)
        machine = Machine(self.sandboxes(subject), subject, root, stepped=stepped)
        with contextlib.closing(machine):
            yield machine

    @contextlib.contextmanager
    def live_machine(
        self,
        subject: Subject,
        root: RootPlan | None = None,
        *,
        shared: bool = True,
        stepped: bool = False,
    ) -> Iterator[Machine]:
        """Yield a machine whose agent runs. It is kept for reuse if its driver allows that."""
        shared = shared and root in (None, RootPlan())
        stepped = stepped and self.may_step(subject)
        idle = shared and self._reuse(subject, stepped)
        machine = idle or self._boot(subject, root, stepped)
        try:
            yield machine
        finally:
            if shared and self._idle is None and machine.reset():
                self._idle = machine
            else:
                machine.close()

    def _reuse(self, subject: Subject, stepped: bool) -> Machine | None:
        idle, self._idle = self._idle, None
        if idle is None or (idle.subject is subject and bool(idle.stepping) == stepped):
            return idle
        idle.close()
        return None

    def _boot(self, subject: Subject, root: RootPlan | None, stepped: bool) -> Machine:
        self._try_host_for(subject)
        machine = Machine(self.sandboxes(subject), subject, root, stepped=stepped)
        try:
            machine.driver.seconds = machine.timeout * subject.start_patience
            machine.start_agent()
            machine.driver.seconds = machine.timeout
        except BaseException as error:
            failure = error
            if isinstance(error, Crash | Timeout | Violation):
                failure = SetupError(f"The node could not start. {error}")
            failure.add_note(machine.output())
            machine.close()
            raise failure from None
        return machine

    def close(self) -> None:
        """End every node and server. What is asked for afterwards gets new ones."""
        idle, self._idle = self._idle, None
        if idle:
            idle.close()
        self._servers.clear()
        self._kept.clear()
        self._resources.close()
