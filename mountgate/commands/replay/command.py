"""mountgate replay"""

import contextlib
from argparse import ArgumentParser, Namespace

from mountgate import options, storage
from mountgate.commands import arguments
from mountgate.commands.replay import formats, output, sarif
from mountgate.commands.replay.acceptance import Acceptance
from mountgate.commands.replay.findings import ReplayReport
from mountgate.commands.replay.inputs.reading import STDIN, Inputs
from mountgate.commands.replay.inputs.search import Search
from mountgate.commands.replay.recorder import Recorder
from mountgate.commands.replay.session import Replayer, Rules
from mountgate.errors import UsageError
from mountgate.kube.manifest.workloads import PATCH
from mountgate.run.config import RunConfig
from mountgate.run.subjects.builtin import BuiltinOptions
from mountgate.run.subjects.driver import DriverOptions
from mountgate.run.subjects.kubernetes import KubernetesOptions
from mountgate.trial.pool import Pool
from mountgate.trial.surroundings import Surroundings
from mountgate.verdict.options import Outputs
from mountgate.verdict.reports import terminal
from mountgate.verdict.reports.progress import ProgressLine
from mountgate.verdict.results import Verdict
from mountgate.verdict.ruling import EXIT_CODES

_DEFAULT = "kubernetes-1.34"
_SURROUNDINGS = ("--setup-cmd", "--env", "--kubelet-root", "--timeout")


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "exit status: 0 nothing breaks, 1 something does, 2 wrong usage or input, 3 inconclusive"
    )
    add = parser.add_argument
    add(
        "files",
        metavar="FILE",
        nargs="+",
        help="a YAML or JSON file, a directory, a Helm chart, a kustomization, or - for stdin",
    )
    arguments.add(parser, Rules)
    add(
        "-v",
        "--verbose",
        action="store_true",
        help="also show accepted findings, and where made-up content stood in for a real volume",
    )
    add("--github", action="store_true", help="also print GitHub annotations")
    arguments.add(parser, Outputs, only=["--json", "--junit"])
    add("--sarif", metavar="FILE", type=options.not_empty, help="write the report as SARIF")
    whole_nodes = (BuiltinOptions, DriverOptions, KubernetesOptions)
    arguments.add(parser, *whole_nodes, title=f"the node to replay on (default: {_DEFAULT})")
    arguments.add(parser, Surroundings, title="how it is run", only=_SURROUNDINGS)


def _refuse_empty(report: ReplayReport, files: list[str]) -> None:
    """A workload that is passed over still counts, unless it is only a patch."""
    is_passed_over = any(e.workload and not e.message.startswith(PATCH) for e in report.notices)
    if not (report.workloads or report.errors or is_passed_over):
        name = STDIN if files == ["-"] else files[0] if len(files) == 1 else ""
        where = f"{name}:1" if name else f"{len(files)} files"
        words = "There is no workload to replay. If that is expected, use --allow-empty."
        if any(each.workload for each in report.notices):
            words += " A patch is not replayed, since it has no whole list of `containers`."
        words += "".join(f" {each.message}" for each in report.notices[:1] if not each.workload)
        raise UsageError(f"{where}: {words} {output.passed_over(report)}")


def _write(recorder: Recorder, verdict: Verdict, parsed: Namespace, strictly: bool) -> None:
    report = recorder.report
    try:
        storage.save_all(
            (parsed.json, lambda: storage.as_json(report)),
            (parsed.sarif, lambda: sarif.document(report)),
            (parsed.junit, lambda: formats.junit_xml(report, recorder.replayed, strictly)),
        )
    finally:
        for line in formats.annotations(report, parsed.verbose) if parsed.github else ():
            print(line)
        output.show(terminal.console(), report, verdict, parsed.verbose)


def _replay(parsed: Namespace, rules: Rules, inputs: Inputs, acceptance: Acceptance) -> Recorder:
    config = RunConfig.from_parsed(parsed).pinned()
    with contextlib.closing(Pool(config.subjects(_DEFAULT))) as pool:
        if (subject := pool.subjects.get("mounts")) is None:
            raise UsageError(f"replay has to start containers, and {pool.title()} cannot.")
        pool.try_host(["mounts"])
        recorder = Recorder(subject.title, acceptance, inputs.trace)
        with Replayer(rules, recorder, pool, subject, is_known=not config.who) as session:
            try:
                with ProgressLine() as progress:
                    session.run(inputs, progress)
            finally:
                output.show_errors(terminal.console(stderr=True), recorder.report.errors)
    return recorder


def main(parsed: Namespace) -> int:
    rules = Rules.from_parsed(parsed)
    search, read = Search(parsed.files, rules.values), [*parsed.files, *rules.values, *rules.images]
    storage.check_outputs(parsed.json, parsed.junit, parsed.sarif, read=[*read, rules.baseline])
    storage.check_distinct(read, [rules.baseline])
    acceptance = Acceptance(rules.ignore, rules.baseline, rules.update_baseline)
    with Inputs(search) as inputs:
        recorder = _replay(parsed, rules, inputs, acceptance)
    report = recorder.report
    report.outdated = acceptance.outdated
    if not rules.allow_empty:
        _refuse_empty(report, [*search.files, *(each.name for each in search.renderings)])
    verdict = report.verdict(rules.fail_on_warning)
    _write(recorder, verdict, parsed, rules.fail_on_warning)
    if rules.update_baseline and rules.baseline:
        if report.errors:
            raise UsageError(f"{rules.baseline} was not updated, because of the errors above.")
        acceptance.updated_baseline().save(rules.baseline)
    is_unusable = any(error.kind == "unusable" for error in report.errors)
    return 2 if is_unusable else EXIT_CODES[verdict]
