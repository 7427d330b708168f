"""Once a search has ended, name the culprit of each finding, and write its reproducer."""

from collections.abc import Callable

from mountgate.commands.explore.explorer import Explorer
from mountgate.commands.explore.report import ExploreReport, Finding
from mountgate.run import reproducer_files
from mountgate.run.run import Run
from mountgate.text import one_line
from mountgate.trial.examination import Examination, Questions
from mountgate.trial.reproducers import Reproducer, opening
from mountgate.trial.reproducers.script import NoReproducer
from mountgate.verdict.results import Result


def _saved(
    reproducer: Reproducer, finding: Finding, claim: str, report: ExploreReport, run: Run
) -> str:
    if not reproducer.text:
        raise NoReproducer(reproducer.why_none)
    reproducer_files.require_no_secret(reproducer, run.config.secret_values)
    result = Result(id=finding.id, profile=finding.profile, level="core", outcome="failed")
    result.harm, result.hazards = finding.harm, finding.cause
    heading = opening.Finding(claim, finding.message, report.implementation, report.kernel)
    directory, name = str(run.config.outputs.reproducers), reproducer_files.name_for(result)
    return reproducer_files.write(heading, reproducer, directory, name)


def examine(explorer: Explorer, run: Run, show: Callable[[str], None]) -> None:
    report = explorer.report
    for position, finding in enumerate(report.findings):
        questions = Questions(bool(finding.harm), bool(run.config.outputs.reproducers))
        scenario = explorer.scenarios.get(position)
        if finding.is_expected or not (scenario and any(questions)):
            continue
        if explorer.timed_out[position] and not finding.harm:  # It would take as long again.
            found, why_none = None, "A case that has timed out is not run again."
        else:
            show(f"examining {finding.id}")
            found, why_none = scenario.examine(questions), "It did not fail when it was run again."
        examination = found or Examination()
        finding.culprit = [one_line(run.shown(c, may_be_cut=True)) for c in examination.culprit]
        if questions.reproducer:
            reproducer = examination.reproducer or Reproducer(why_none=why_none)
            try:
                finding.reproducer = _saved(reproducer, finding, scenario.claim, report, run)
            except NoReproducer as reason:
                warning = f"No reproducer for {finding.id}. {reason}"
                report.warnings.append(run.shown(warning, may_be_cut=True))
