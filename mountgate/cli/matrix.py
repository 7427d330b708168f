"""mountgate matrix"""

import os
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor, as_completed
from copy import copy
from pathlib import Path

from msgspec.structs import replace

from mountgate.errors import UsageError
from mountgate.gate import lineup, runner, storage
from mountgate.gate.baseline import Baseline
from mountgate.gate.judge import check_outputs
from mountgate.gate.reports import html, junit, terminal
from mountgate.gate.reports.comparison import Comparison
from mountgate.gate.results import EXIT_CODES, MatrixReport, RowReport, Verdict
from mountgate.matrix import kernels, rows
from mountgate.matrix import runner as row_runner
from mountgate.matrix.rows import Row
from mountgate.matrix.supervisor import Limits


def _chosen(options: Namespace) -> dict[str, Row]:
    known = rows.load(options.matrix or str(rows.DEFAULT))
    if unknown := [name for name in options.rows if name not in known]:
        raise UsageError(f"The matrix has no row {unknown[0]!r}. It has {', '.join(known)}.")
    chosen = {name: known[name] for name in options.rows or ([] if options.kernels else known)}
    if options.box_url or options.box_kernel:
        name, row = next(iter(chosen.items()), ("", None))
        if len(chosen) != 1 or row is None or row.runner != "vagrant":
            raise UsageError("--box-url and --box-kernel need exactly one row, and a Vagrant one.")
        if options.box_url:
            providers = [options.provider or "libvirt"]
            chosen[name] = replace(
                row, box_url=dict.fromkeys(providers, options.box_url), sha256={}
            )
        else:
            chosen[name] = Row(
                "vagrant", options.removal, kernel=os.path.abspath(options.box_kernel)
            )
    for path in options.kernels:
        name = Path(path).name + (f"-{len(chosen) + 1}" if Path(path).name in chosen else "")
        chosen[name] = Row("qemu", options.removal, kubelet=True, kernel=path)
    if not chosen:
        raise UsageError("The matrix has no rows.")
    return chosen


def _check_options(options: Namespace, chosen: dict[str, Row]) -> None:
    """All that can be refused before a guest boots."""
    unfit = [name for name, row in chosen.items() if not row.kubelet]
    if unfit and (options.kubelet or options.kubernetes):
        raise UsageError(f"The row {unfit[0]} cannot host the real kubelet. Leave it out.")
    if missing := [path for path in options.carried if not os.path.exists(path)]:
        raise UsageError(f"--with: there is no {missing[0]}.")
    if options.update_baseline and len(chosen) > 1 and "{row}" not in (options.baseline or "{row}"):
        raise UsageError("To update baselines for several rows, put {row} in the file's name.")
    for name, row in chosen.items():
        for_row = copy(options)
        for_row.baseline = row_runner.baseline_of(options, name)
        check_outputs(for_row)
        Baseline.load(for_row.baseline, may_be_new=options.update_baseline)
        if row.kernel:
            kernels.given(row.kernel)
    entrants = lineup.entrants(options)
    lineup.by_profile(entrants)
    runner.catalogue(options.keyword)


def _run_all(options: Namespace, chosen: dict[str, Row]) -> list[RowReport]:
    limits = Limits(total=options.deadline)
    print(f"Running {', '.join(chosen)}…", file=sys.stderr)
    with ThreadPoolExecutor(options.jobs or max(2, (os.cpu_count() or 1) // 2)) as pool:
        runs = [
            pool.submit(row_runner.run, name, row, options, limits) for name, row in chosen.items()
        ]
        try:
            for run in as_completed(runs):
                print(f"{run.result().row}: {run.result().report.verdict}", file=sys.stderr)
        finally:
            limits.cancelled.set()
            pool.shutdown(cancel_futures=True)
    return [run.result() for run in runs]


def main(options: Namespace) -> int:
    chosen = _chosen(options)
    _check_options(options, chosen)
    finished = _run_all(options, chosen)
    worst_first: tuple[Verdict, ...] = ("rejected", "inconclusive", "accepted")
    verdict = min((row.report.verdict for row in finished), key=worst_first.index)
    comparison = Comparison([row.title for row in finished], [row.report for row in finished])

    out = terminal.console()
    for row in finished:
        out.rule(terminal.plain(row.title), align="left")
        terminal.show(out, row.report)
    comparison.show(out, everything=False)
    out.print(f"{verdict.upper()} on the whole matrix.", style=f"bold {terminal.COLOURS[verdict]}")
    if options.json:
        storage.save(options.json, storage.as_json(MatrixReport(1, verdict, finished)))
    if options.junit:
        storage.save(options.junit, junit.render(comparison.reports, comparison.names))
    if options.html:
        storage.save(options.html, html.render_comparison(comparison))
    return EXIT_CODES[verdict]
