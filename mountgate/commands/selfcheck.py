"""mountgate selfcheck"""

import os
from argparse import ArgumentParser, Namespace

from mountgate import storage
from mountgate.builtin.flaws import FLAWS
from mountgate.commands import arguments
from mountgate.errors import SetupError
from mountgate.plugin import launch
from mountgate.plugin.workers import Workers
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.run.profiles import TABLES
from mountgate.run.progress import live_progress
from mountgate.run.run import Run
from mountgate.text import counted, first_of
from mountgate.verdict import selfcheck
from mountgate.verdict.options import Outputs
from mountgate.verdict.reports import terminal
from mountgate.verdict.ruling import EXIT_CODES


def add_options(parser: ArgumentParser) -> None:
    arguments.add_keyword(parser)
    arguments.add(parser, Workers, OwnScenarios, Outputs, only=["-n", "--scenarios", "--json"])
    parser.set_defaults(selfcheck=True)


def main(parsed: Namespace) -> int:
    run = Run(RunConfig.from_parsed(parsed))
    with live_progress(run, with_tally=False):
        launch.execute(run, Workers.from_parsed(parsed))
    if run.cut_short or not (pairs := run.results):
        nothing = "No scenario that names a flaw was selected."
        raise SetupError(run.cut_short.reason if run.cut_short else nothing)
    tried = {pair.flaw for pair in pairs}
    check = selfcheck.judge(pairs, TABLES, () if parsed.keyword else FLAWS)
    pairs, missed, unnamed, verdict = check.pairs, check.missed, check.unnamed_flaws, check.verdict

    out = terminal.console()
    for pair in missed:
        out.print(f"MISSED {pair.flaw} in {pair.id}: {pair.cause or pair.outcome} {pair.message}")
    for flaw in unnamed:
        out.print(f"MISSED {flaw}: no scenario names it")
    for hazard, doubt in check.unproven_hazards.items():
        out.print(f"UNPROVEN hazard {hazard}: {doubt}")
    if not parsed.keyword and (
        unproven := sorted({*run.catalogue} - {pair.id for pair in run.results})
    ):
        out.print(f"Not shown able to fail, for lack of `catches`: {first_of(unproven)}.")
    out.print(
        f"{len(pairs) - len(missed)} of {len(pairs)} pairs caught: "
        f"{len({pair.id for pair in pairs})} scenarios, {len(tried)} flaws, "
        f"{counted(len(check.proven_hazards), 'hazard')} proven.",
        style=terminal.COLOURS[verdict],
    )
    if parsed.json:
        rows = [
            {
                "id": p.id,
                "flaw": p.flaw,
                "caught": selfcheck.is_catch(p),
                "outcome": p.outcome,
                "cause": p.cause,
                "message": p.message,
            }
            for p in pairs
        ]
        report = {"format": 1, "verdict": verdict, "kernel": os.uname().release}
        found = {"unnamed_flaws": unnamed, "unproven_hazards": check.unproven_hazards}
        storage.save(parsed.json, storage.as_json({**report, **found, "pairs": rows}))
    return EXIT_CODES[verdict]
