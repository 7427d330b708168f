"""Work out every verdict. These functions are pure, and reports only show what they return."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from mountgate.engine.baseline import Baseline
from mountgate.engine.config import Criteria
from mountgate.engine.results import CONTROL, Result, Verdict
from mountgate.text import counted, first_of

EXIT_CODES: dict[Verdict, int] = {"accepted": 0, "rejected": 1, "inconclusive": 3}

_IN_A_ROW = 3
_ALARMS = {"data-loss": "DATA WAS LOST", "secret-leak": "A SECRET LEAKED"}


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    results: list[Result]
    """With the outcomes that the control and the baseline give them, and with their `effect`."""


def judge(
    results: Sequence[Result],
    criteria: Criteria,
    baseline: Baseline,
    cut_short: Ruling | None = None,
) -> Judgement:
    """Judge a run. `cut_short` is the ruling of whatever ended it early."""
    weighed = [weigh(baseline.applied(result), criteria) for result in vouched_for(results)]
    verdict, reason = _rule(weighed, criteria)
    if cut_short and verdict == "rejected":
        reason = f"{reason} {cut_short.reason}"
    elif cut_short:
        verdict, reason = cut_short
    lacking = Counter(result.missing_feature for result in weighed if result.missing_feature)
    for feature, number in lacking.items():
        reason += f" Not judged, for lack of {feature}: {counted(number, 'scenario')}."
    absent = Counter(result.missing_facility for result in weighed if result.missing_facility)
    for facility, number in absent.items():
        reason += f" Not run, as this machine lacks {facility}: {counted(number, 'scenario')}."
    for harm, alarm in _ALARMS.items():
        if ids := [result.id for result in weighed if harm in result.harm]:
            reason += f" {alarm} in {first_of(ids)}."
    return Judgement(verdict, reason, weighed)


def vouched_for(results: Sequence[Result]) -> list[Result]:
    """Discount data-safety passes if the control failed: a script that aborts harms nothing."""
    if all(result.outcome == "passed" for result in results if result.id == CONTROL):
        return list(results)
    message = "No data was lost, but that does not count, because the control did not pass."
    return [
        replace(result, outcome="skipped", message=message)
        if result.data_safety and result.outcome == "passed"
        else result
        for result in results
    ]


def _decides(result: Result, criteria: Criteria) -> bool:
    is_at_level = result.level in ("core", criteria.level) or result.harm_decides
    return is_at_level and not (result.missing_feature or result.missing_facility)


def weigh(result: Result, criteria: Criteria) -> Result:
    """Return the result with its `effect` on the verdict."""
    decides = _decides(result, criteria)
    unknown = ("error",) if criteria.allow_skips else ("error", "skipped")
    if result.outcome == "unexpected-pass" or (decides and result.is_failure):
        return replace(result, effect="rejects")
    return replace(result, effect="leaves-open" if decides and result.outcome in unknown else None)


def _rule(results: Sequence[Result], criteria: Criteria) -> Ruling:
    deciding = [result for result in results if _decides(result, criteria)]
    total = counted(len(deciding), "deciding scenario")
    rejecting = [result for result in results if result.effect == "rejects"]
    if failed := [result.id for result in rejecting if result.is_failure]:
        control = ", the control among them" if CONTROL in failed else ""
        return Ruling("rejected", f"{len(failed)} of {total} failed{control}.")
    if rejecting:
        stale = counted(len(rejecting), "listed scenario")
        return Ruling("rejected", f"The baseline is stale: {stale} passed.")
    still_open = [result for result in results if result.effect == "leaves-open"]
    if errors := [result for result in still_open if result.outcome == "error"]:
        return Ruling("inconclusive", f"{len(errors)} of {total} had an error. {errors[0].message}")
    if still_open:
        reason = f"{len(still_open)} of {total} could not run. {still_open[0].message}"
        return Ruling("inconclusive", f"{reason} --allow-skips judges without them.")
    if not results:
        return Ruling("inconclusive", "Nothing ran: no scenario was selected.")
    counts = Counter(result.outcome for result in deciding)
    known, skipped = counts["expected-failure"], counts["skipped"]
    if skipped == len(deciding):
        reason = f"Nothing was judged: no scenario that ran decides at level {criteria.level}."
        return Ruling("inconclusive", reason)
    reason = f"{counts['passed']} of {total} passed"
    reason += f", {known} failed as the baseline expects" if known else ""
    reason += f", {skipped} skipped under --allow-skips" if skipped else ""
    return Ruling("accepted", f"{reason}.")


def early_end(latest: Sequence[Result], unstarted: int) -> Ruling | None:
    """Rule on an implementation that hangs or never starts, so that it does not cost an hour.

    `unstarted` is how many of the latest scenarios in a row had an error in their set-up.
    """
    if [result.cause for result in latest[-_IN_A_ROW:]] == ["timeout"] * _IN_A_ROW:
        return Ruling("rejected", "Three time-outs in a row ended the run.")
    if unstarted >= _IN_A_ROW:
        return Ruling("inconclusive", f"Three set-ups in a row failed. {latest[-1].message}")
    return None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine the verdicts of a matrix's rows."""
    return min(verdicts, key=("rejected", "inconclusive", "accepted").index)


def is_catch(result: Result) -> bool:
    """Tell whether a flaw was caught. A crash or a time-out needs no assertion, so is no catch."""
    return result.outcome == "failed" and result.cause == "assertion"


def is_fair_trial(pair: Result) -> bool:
    """Tell whether this machine had the means to catch a flaw."""
    return is_catch(pair) or not (pair.missing_facility or pair.method == "before-and-after")


def of_selfcheck(pairs: Sequence[Result], unnamed_flaws: Sequence[str]) -> Verdict:
    """Judge the runs of scenarios against their flaws."""
    missed = [pair for pair in pairs if not is_catch(pair) and is_fair_trial(pair)]
    if unnamed_flaws or any(pair.outcome not in ("skipped", "error") for pair in missed):
        return "rejected"
    return "inconclusive" if missed else "accepted"
