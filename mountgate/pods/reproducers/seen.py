"""What a look returns while a journal is kept: values that note a comparison which they fail.

That is how the plain `assert` of any scenario becomes the check of a script.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from functools import partial

from mountgate.node.kernel.mountinfo import MountTable
from mountgate.node.observe.files import Files, Status
from mountgate.pods.reproducers import checks
from mountgate.pods.reproducers.checks import Check, Content
from mountgate.pods.reproducers.journal import Journal
from mountgate.pods.reproducers.steps import InContainer, Place

_MOST_PATHS = 2


def difference(seen: Files, expected: Mapping[str, object]) -> dict[str, Content]:
    """Return what should be at the first few paths where something else is."""
    names = sorted({*seen, *expected}, key=lambda name: (name not in expected, name))
    wrong = [name for name in names if seen.get(name) != expected.get(name)]
    found: dict[str, Content] = {}
    for name in [name for name in wrong if name in expected][:_MOST_PATHS] or wrong[:_MOST_PATHS]:
        data = expected.get(name)
        path = posixpath.normpath(posixpath.join(seen.directory, name))
        found[path] = data if isinstance(data, bytes) else name in expected or name == "."
    return found


class _Files(Files):
    journal: Journal
    where: Place | None

    def _is(self, other: object, *, is_doubt: bool) -> bool:
        is_same = dict(self) == other
        if not is_same and isinstance(other, Mapping):
            check = checks.Shows(self.where, [difference(self, other)])
            self.journal.missed(check, is_doubt=is_doubt)
        return is_same

    def __eq__(self, other: object) -> bool:
        return self._is(other, is_doubt=False)

    def __ne__(self, other: object) -> bool:
        is_same = self._is(other, is_doubt=True)
        if is_same and len(self) == 1:
            ((name, data),) = self.items()
            if isinstance(data, bytes):
                path = posixpath.normpath(posixpath.join(self.directory, name))
                self.journal.missed(checks.NoLongerShows(self.where, path, data))
        return not is_same


class _Mounts(MountTable):
    missed: Callable[[str], None]

    def __contains__(self, path: object) -> bool:
        if not (is_there := super().__contains__(path)):
            self.missed(str(path))
        return is_there


class _Number(int):
    missed: Callable[[int], None]
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        if not (is_same := int(self) == other) and isinstance(other, int):
            self.missed(int(other))
        return is_same


class _Outcome(str):
    missed: Callable[[str], None]
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if not (is_same := str(self) == other) and isinstance(other, str):
            self.missed(other)
        return is_same


def files(journal: Journal, place: Place | None, found: Files) -> Files:
    if not journal.is_kept:
        return found
    noting = _Files(found)
    vars(noting).update(vars(found), journal=journal, where=place)
    return noting


def mounts(journal: Journal, place: Place, table: MountTable) -> MountTable:
    if not journal.is_kept:
        return table
    noting = _Mounts(table)
    noting.missed = lambda path: journal.missed(checks.IsMounted(place, path))
    return noting


def status(journal: Journal, place: Place, path: str, found: Status) -> Status:
    def noting(attribute: str) -> int:
        number = _Number(getattr(found, attribute))
        check = partial(checks.HasStatus, place, path, attribute)
        number.missed = lambda value: journal.missed(check(value))
        return number

    return found._replace(mode=noting("mode"), group=noting("group")) if journal.is_kept else found


def appending(path: str) -> str:
    return f"printf 'written by the container' >>{shlex.quote(path)}"


def writing(place: Place, path: str, outcome: str) -> Check:
    """Return the check that a write is `accepted`, or else gets the errno of this name."""
    if outcome == "accepted":
        return checks.Succeeds(place, appending(path))
    return checks.IsRefused(place, appending(path), outcome)


def write(journal: Journal, place: Place, path: str, outcome: str) -> str:
    if not journal.is_kept:
        return outcome
    if outcome == "accepted":
        journal.note(InContainer(place, appending(path)))
    noting = _Outcome(outcome)
    noting.missed = lambda wanted: journal.missed(writing(place, path, wanted))
    return noting


def command(journal: Journal, place: Place, line: str, status: int) -> None:
    """Note a command that has run in a container, unless it has failed or only looked."""
    if not status and not re.fullmatch(r"(cat|id|ls|stat|test|uname)\b[^;&|>]*", line):
        journal.note(InContainer(place, line))
    journal.looked()
