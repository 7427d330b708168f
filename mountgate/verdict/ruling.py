"""Work out every verdict. These functions are pure, and reports only show what they return."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from mountgate.text import counted, first_of
from mountgate.verdict import narrowing
from mountgate.verdict.baseline import Baseline
from mountgate.verdict.options import Criteria
from mountgate.verdict.results import CONTROL, Result, Verdict

EXIT_CODES: dict[Verdict, int] = {"accepted": 0, "rejected": 1, "inconclusive": 3}

_IN_A_ROW = 3
_ALARMS = {"data-loss": "DATA WAS LOST", "secret-leak": "A SECRET LEAKED"}


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    """It ends with all that `narrowed` says, so that no report shows a verdict without that."""
    narrowed: list[str]
    results: list[Result]
    """With the outcomes that the control and the baseline give them, and with their `effect`."""


def judge(
    results: Sequence[Result],
    criteria: Criteria,
    baseline: Baseline,
    cut_short: Ruling | None = None,
    by_options: Sequence[str] = (),
    required: int | None = None,
) -> Judgement:
    """Judge a run. `cut_short` is the ruling of whatever ended it early.

    `by_options` has a sentence for each option that has narrowed it. `required` is how many
    of the selected scenarios the level requires, if some of them may have no result.
    """
    weighed = [weigh(baseline.applied(result), criteria) for result in vouched_for(results)]
    verdict, reason = _rule(weighed, criteria, required)
    if cut_short and verdict == "rejected":
        reason = f"{reason} {cut_short.reason}".rstrip()
    elif cut_short:
        verdict, reason = cut_short
    alarms = [
        f"{alarm} in {first_of(ids)}."
        for harm, alarm in _ALARMS.items()
        if (ids := [each.id for each in weighed if harm in each.harm and each.effect == "rejects"])
    ]
    narrowed = [*narrowing.by_results(weighed), *by_options]
    return Judgement(verdict, " ".join((reason, *alarms, *narrowed)), narrowed, weighed)


def vouched_for(results: Sequence[Result]) -> list[Result]:
    """Discount data-safety passes if the control failed: a script that aborts harms nothing."""
    if all(result.outcome == "passed" for result in results if result.id == CONTROL):
        return list(results)
    message = (
        "No data was lost, but that proves nothing, because the teardown did not clean up "
        "even one idle tmpfs."
    )
    return [
        replace(result, outcome="skipped", message=message)
        if result.data_safety and result.outcome == "passed"
        else result
        for result in results
    ]


def is_required(level: str, criteria: Criteria) -> bool:
    """It depends on no outcome, so that every run of one suite counts the same scenarios."""
    return level in ("core", criteria.level)


def _decides(result: Result, criteria: Criteria) -> bool:
    return is_required(result.level, criteria) or result.harm_decides


def _could_have_rejected(result: Result) -> bool:
    """Harm rejects at any level, so this holds of each scenario that the user can get to run."""
    is_skipped = result.outcome == "skipped" and (result.remedy or not result.missing_facility)
    return bool(is_skipped or result.unseen)


def weigh(result: Result, criteria: Criteria) -> Result:
    """Return the result with its `effect` on the verdict."""
    has_failed = result.is_failure and _decides(result, criteria)
    if has_failed or result.outcome == "unexpected-pass":
        return replace(result, effect="rejects")
    if result.outcome == "error" or (_could_have_rejected(result) and not criteria.allow_skips):
        return replace(result, effect="leaves-open")
    return replace(result, effect=None)


def _failures(failed: Sequence[Result], criteria: Criteria, total: str) -> str:
    required = sum(is_required(result.level, criteria) for result in failed)
    sentence = f"{required} of {total} failed"
    if harmful := len(failed) - required:
        strict = counted(harmful, "strict scenario")
        sentence += f", {'and' if required else 'but'} there was harm in {strict}"
    if any(result.id == CONTROL for result in failed):
        sentence += ". It failed even the simplest case: one idle tmpfs"
    return f"{sentence}."


def _rule(results: Sequence[Result], criteria: Criteria, selected: int | None) -> Ruling:
    required = [each for each in results if is_required(each.level, criteria)]
    total = counted(len(required) if selected is None else selected, "required scenario")
    rejecting = [result for result in results if result.effect == "rejects"]
    if failed := [result for result in rejecting if result.is_failure]:
        return Ruling("rejected", _failures(failed, criteria, total))
    if rejecting:
        stale = f"{counted(len(rejecting), 'scenario')} that it lists as failing passed"
        return Ruling("rejected", f"The baseline is out of date: {stale}. Use --update-baseline.")
    still_open = [result for result in results if result.effect == "leaves-open"]
    if errors := [result for result in still_open if result.outcome == "error"]:
        had = f"{counted(len(errors), 'scenario')} could not be run."
        return Ruling("inconclusive", f"{had} {errors[0].message}")
    if still_open:
        return Ruling(
            "inconclusive",
            f"{counted(len(still_open), 'scenario')} could not be checked, and might have failed. "
            "To get a verdict all the same, use --allow-skips.",
        )
    if not results:
        return Ruling("inconclusive", "Nothing ran: no scenario was selected.")
    judged = [result for result in results if _decides(result, criteria) and result.applies]
    if all(result.outcome == "skipped" for result in judged):
        reason = (
            f"There is no verdict, as --level {criteria.level} requires none of those that ran."
        )
        return Ruling("inconclusive", reason)
    passed = sum(result.outcome == "passed" for result in required)
    skipped = sum(result.outcome == "skipped" or not result.applies for result in required)
    rest = f", and {skipped} {'was' if skipped == 1 else 'were'} skipped" if skipped else ""
    return Ruling("accepted", f"{passed} of {total} passed{rest}.")


def early_end(latest: Sequence[Result], unstarted: int) -> Ruling | None:
    """Rule on an implementation that hangs or never starts, so that it does not cost an hour.

    `latest` are weighed, so a time-out that the baseline or the level excuses does not count.
    `unstarted` is how many of them in a row had an error in their set-up.
    """
    last = [(result.cause, result.effect) for result in latest[-_IN_A_ROW:]]
    if last == [("timeout", "rejects")] * _IN_A_ROW:
        return Ruling("rejected", "Three time-outs in a row ended the run.")
    if unstarted >= _IN_A_ROW:
        return Ruling(
            "inconclusive", f"Three scenarios in a row could not be set up. {latest[-1].message}"
        )
    return None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine the verdicts of a matrix's rows."""
    return min(verdicts, key=("rejected", "inconclusive", "accepted").index)
