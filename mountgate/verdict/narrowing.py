"""Say what a verdict does not cover: all that a run has left out, excused or been told to allow."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mountgate.errors import Harm
from mountgate.text import counted, first_of
from mountgate.verdict.results import Result

WITHOUT_ROOT = (
    "Without root, nothing can be written deep in this machine's directories, "
    "so a program that tries to copy a secret there is not caught."
)

_HARMS: dict[Harm, str] = {
    "data-loss": "lost data",
    "secret-leak": "a leaked secret",
    "bystander": "a change to an unrelated mount, link or process",
}
_FACILITIES = {"stepping": "a way to pause a program at each system call"}


def lacking(feature: str) -> str:
    """Say why what needs an optional feature was skipped."""
    if "$KUBELET_ROOT" in feature:
        return "your command does not read $KUBELET_ROOT, and need not."
    if feature.endswith(" in --csi-volume"):
        return f"they need {feature}."
    return f"the implementation does not offer {feature}."


def unchecked(what: str, why: str) -> str:
    return f"mountgate could not check for lost data or leaked secrets after {what}. {why}"


def excused(known: Sequence[tuple[str, Sequence[Harm]]]) -> Iterator[str]:
    """`known` has the id and the harm of each failure that the baseline lists."""
    if known:
        yield f"The baseline excuses {counted(len(known), 'failure')}."
    for harm, words in _HARMS.items():
        if ids := [id for id, harms in known if harm in harms]:
            yield f"The baseline excuses {words} in {first_of(ids)}."


def _why_skipped(result: Result) -> str | None:
    if result.missing_feature:
        return f": {lacking(result.missing_feature)}"
    if result.outcome != "skipped":
        return None
    if not result.missing_facility:
        return f". {result.message}".rstrip()
    facility = _FACILITIES.get(result.missing_facility, result.missing_facility)
    if not result.remedy:
        return f": this machine lacks {facility}."
    # A remedy may end in a command, which a full stop would spoil.
    remedy = result.remedy if result.remedy.endswith(".") else f"({result.remedy})"
    return f": this run did not have {facility}. {remedy}"


def by_results(results: Sequence[Result]) -> Iterator[str]:
    """The results must have been weighed."""
    yield from excused([(r.id, r.harm) for r in results if r.outcome == "expected-failure"])
    if aside := [result for result in results if result.is_failure and result.effect != "rejects"]:
        failed = counted(len(aside), "strict scenario")
        yield f"Not counted: {failed} failed. Strict ones are optional without --level strict."
    for why, number in Counter(filter(None, map(_why_skipped, results))).items():
        yield f"Skipped {counted(number, 'scenario')}{why}"
    if blind := [result for result in results if result.unseen and result.effect != "rejects"]:
        yield unchecked(first_of([result.id for result in blind]), blind[0].unseen)
