"""From results to a verdict. A run that judged nothing is never green."""

from collections.abc import Sequence

from msgspec.structs import replace

from mountgate.gate.results import CONTROL, Result, Verdict


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def discount_without_control(results: Sequence[Result]) -> list[Result]:
    """A script that aborts early harms nothing, so its harmlessness proves nothing."""
    if all(result.outcome == "passed" for result in results if result.id == CONTROL):
        return list(results)
    message = "No data was lost, but that does not count, because the control did not pass."
    return [
        replace(result, outcome="skipped", message=message)
        if result.data_safety and result.outcome == "passed"
        else result
        for result in results
    ]


def decide(
    results: Sequence[Result],
    level: str,
    allow_skips: bool = False,
    cut_short: tuple[Verdict, str] | None = None,
) -> tuple[Verdict, str]:
    """The verdict and its reason. `cut_short` is that of whatever ended the run early."""
    verdict, reason = _weigh(results, level, allow_skips)
    if cut_short and verdict == "rejected":
        reason = f"{reason} {cut_short[1]}"
    elif cut_short:
        verdict, reason = cut_short
    if lost := [result.id for result in results if result.data_loss]:
        others = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
        reason += f" DATA WAS LOST in {lost[0]}{others}."
    return verdict, reason


def _weigh(results: Sequence[Result], level: str, allow_skips: bool) -> tuple[Verdict, str]:
    deciding = [result for result in results if result.decides(level)]
    total = counted(len(deciding), "deciding scenario")
    if failed := [result for result in deciding if result.is_failure]:
        control = ", the control among them" if any(r.id == CONTROL for r in failed) else ""
        return "rejected", f"{len(failed)} of {total} failed{control}."
    if stale := [result.id for result in results if result.outcome == "unexpected-pass"]:
        return (
            "rejected",
            f"The baseline is stale: {counted(len(stale), 'listed scenario')} passed.",
        )
    if errors := [result for result in deciding if result.outcome == "error"]:
        return "inconclusive", f"{len(errors)} of {total} had an error. {errors[0].message}"
    skipped = [result for result in deciding if result.outcome == "skipped"]
    if skipped and not allow_skips:
        return "inconclusive", (
            f"{len(skipped)} of {total} could not run. {skipped[0].message} "
            "--allow-skips judges without them."
        )
    if not results:
        return "inconclusive", "Nothing ran: no scenario was selected."
    if len(skipped) == len(deciding):
        return "inconclusive", f"Nothing was judged: no scenario that ran decides at level {level}."
    known = sum(result.outcome == "expected-failure" for result in deciding)
    reason = f"{len(deciding) - len(skipped) - known} of {total} passed"
    reason += f", {known} failed as the baseline expects" if known else ""
    reason += f", {len(skipped)} skipped under --allow-skips" if skipped else ""
    return "accepted", f"{reason}."
