"""mountgate selfcheck"""

import os
from argparse import ArgumentParser, Namespace

from mountgate import storage
from mountgate.builtin.flaws import FLAWS
from mountgate.commands import arguments
from mountgate.errors import SetupError
from mountgate.locations import SUITE
from mountgate.plugin import launch
from mountgate.plugin.workers import Workers
from mountgate.run.config import OwnScenarios, RunConfig
from mountgate.run.profiles import TABLES
from mountgate.run.run import Run
from mountgate.text import counted, first_of
from mountgate.verdict import selfcheck
from mountgate.verdict.options import Outputs
from mountgate.verdict.reports import terminal
from mountgate.verdict.reports.progress import ProgressLine
from mountgate.verdict.ruling import EXIT_CODES
from mountgate.verdict.selfcheck import Selfcheck


def add_options(parser: ArgumentParser) -> None:
    arguments.add_keyword(parser)
    arguments.add(parser, Workers, OwnScenarios, Outputs, only=["-n", "--scenarios", "--json"])
    parser.set_defaults(selfcheck=True)


def _as_json(check: Selfcheck) -> str:
    pairs = [
        {"id": pair.id, "flaw": pair.flaw, "caught": selfcheck.is_catch(pair)}
        | {"outcome": pair.outcome, "cause": pair.cause, "message": pair.message}
        | {"harm": pair.harm, "culprit": pair.culprit}
        for pair in check.pairs
    ]
    report = {"format": 1, "verdict": check.verdict, "kernel": os.uname().release}
    found = {"unnamed_flaws": check.unnamed_flaws, "unproven_hazards": check.unproven_hazards}
    return storage.as_json({**report, **found, "pairs": pairs})


def _show(check: Selfcheck, unproven: list[str]) -> None:
    out, pairs = terminal.console(), check.pairs
    for pair in check.missed:
        title, message = f"{pair.flaw} in {pair.id}", terminal.excerpt(pair.message)
        ending = [pair.cause or pair.outcome]
        terminal.show_block(out, "MISSED", title, is_grave=True, remarks=ending, message=message)
    for flaw in check.unnamed_flaws:
        terminal.show_block(
            out, "MISSED", f"{flaw}: no scenario has it in `catches`", is_grave=True
        )
    for hazard, doubt in check.unproven_hazards.items():
        terminal.show_block(out, "UNPROVEN", f"hazard {hazard}: {doubt}", is_grave=True)
    for pair in check.misblamed:
        title = f"for {pair.flaw} in {pair.id}, by scenarios/culprits.tsv"
        message = [*terminal.excerpt(pair.message), *pair.culprit]
        terminal.show_block(out, "WRONG CULPRIT", title, is_grave=True, message=message)
    if unproven:
        title = f"Nothing shows that {first_of(unproven)} can fail: `catches` names no flaw."
        terminal.show_block(out, "WARNING", title, is_grave=False)
    scenarios = counted(len({pair.id for pair in pairs}), "scenario")
    flaws = counted(len({pair.flaw for pair in pairs}), "flaw")
    caught = f"{len(pairs) - len(check.missed)} of {counted(len(pairs), 'run')}"
    rest = f" ({scenarios}, {flaws})."
    if check.proven_hazards:
        rest += f" {counted(len(check.proven_hazards), 'hazard')} proved to have an effect."
    terminal.show_verdict(out, check.verdict, f"The deliberate flaw was caught in {caught}", rest)


def main(parsed: Namespace) -> int:
    with ProgressLine() as progress:
        run = Run(RunConfig.from_parsed(parsed), progress)
        launch.execute(run, Workers.from_parsed(parsed))
    if run.cut_short or not (pairs := run.results):
        nothing = "No scenario that names a flaw was selected."
        raise SetupError(run.cut_short.reason if run.cut_short else nothing)
    culprits = selfcheck.true_culprits((SUITE / "scenarios" / "culprits.tsv").read_text())
    if run.config.own_scenarios.directories:  # There a flaw may do other harm than in ours.
        culprits = {}
    check = selfcheck.judge(pairs, TABLES, () if parsed.keyword else FLAWS, culprits)
    try:
        storage.save_all((parsed.json, lambda: _as_json(check)))
    finally:
        _show(check, [] if parsed.keyword else sorted({*run.catalogue} - {p.id for p in pairs}))
    return EXIT_CODES[check.verdict]
