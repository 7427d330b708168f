"""mountgate matrix"""

import dataclasses
import os
import sys
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from msgspec.structs import replace

from mountgate import storage
from mountgate.commands import arguments
from mountgate.commands.main import EXIT_STATUS
from mountgate.commands.matrix import bisection, rows, runner
from mountgate.commands.matrix.job import Job, MatrixOptions
from mountgate.commands.matrix.kernel_files import KernelFile
from mountgate.commands.matrix.kernels import kernel
from mountgate.commands.matrix.rows import MatrixRow
from mountgate.commands.matrix.supervisor import GuestLimits
from mountgate.commands.shell.command import find_scenario
from mountgate.errors import UsageError
from mountgate.plugin import launch
from mountgate.plugin.workers import Workers
from mountgate.run.config import RunConfig
from mountgate.run.run import Run
from mountgate.trial import pool
from mountgate.verdict.options import Outputs
from mountgate.verdict.reports import html, junit, terminal
from mountgate.verdict.reports.comparison import Comparison
from mountgate.verdict.results import MatrixReport, RowReport
from mountgate.verdict.ruling import EXIT_CODES, worst

_TIMEOUT = 300.0
"""An emulated guest is some twenty times slower than its host."""


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = f"Here --timeout defaults to {_TIMEOUT:g}. {EXIT_STATUS}"
    parser.add_argument(
        "rows",
        metavar="ROW",
        nargs="*",
        help="a kernel to boot, named in the matrix file (default: all, unless --kernel is given)",
    )
    arguments.add(parser, MatrixOptions)
    arguments.add_keyword(parser)
    arguments.add(parser, Workers, only=["-n"])
    arguments.add_run(parser)
    parser.set_defaults(timeout=_TIMEOUT)


def _chosen(names: list[str], options: MatrixOptions) -> dict[str, MatrixRow]:
    known = rows.load(options.matrix or str(rows.DEFAULT))
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"The matrix has no row {unknown[0]!r}. It has {', '.join(known)}.")
    if options.modules and len(options.kernels) + bool(options.box_kernel) != 1:
        raise UsageError("--modules needs exactly one --kernel or --box-kernel.")
    if options.bisect:
        if len({*names}) != 2 or len(names) != 2 or options.kernels or options.shell:
            raise UsageError("--bisect needs two rows, OLD and NEW, and no --kernel or --shell.")
        names = bisection.between(known, *names)
    chosen = {name: known[name] for name in names or ([] if options.kernels else known)}
    given = MatrixRow(runner="qemu", removal=options.removal, modules=[*options.modules])
    if options.box_url or options.box_kernel:
        name, row = next(iter(chosen.items()), ("", None))
        if len(chosen) != 1 or row is None or row.runner != "vagrant":
            raise UsageError(
                "--box-url and --box-kernel need exactly one row, which Vagrant boots."
            )
        if options.box_url:
            provider = options.provider or "libvirt"
            chosen[name] = replace(row, box_url={provider: options.box_url}, sha256={})
        elif options.box_kernel:
            chosen[name] = replace(given, runner="vagrant", kernel=options.box_kernel)
    for path in options.kernels:
        name = Path(KernelFile.parse(path).location).name
        name += f"-{len(chosen) + 1}" if name in chosen else ""
        chosen[name] = replace(given, kubelet=True, kernel=path)
    if not chosen:
        raise UsageError("The matrix has no rows.")
    return chosen


def _validate(job: Job, chosen: dict[str, MatrixRow]) -> None:
    """Refuse all that can be refused before a guest boots."""
    config, criteria = job.config, job.config.criteria
    if config.outputs.reproducers:
        raise UsageError("--reproducers works with `check` and `explore`, and not in a guest.")
    unfit = [name for name, row in chosen.items() if not row.kubelet]
    if unfit and any(kind.runs_kubelet for kind in config.who):
        raise UsageError(f"The row {unfit[0]} cannot host the real kubelet. Leave it out.")
    if missing := [path for path in job.options.carried if not os.path.exists(path)]:
        raise UsageError(f"--with: {missing[0]} does not exist.")
    is_shared = len(chosen) > 1 and "{row}" not in (criteria.baseline or "{row}")
    if criteria.update_baseline and is_shared:
        raise UsageError("To update baselines for several rows, put {row} in the file's name.")
    for name, row in chosen.items():
        Run(dataclasses.replace(job.config_for(name), outputs=config.outputs))
        kernel.named_files(row)
    if job.options.bisect and not config.keyword:
        raise UsageError("--bisect needs -k, to say whose outcome is to be followed.")
    launch.catalogue(config.keyword, config.own_scenarios)


def _run_all(job: Job, chosen: dict[str, MatrixRow]) -> list[RowReport]:
    limits = GuestLimits(total=job.options.deadline)
    print(f"Running {', '.join(chosen)}…", file=sys.stderr)
    with ThreadPoolExecutor(job.options.jobs or max(2, (os.cpu_count() or 1) // 2)) as threads:
        runs = [threads.submit(runner.run, name, row, job, limits) for name, row in chosen.items()]
        try:
            for run in as_completed(runs):
                print(f"{run.result().row}: {run.result().report.verdict}", file=sys.stderr)
        finally:
            limits.cancelled.set()
            threads.shutdown(cancel_futures=True)
    return [run.result() for run in runs]


def _open_shell(job: Job, chosen: dict[str, MatrixRow], wanted: str) -> int:
    if len(chosen) != 1 or job.config.outputs != Outputs():
        raise UsageError("--shell needs exactly one row, and writes no report.")
    ((name, row),) = chosen.items()
    found = find_scenario(wanted, job.config.own_scenarios)
    print(f"Booting {name}…", file=sys.stderr)
    options = dataclasses.replace(job.options, shell=found)
    runner.open_shell(name, row, job._replace(options=options))
    return 0


def main(parsed: Namespace) -> int:
    config, options = RunConfig.from_parsed(parsed), MatrixOptions.from_parsed(parsed)
    job = Job(config, Workers.from_parsed(parsed), options)
    chosen, outputs = _chosen(parsed.rows, options), config.outputs
    _validate(job, chosen)
    job = job._replace(config=config.pinned())
    pool.by_profile(job.config.subjects())
    if job.options.shell:
        return _open_shell(job, chosen, job.options.shell)
    conclusion = ""
    if options.bisect:
        finished, conclusion = bisection.search(
            [*chosen], lambda names: _run_all(job, {name: chosen[name] for name in names})
        )
    else:
        finished = _run_all(job, chosen)
    verdict = worst(row.report.verdict for row in finished)
    comparison = Comparison([row.title for row in finished], [row.report for row in finished])
    storage.save_all(
        (outputs.json, lambda: storage.as_json(MatrixReport(1, verdict, finished))),
        (outputs.junit, lambda: junit.render(comparison.reports, comparison.names)),
        (outputs.html, lambda: html.render("comparison.html", comparison=comparison)),
    )
    out = terminal.console()
    for row in finished:
        out.rule(terminal.plain(row.title), align="left")
        terminal.show(out, row.report)
    comparison._replace(names=[row.row for row in finished]).show(out, everything=False)
    scope = "the rows that were booted" if conclusion else "the whole matrix"
    terminal.show_verdict(out, verdict, verdict.upper(), f" on {scope}.")
    for line in conclusion.splitlines():
        out.print(terminal.plain(line))
    return EXIT_CODES[verdict]
