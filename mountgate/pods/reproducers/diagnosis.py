"""Find the check that stands for a failure, and the steps that have led to it."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from mountgate.errors import Crash, SubjectFailure, Violation
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.node.observe import files
from mountgate.node.observe.files import RegularFile
from mountgate.node.planting import operations as op
from mountgate.pods.reproducers import checks, steps
from mountgate.pods.reproducers.checks import Check, Content
from mountgate.pods.reproducers.journal import KeptJournal
from mountgate.pods.reproducers.promises import Promises
from mountgate.pods.reproducers.steps import Place, Step
from mountgate.trial.reproducers.script import NoReproducer

T = TypeVar("T")

_FLAGS = ("ro", "nosuid", "nodev", "noexec")


class Container(Protocol):
    place: Place

    def is_alive(self) -> bool: ...

    def mounts(self) -> MountTable: ...

    def look(self, function: Callable[..., T], *args: object) -> T: ...


class Case(NamedTuple):
    steps: Sequence[Step]
    check: Check


def _is_named(word: str, text: str) -> bool:
    return bool(re.search(rf"(?<![\w/.-]){re.escape(word)}(?![\w/-]|\.\w)", text))


def _lost_data(taken: Sequence[Step], failure: Violation) -> Iterator[Check]:
    made = {
        step.operation.path
        for step in taken
        if isinstance(step, steps.OnNode)
        and isinstance(step.operation, op.WriteFile | op.MakeDirectory)
    }
    lost = [line[2:] for line in failure.files if line.startswith("- ") and line[2:] in made]
    for path in lost:
        if not any(other.startswith(f"{path}/") for other in lost):
            yield checks.Stays(path)


def _expected(journal: KeptJournal, failure: Exception) -> Iterator[Case]:
    # A walk puts its moment in front of a message, and changes the first letter.
    for each in reversed(journal.expectations):
        if each.message and each.message[1:] in str(failure):
            yield Case(journal.steps[: each.steps], each.check)
    if isinstance(failure, SubjectFailure) or not journal.before_conclusion:
        return
    *earlier, last = journal.before_conclusion
    if not (last.message or last.is_doubt):
        check = last.check
        for each in earlier:
            is_other_choice = each.is_doubt and each.steps == last.steps
            is_other_choice &= checks.place_of(each.check) == checks.place_of(check)
            other = each.check
            if (
                is_other_choice
                and isinstance(check, checks.Shows)
                and isinstance(other, checks.Shows)
            ):
                check = checks.Shows(check.place, [*check.choices, *other.choices])
        yield Case(journal.steps[: last.steps], check)


def _broken_promises(taken: Sequence[Step], container: Container, text: str) -> Iterator[Check]:
    """Yield what the objects promise and the container lacks, where the failure names that path."""
    place, promises = container.place, Promises(taken, container.place)
    promised = [*promises.files()]
    named = [each for each in promised if _is_named(each[1], text)]
    for _, path, allowed in named or [each for each in promised if _is_named(each[0], text)]:
        found = container.look(files.found_at, path)
        data = found.data if isinstance(found, RegularFile) else found
        alike = [each for each in allowed if (each.data if each else None) == data]
        if not alike:
            contents: list[Content] = [each.data if each else False for each in allowed]
            yield checks.Shows(place, [{path: content} for content in dict.fromkeys(contents)])
        elif isinstance(found, RegularFile) and alike[0]:
            for attribute in ("mode", "group"):
                wanted = getattr(alike[0], attribute)
                if _is_named(attribute, text) and getattr(found, attribute) != wanted:
                    yield checks.HasStatus(place, path, attribute, wanted)
    table = container.mounts()
    for point in (mount["mountPath"] for mount in promises.mounts):
        for mount in table.stack(point)[-1:] if _is_named(point, text) else ():
            if lacking := [f for f in _FLAGS if _is_named(f, text) and f not in mount.options]:
                yield checks.IsMounted(place, point, lacking)


def _cases(
    journal: KeptJournal, containers: Sequence[Container], failure: Exception
) -> Iterator[Case]:
    taken = list(journal.steps)
    while taken and isinstance(taken[-1], steps.OnNode):  # The scenario has tidied up.
        taken.pop()
    if isinstance(failure, Violation) and "data-loss" in failure.harm:
        yield from (Case(taken, check) for check in _lost_data(taken, failure))
    yield from _expected(journal, failure)
    if isinstance(failure, Crash):
        yield Case(taken, checks.KubeletLives())
    if not isinstance(failure, AssertionError) or getattr(failure, "cause", "") == "timeout":
        return
    # pytest adds the values that it has compared, which may name any path.
    message = str(failure).partition("\nassert ")[0]
    message = "" if message.startswith("assert ") else message
    last = taken[-1] if taken else None
    if isinstance(last, steps.Restart) and last.added_mounts > 0 and "mount" in message:
        yield Case(taken, checks.AddsNoMount())
    for container in containers:
        if container.is_alive():
            yield from (Case(taken, each) for each in _broken_promises(taken, container, message))


def diagnosed(journal: KeptJournal, containers: Sequence[Container], failure: Exception) -> Case:
    case = next(_cases(journal, containers, failure), None)
    for step in case.steps if case else journal.steps:
        if isinstance(step, steps.Unscriptable):
            raise NoReproducer(step.reason)
    if not case:
        raise NoReproducer(
            "A script can check what a container or the node shows once the kubelet has acted. "
            "This failure was seen in the middle of an update, or by a check that kubectl lacks."
        )
    return case
