"""What every form of a report says, and in what order."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from mountgate.text import counted
from mountgate.verdict.results import Report, Result

_KIND = re.compile(r"(?<=/)(secret|configmap|projected|downwardapi)(?=-[^/]*$|$)")
"""The variant of an id that is a kind of volume."""
_METHODS = {
    "stepping": "at each system call",
    "racing": "by readers that ran at the same time",
    "before-and-after": "only before and after",
}
ALSO_DELETED = "The teardown also deleted these, outside the directories that it has to clean:"
LEGEND = (
    "Above, - marks what is missing, + what should not be there, and ! what has changed. "
    "The paths are those of a throw-away node: this machine is as it was."
)
HARM_DONE = {
    "data-loss": "data was lost",
    "secret-leak": "a secret leaked",
    "bystander": "something unrelated was changed",
}


class Group(NamedTuple):
    """Results with one outcome, and one smallest cause, one message or one scenario."""

    first: Result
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


def sentence(result: Result) -> str:
    parts = [result.message]
    if result.hazards:
        parts.insert(0, f"With {', and '.join(result.hazards)}:")
    if result.cycle:
        parts.insert(0, f"In cycle {result.cycle} of {result.cycles}:")
    if result.emulated:
        parts.append("(mountgate emulated an old kernel, where removing a mount point is EBUSY.)")
    return " ".join(parts)


def remarks(result: Result) -> list[str]:
    cause = result.cause if result.cause != "assertion" else None
    level: str = result.level
    if level == "strict" and result.harm_decides:
        level += f", but rejected because {HARM_DONE[result.harm[0]]}"
    return [*filter(None, (level, cause, result.report))]


def details(result: Result) -> list[tuple[str, list[str]]]:
    """Return labelled lines of evidence."""
    # A row's claim goes on to list all of its hazards, of which the message has those that matter.
    rule, stop, _ = result.claim.partition(". ") if result.hazards else (result.claim, "", "")
    rows = [
        ("expected", [rule + stop.strip()]),
        ("culprit", result.culprit),
        ("mounts", result.mounts),
        ("raw row", result.rows),
        ("files", result.files),
        ("deleted", result.deleted),
        ("output", result.output.splitlines()),
        ("repeat", [result.repeat]),
        ("look", [result.look]),
        ("script", [result.reproducer]),
    ]
    return [(label, lines) for label, lines in rows if any(lines)]


def _gist(result: Result) -> str:
    """Return a message without what differs between two showings of one fault."""
    is_stepped = result.method or (result.hazards and result.profile == "writer")
    varying = r"`[^`]*`|/\S*|\d+" if is_stepped else r"[0-9a-f]{8}-[0-9a-f-]{27}"
    return re.sub(varying, "", result.message)


def groups(report: Report) -> list[Group]:
    """Group all that did not simply pass: lost data first, then what decides, then the rest."""
    alike: dict[tuple[object, ...], list[Result]] = {}
    gists: dict[tuple[str, bool], str] = {}
    for result in report.results:
        if result.outcome != "passed" and result.applies:
            any_kind = (_KIND.sub("", result.id), bool(result.harm))
            gist = _gist(result) if result.hazards else gists.setdefault(any_kind, _gist(result))
            worst = "data-loss" if result.data_loss else bool(result.harm)
            key = (result.outcome, result.cause, worst, *result.hazards, gist)
            alike.setdefault(key if result.hazards else (*key, result.effect), []).append(result)
    by_effect = (sorted(results, key=lambda r: not r.effect) for results in alike.values())
    return sorted(
        (Group(first, others) for first, *others in by_effect),
        key=lambda g: (g.first.data_loss, g.decides, bool(g.first.harm), g.first.is_failure),
        reverse=True,
    )


def deleted(report: Report) -> list[str]:
    """Return what a teardown has deleted outside its own places, in any scenario."""
    return sorted({path for result in report.results for path in result.deleted})


def tally(results: Iterable[Result]) -> str:
    counts = Counter(result.outcome for result in results).most_common()
    return ", ".join(f"{number} {outcome}" for outcome, number in counts) or "no results"


def conditions(report: Report) -> str:
    """Say what was run, where and how. What was left out is said beside the verdict."""
    ran = sum(each.applies for each in report.results)
    used = [name for name in report.profiles if any(r.profile == name for r in report.results)]
    profiles = f" ({', '.join(used)})" if used else ""
    options = f"--level {report.level}"
    if report.baseline:
        options += f" --baseline {report.baseline}"
    if report.allow_skips:
        options += " --allow-skips"
    if report.subset and not report.narrowed:  # A report of the first release has only `subset`.
        options += f", and only the subset {report.subset!r}"
    sentences = [
        f"Ran {counted(ran, 'scenario')}{profiles} in {report.seconds:.1f} s "
        f"on Linux {report.kernel}, with {options}."
    ]
    if report.cycles:
        sentences.append(f"Scenarios that loop ran {counted(report.cycles, 'cycle')}.")
    if methods := dict.fromkeys(_METHODS[each.method] for each in report.results if each.method):
        sentences.append(f"Updates were watched {' and '.join(methods)}.")
    has_shares = any(each.applies and each.id.startswith("csi-shares/") for each in report.results)
    if has_shares and report.implementation.startswith("reference"):  # Others say so by an option.
        sentences.append("A FUSE mount was a stand-in for the kernel's cifs client and its server.")
    if "(model)" in report.implementation:
        sentences.append("A model is mountgate's imitation of a bug, and not the real program.")
    return " ".join(sentences)
