"""Say what a verdict does not cover: all that a run has left out, excused or been told to allow."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mountgate.errors import Harm
from mountgate.text import counted, first_of
from mountgate.verdict.results import Result

WITHOUT_ROOT = (
    "Without root, a write deep in this machine's own directories fails, "
    "so a leak there would not be seen."
)

_HARMS: dict[Harm, str] = {
    "data-loss": "lost data",
    "secret-leak": "a leaked secret",
    "bystander": "a change to something that was not the subject's",
}


def by_results(results: Sequence[Result]) -> Iterator[str]:
    """The results must have been weighed."""
    yield from _excused(results)
    unrun = [result for result in results if result.outcome == "skipped"]
    lacks = Counter((r.missing_facility, r.remedy) for r in unrun if r.missing_facility)
    for (facility, remedy), number in lacks.items():
        why = "for lack of" if remedy else "as this machine lacks"
        # A remedy may end in a command, which a full stop would spoil.
        advice = f" ({remedy})" if remedy and not remedy.endswith(".") else f" {remedy}"
        yield f"Not run, {why} {facility}: {counted(number, 'scenario')}.{advice}".rstrip()
    for message, number in Counter(r.message for r in unrun if not r.missing_facility).items():
        yield f"Skipped: {counted(number, 'scenario')}. {message}".rstrip()
    if blind := [result for result in results if result.unseen and result.effect != "rejects"]:
        where = first_of([result.id for result in blind])
        yield f"Harm could not be looked for after {where}. {blind[0].unseen}"
    for feature, number in Counter(r.missing_feature for r in results if r.missing_feature).items():
        yield f"Not judged, for lack of {feature}: {counted(number, 'scenario')}."


def _excused(results: Sequence[Result]) -> Iterator[str]:
    if known := [result for result in results if result.outcome == "expected-failure"]:
        yield f"The baseline excuses {counted(len(known), 'failure')}."
    for harm, words in _HARMS.items():
        if ids := [result.id for result in known if harm in result.harm]:
            yield f"The baseline excuses {words} in {first_of(ids)}."
    if aside := [result for result in results if result.is_failure and result.effect != "rejects"]:
        yield f"{counted(len(aside), 'failure')} would reject at --level strict."
