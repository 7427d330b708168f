"""mountgate selfcheck"""

import os
from argparse import Namespace

from mountgate.builtin.flaws import FLAWS
from mountgate.errors import SetupError
from mountgate.gate import runner, storage
from mountgate.gate.reports import terminal
from mountgate.gate.reports.progress import LiveProgress
from mountgate.gate.results import EXIT_CODES, Result, Verdict


def is_catch(result: Result) -> bool:
    """A crash, a time-out or a failed set-up would happen to a scenario that asserts nothing."""
    return result.outcome == "failed" and result.cause == "assertion"


def main(options: Namespace) -> int:
    if options.json:
        storage.check_writable(options.json)
    arguments = ["--selfcheck", *runner.selection(options.keyword, options.workers)]
    ledger = runner.run(arguments, [LiveProgress(with_tally=False)]).ledger
    pairs = ledger.in_catalogue_order()
    if ledger.cut_short or not pairs:
        raise SetupError(ledger.cut_short[1] if ledger.cut_short else "No scenario was selected.")
    missed = [pair for pair in pairs if not is_catch(pair)]
    tried = {pair.flaw for pair in pairs}
    unnamed = [] if options.keyword else [flaw for flaw in FLAWS if flaw not in tried]
    verdict: Verdict = "inconclusive" if missed else "accepted"
    if unnamed or any(pair.outcome not in ("skipped", "error") for pair in missed):
        verdict = "rejected"

    out = terminal.console()
    for pair in missed:
        out.print(f"MISSED {pair.flaw} in {pair.id}: {pair.cause or pair.outcome} {pair.message}")
    for flaw in unnamed:
        out.print(f"MISSED {flaw}: no scenario names it")
    out.print(
        f"{len(pairs) - len(missed)} of {len(pairs)} pairs caught: "
        f"{len({pair.id for pair in pairs})} scenarios, {len(tried)} flaws.",
        style=terminal.COLOURS[verdict],
    )
    if options.json:
        rows = [
            {
                "id": p.id,
                "flaw": p.flaw,
                "caught": is_catch(p),
                "outcome": p.outcome,
                "cause": p.cause,
                "message": p.message,
            }
            for p in pairs
        ]
        report = {"format": 1, "verdict": verdict, "kernel": os.uname().release}
        storage.save(
            options.json, storage.as_json(report | {"unnamed_flaws": unnamed, "pairs": rows})
        )
    return EXIT_CODES[verdict]
