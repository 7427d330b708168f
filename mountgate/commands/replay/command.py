"""mountgate replay"""

import contextlib
from argparse import ArgumentParser, Namespace

from mountgate import options, storage
from mountgate.commands import arguments
from mountgate.commands.replay import formats, inputs, output
from mountgate.commands.replay.findings import ReplayReport
from mountgate.commands.replay.session import Rules, Session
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

_DEFAULT = "kubernetes-1.34"
_SURROUNDINGS = ("--setup-cmd", "--env", "--kubelet-root", "--timeout")


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "exit status: 0 nothing breaks, 1 something does, 2 wrong usage or input, 3 inconclusive"
    )
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="YAML or JSON, a directory, or - for stdin")
    arguments.add(parser, Rules)
    add("-v", "--verbose", action="store_true", help="also show stand-ins and what is accepted")
    add("--github", action="store_true", help="also print GitHub annotations")
    arguments.add(parser, Outputs, only=["--json", "--junit"])
    add("--sarif", metavar="FILE", type=options.not_empty, help="write it as SARIF")
    whole_nodes = (BuiltinOptions, DriverOptions, KubernetesOptions)
    arguments.add(parser, *whole_nodes, title=f"the node to replay on (default: {_DEFAULT})")
    arguments.add(parser, Surroundings, title="how it is run", only=_SURROUNDINGS)


def _check_files(parsed: Namespace, rules: Rules) -> None:
    if rules.update_baseline and not rules.baseline:
        raise UsageError("--update-baseline needs --baseline FILE.")
    written = [parsed.json, parsed.junit, parsed.sarif]
    storage.check_distinct(parsed.files, [*written, rules.baseline])
    for path in filter(None, [*written, rules.update_baseline and rules.baseline]):
        storage.check_writable(str(path))


def _refuse_empty(report: ReplayReport, files: list[str]) -> None:
    """A workload that is passed over still counts, unless it is only a patch."""
    is_passed_over = any(each.message != PATCH for each in report.notices)
    if not (report.workloads or report.errors or is_passed_over):
        name = inputs.STDIN if files == ["-"] else files[0] if len(files) == 1 else ""
        where = f"{name}:1" if name else f"{len(files)} files"
        words = "There is no workload to replay, which --allow-empty would accept."
        words += " A patch has no whole list of `containers`." * bool(report.notices)
        raise UsageError(f"{where}: {words} {output.passed_over(report)}")


def _exit_status(report: ReplayReport, rules: Rules) -> int:
    if any(error.kind == "unusable" for error in report.errors):
        return 2
    if any(each.severity == "break" or rules.fail_on_warning for each in report.findings):
        return 1
    return 3 if report.errors else 0


def _write(session: Session, parsed: Namespace, rules: Rules) -> None:
    report = session.report
    with contextlib.ExitStack() as afterwards:  # A full disk under one must not cost the others.
        if parsed.json:
            afterwards.callback(storage.save, parsed.json, storage.as_json(report))
        if parsed.sarif:
            afterwards.callback(storage.save, parsed.sarif, formats.sarif(report))
        if parsed.junit:
            text = formats.junit_xml(report, session.replayed, rules.fail_on_warning)
            afterwards.callback(storage.save, parsed.junit, text)
        for line in formats.annotations(report, parsed.verbose) if parsed.github else ():
            print(line)
        output.show(terminal.console(), report, parsed.verbose)
    if rules.update_baseline and report.errors:
        raise UsageError(f"{rules.baseline} is left as it was, since not all could be judged.")
    if rules.update_baseline:
        session.acceptance.save()


def main(parsed: Namespace) -> int:
    rules, files = Rules.from_parsed(parsed), [*inputs.expand(parsed.files)]
    _check_files(parsed, rules)
    config = RunConfig.from_parsed(parsed).pinned()
    with contextlib.closing(Pool(config.subjects(_DEFAULT))) as pool:
        if (subject := pool.subjects.get("mounts")) is None:
            raise UsageError(f"replay needs a whole node, and {pool.title()} runs no containers.")
        pool.try_host(["mounts"])
        with Session(rules, pool, subject, is_known=not config.who) as session:
            try:
                session.read(files)
                session.run()
            finally:
                output.show_errors(terminal.console(stderr=True), session.report.errors)
    if not rules.allow_empty:
        _refuse_empty(session.report, files)
    _write(session, parsed, rules)
    return _exit_status(session.report, rules)
