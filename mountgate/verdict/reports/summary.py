"""What every form of a report says, and in what order."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mountgate.first_error import first_error
from mountgate.text import counted
from mountgate.verdict.reports.causes import groups as groups
from mountgate.verdict.results import Report, Result

_METHODS = {
    "stepping": "at each system call",
    "racing": "by readers that ran at the same time",
    "before-and-after": "only before and after",
}
ALSO_DELETED = (
    "The teardown also deleted these, outside the directories that it has to clean. "
    "That is no fault if it was meant:"
)
LEGEND = (
    "Above, - marks what is missing, + what should not be there, and ! what has changed. "
    "A raw row is a line of /proc/self/mountinfo. "
    "The paths are those of a throw-away node: this machine is as it was."
)
HARM_DONE = {
    "data-loss": "data was lost",
    "secret-leak": "a secret leaked",
    "bystander": "something unrelated was changed",
}


def sentence(result: Result, *, with_hazards: bool = True) -> str:
    parts = [result.message]
    if result.hazards and with_hazards:
        parts.insert(0, f"With {', and '.join(result.hazards)}:")
    if result.cycle:
        parts.insert(0, f"In cycle {result.cycle} of {result.cycles}:")
    if result.emulated:
        parts.append("(mountgate emulated an old kernel, where removing a mount point is EBUSY.)")
    return " ".join(parts)


def remarks(result: Result, report: str) -> list[str]:
    cause = result.cause if result.cause != "assertion" else None
    level: str = result.level
    if level == "strict" and result.harm_decides:
        level += f", but rejected because {HARM_DONE[result.harm[0]]}"
    return [*filter(None, (level, cause, report))]


def _hints(result: Result) -> Iterator[str]:
    """Give the usual cure for the two mistakes that most teardowns make."""
    if result.profile != "teardown":
        return
    if any(line.startswith("nothing tried to unmount") for line in result.culprit):
        yield (
            "List the mounts beneath the root's real path (`realpath`) from the fifth field of "
            "/proc/self/mountinfo, where \\040 stands for a space."
        )
    if result.data_loss and result.rows and result.mounts:
        yield "Delete nothing while a mount is left beneath the root. Exit non-zero instead."


def details(result: Result) -> list[tuple[str, list[str]]]:
    """Return labelled lines of evidence."""
    # An uninstaller that got far enough to do harm has many errors that have nothing to do with it.
    ran_on = result.profile == "teardown" and bool(result.harm)
    rows = [
        ("expected", [result.expected]),
        ("culprit", result.culprit),
        ("mounts", result.mounts),
        ("raw row", result.rows),
        ("files", result.files),
        ("deleted", result.deleted),
        ("error", [first_error(result.output, only_storage=ran_on)]),
        ("output", result.output.splitlines()),
        ("hint", [*_hints(result)]),
        ("repeat", [result.repeat]),
        ("look", [result.look]),
        ("script", [result.reproducer]),
    ]
    return [(label, lines) for label, lines in rows if any(lines)]


def deleted(report: Report) -> list[str]:
    """Return what a teardown has deleted outside its own places, in any scenario."""
    # Where data was lost, the list has that data too, and its block has shown it.
    harmless = [result for result in report.results if not result.data_loss] or report.results
    return sorted({path for result in harmless for path in result.deleted})


def tally(results: Iterable[Result], *, by_effect: bool = False) -> str:
    counts = Counter(
        "failed but not required"
        if by_effect and each.outcome == "failed" and not each.effect
        else each.outcome
        for each in results
    ).most_common()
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
    if report.has_real_nfs:
        sentences.append("Any NFS mount was real, with the kernel's client and server.")
    elif has_shares and report.implementation.startswith("reference"):  # Others have an option.
        sentences.append("A FUSE mount was a stand-in for the kernel's cifs client and its server.")
    if "(model)" in report.implementation:
        sentences.append("A model is mountgate's imitation of a bug, and not the real program.")
    return " ".join(sentences)
