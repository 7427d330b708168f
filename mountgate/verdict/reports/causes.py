"""Group the results of a run by their cause, so that one bug is shown once."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mountgate.errors import PLAIN
from mountgate.verdict.results import Report, Result

_KIND = re.compile(r"(?<=/)(secret|configmap|projected|downwardapi)(?=-[^/]*$|$)")
"""The variant of an id that is a kind of volume."""
_ROW = re.compile(r"/\d{3}-[^/]*$")
_HARMS = ("data-loss", "secret-leak", "bystander", "")

Case = frozenset[str]


class Group(NamedTuple):
    """Results with one outcome, and one smallest case, one message or one scenario."""

    first: Result
    """The gravest, and of those the plainest."""
    others: list[Result]

    @property
    def decides(self) -> bool:
        return self.first.effect is not None

    @property
    def likeness(self) -> str:
        if self.first.hazards:
            return "the same cause"
        is_same = all(other.message == self.first.message for other in self.others)
        return "the same message" if is_same else "the same fault"

    @property
    def heading(self) -> str:
        if self.first.is_failure and self.first.data_loss:
            return "DATA LOST"
        if self.first.is_failure and "secret-leak" in self.first.harm:
            return "SECRET LEAKED"
        return self.first.outcome.upper().replace("-", " ")

    @property
    def title(self) -> str:
        """A row's id names hazards that may have nothing to do with its failure."""
        hazards = self.first.hazards
        return f"with {', and '.join(hazards)}" if hazards else self.first.id

    @property
    def report(self) -> str:
        return next(filter(None, (each.report for each in (self.first, *self.others))), "")


def _worst_harm(result: Result) -> str:
    harms = [*result.harm, "data-loss" if result.data_loss else "", ""]
    return min(harms, key=_HARMS.index)


def _gist(result: Result) -> str:
    """Return a message without what differs between two showings of one fault."""
    if result.method or (result.hazards and result.profile == "writer"):
        return re.sub(r"`[^`]*`|/\S*|\d+", "", result.message)
    if result.profile == "teardown":  # Its paths are ours, and differ from scenario to scenario.
        return re.sub(r"(?<!\S)/\S*/(?=\.)|(?<!\S)/\S*| and \d+ more", "", result.message)
    return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}", "", result.message)


def _case(result: Result) -> Case:
    return Case(result.hazards) - {PLAIN}


def _plainest_cases(results: Iterable[Result]) -> list[Case]:
    """Return the failing cases that do not merely add to another one, or make it odder."""
    traits = {_case(each): {*each.traits, *_case(each)} for each in results if _case(each)}
    found = [
        case
        for case, has in traits.items()
        if not any(other != case and other <= has for other in traits)
    ]
    return sorted(found, key=lambda case: (len(case), sorted(case)))


def _gravity(result: Result) -> tuple[object, ...]:
    """The less, the earlier. A scenario with a name of its own says more than a numbered row."""
    is_graver = _HARMS.index(_worst_harm(result)), not result.effect
    size = len(_case(result) or result.traits)
    return *is_graver, not result.hazards, size, bool(_ROW.search(result.id))


def _by_cause(results: Sequence[Result]) -> Iterable[list[Result]]:
    """Group results that have one profile and one outcome.

    If a command misses a mount with a space in its path, that is one bug, whether a mount is then
    left or data is lost. Each kind of harm stays apart, and what does none joins the gravest.
    """
    cases = _plainest_cases(results)
    groups: dict[tuple[object, ...], list[Result]] = {}
    gists: dict[tuple[str, str], str] = {}
    for result in sorted(results, key=_gravity):
        harm, has = _worst_harm(result), {*result.traits, *_case(result)}
        own = [case for case in cases if case <= has]
        known = [(case, kind) for case in own for kind in ([harm] if harm else _HARMS)]
        key: tuple[object, ...] | None = next((each for each in known if each in groups), None)
        if key is None and _case(result):
            key = (own[0], harm)
        elif key is None:
            gist = _gist(result)
            if not result.hazards:
                gist = gists.setdefault((_KIND.sub("", result.id), harm), gist)
            key = (result.cause, harm, gist)
            # A mount that is left says little about why, unless a plainer node has left one too.
            if has and not harm and key not in groups:
                key = (*key, Case(has))
        groups.setdefault(key, []).append(result)
    return groups.values()


def groups(report: Report) -> list[Group]:
    """Group all that did not simply pass: lost data first, then what decides, then the rest."""
    kinds: dict[tuple[str, str], list[Result]] = {}
    for result in report.results:
        if result.outcome != "passed" and result.applies:
            profile = result.profile if result.is_failure else ""
            kinds.setdefault((profile, result.outcome), []).append(result)
    place = {result.id: place for place, result in enumerate(report.results)}

    def turn(group: Group) -> tuple[object, ...]:
        first = group.first
        urgency = not first.data_loss, not group.decides, _HARMS.index(_worst_harm(first))
        return *urgency, not first.is_failure, len(_case(first)), first.level, place[first.id]

    found = (group for results in kinds.values() for group in _by_cause(results))
    return sorted((Group(first, others) for first, *others in found), key=turn)
