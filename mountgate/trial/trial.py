"""Try one case on one subject. A scenario, a row of a table and a search's example all do it so.

with trial.judged():
    node = trial.add(SomeNode(trial.start()))    # plant, and take stock
    node.something()                             # the subject acts
# The node's harm checkers have run, however the block ended. If all was well, its rules have.
"""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from mountgate.errors import (
    Crash,
    HungMount,
    SetupError,
    SubjectFailure,
    Timeout,
    Unavailable,
    Unsupported,
    Violation,
    path_in,
)
from mountgate.node.kernel import mountinfo, probes
from mountgate.node.planting.roots import RootPlan
from mountgate.node.stepping.client import Stepping
from mountgate.trial import culprits, examination, harm, reproducers
from mountgate.trial.examination import Examination, Questions
from mountgate.trial.machine import Machine
from mountgate.trial.memory import Memory
from mountgate.trial.on_trial import NodeOnTrial
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject

N = TypeVar("N", bound=NodeOnTrial)
Act = Callable[["Trial"], object]
"""Makes a node in the trial that it is given, and has the subject act there."""

_MORE_IDS = (
    "Run it with sudo, or install newuidmap "
    "and give this user a range in /etc/subuid and /etc/subgid."
)


@dataclass
class Trial:
    pool: Pool
    subject: Subject
    needs: Collection[str] = ()
    """As in a scenario's declaration, and so are `feature` and `patience`."""
    feature: str | None = None
    patience: float = 1
    memory: Memory = field(default_factory=Memory)
    questions: Questions | None = None
    """Set if the case has failed before, and this trial is its examination."""

    def __post_init__(self) -> None:
        self.nodes: list[NodeOnTrial] = []
        """Those that are still there."""
        self.ended_nodes: list[NodeOnTrial] = []
        """Those of `attempt`, which the report still has something to say about."""
        self.has_started = False
        self._watched: list[tuple[Machine, Stepping]] = []
        self.reopened: Callable[[], AbstractContextManager[NodeOnTrial | None]] = self._last_node
        """For a shell, gives the node that shows best how the trial ended. A table has its own."""
        self.smallest_case: tuple[object, Act] | None = None
        """Once a table has shrunk a failure: what its `repr` identifies, and how to try it."""
        self.traits: Sequence[str] = ()
        """Of that case."""
        self.resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.nodes.clear()
        self.resources.close()

    def _last_node(self) -> AbstractContextManager[NodeOnTrial | None]:
        return contextlib.nullcontext(self.nodes[-1] if self.nodes else None)

    def start(self, root: RootPlan | None = None, *, with_agent: bool = True) -> Machine:
        """Return a machine with the subject in it, which lasts until the trial ends."""
        if with_agent:
            shared = "own-node" not in self.needs and not self.questions
            stepped = "stepping" in self.needs or self.seeks_culprit
            starting = self.pool.live_machine(self.subject, root, shared=shared, stepped=stepped)
        else:
            starting = self.pool.dead_machine(self.subject, root, stepped=self.seeks_culprit)
        machine = self.resources.enter_context(starting)
        self.watch(machine, machine.stepping)
        return machine

    @property
    def seeks_culprit(self) -> bool:
        return bool(self.questions and self.questions.culprit)

    def watch(self, machine: Machine, stepping: Stepping | None) -> None:
        """If a culprit is sought, have this stepper of the subject record its calls."""
        if stepping and self.seeks_culprit:
            stepping.start_witness()
            self._watched.append((machine, stepping))

    def add(self, node: N) -> N:
        """Put a node on trial, unless it lacks something that the case needs."""
        machine, self.has_started = node.machine, True
        if self.feature and self.feature not in machine.greeting.features:
            raise Unsupported(f"It does not declare {self.feature}.", self.feature)
        if "second-id" in self.needs and not machine.sandbox.call(probes.has_other_ids):
            raise Unavailable("second-id", "a second user id", _MORE_IDS)
        machine.driver.seconds = machine.timeout * self.patience
        self.nodes.append(node)
        return node

    @contextlib.contextmanager
    def judged(self) -> Iterator[None]:
        """After the block, look for harm in each node. If there is no failure, apply its rules."""
        try:
            with self._judged():
                yield
        except (SubjectFailure, AssertionError) as failure:
            if self.questions and not examination.of(failure):
                examination.attach(failure, self._answers(self.questions, failure))
            raise

    def _answers(self, questions: Questions, failure: Exception) -> Examination:
        return Examination(
            culprits.named(self._watched, failure) if questions.culprit else (),
            reproducers.written(self.nodes, failure, self.pool) if questions.reproducer else None,
        )

    @contextlib.contextmanager
    def _judged(self) -> Iterator[None]:
        def checkers() -> Iterator[harm.Checker]:
            for node in self.nodes:
                yield from node.harm_checkers()

        try:
            with harm.judged(checkers()), self._naming_hung_mounts():
                yield
        except AssertionError as failure:
            if isinstance(failure, HungMount) and self._are_from_setup(failure.paths):
                raise SetupError(f"--setup-cmd has left a mount that hangs. {failure}") from None
            failure.args = ("".join(node.circumstance for node in self.nodes) + str(failure),)
            raise
        for node in self.nodes:
            node.apply_rules()

    @contextlib.contextmanager
    def _naming_hung_mounts(self) -> Iterator[None]:
        try:
            yield
        except Timeout as timeout:
            if hung := "".join(node.machine.hung_mounts() for node in self.nodes):
                timeout.args = (f"{timeout}{hung}",)
            raise

    def _are_from_setup(self, paths: Collection[str]) -> bool:
        return {*paths} <= {m.path for node in self.nodes for m in node.machine.setup_mounts}

    def evidence(self) -> list[str]:
        """Return what the subject has printed and reported, in paragraphs."""
        return [text.rstrip() for node in self.nodes for text in node.evidence() if text.strip()]

    def changed_mounts(self) -> list[str]:
        with contextlib.suppress(Crash, HungMount, SetupError, Timeout):
            return [line for node in self.nodes for line in node.changed_mounts()]
        return []

    def rows_of(self, lines: Iterable[str]) -> list[str]:
        """Return the rows of the node's mount table for the mounts that a difference names."""
        paths, rows = {*map(path_in, lines)}, []
        with contextlib.suppress(Crash, HungMount, SetupError, Timeout):
            for node in self.nodes if paths else ():
                rows += [m.row for m in node.sandbox.call(mountinfo.read) if m.path in paths]
        return rows

    def another(self) -> "Trial":
        """Return a trial of the same subject with the same needs, which has no node yet."""
        return replace(self)

    def attempt(self, act: Act) -> SubjectFailure | None:
        """Judge an act on nodes of its own. Its failure is returned, with all the evidence."""
        with self.another() as inner:
            try:
                with inner.judged():
                    act(inner)
            except Exception as error:
                if not isinstance(error, Unavailable | Unsupported):
                    inner._attach_evidence(error)
                if isinstance(error, SubjectFailure):
                    error.__context__ = error.__cause__ = None  # They keep every snapshot alive.
                    return error.with_traceback(None)
                raise
            finally:
                self.has_started |= inner.has_started
                self.ended_nodes += inner.nodes
        return None

    def examine(self, act: Act, questions: Questions) -> Examination | None:
        """Try an act that has failed once more. Returns None if it does not fail again."""
        with contextlib.suppress(SetupError, Unavailable, Unsupported):
            return examination.of(replace(self, questions=questions).attempt(act))
        return None

    def examine_smallest_case(self, questions: Questions) -> Examination | None:
        """Most failing rows come down to the same few cases, so each is examined once a run."""
        assert self.smallest_case
        case, act = self.smallest_case
        return self.memory.shared((case, questions), lambda: self.examine(act, questions))

    def _attach_evidence(self, error: Exception) -> None:
        for paragraph in self.evidence():
            error.add_note(paragraph)
        if isinstance(error, Violation) and not error.mounts:
            error.mounts = self.changed_mounts()
        if isinstance(error, Violation) and not error.rows:
            error.rows = self.rows_of(error.mounts)
