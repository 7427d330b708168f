"""mountgate reproduce"""

import contextlib
import os
from argparse import Namespace
from typing import Any

from rich.text import Text

from mountgate.errors import Violation
from mountgate.gate import lineup, storage
from mountgate.gate.bench import Bench
from mountgate.gate.options import DEFAULT_CYCLES
from mountgate.gate.reports import terminal
from mountgate.gate.reproduction import BUGS, Bug, Experiment, Observation
from mountgate.harness import Node, Site


def _observe(
    bench: Bench, sut: str, experiment: Experiment, cycles: int
) -> tuple[Observation, bool]:
    """What happens on one built-in, and whether an old kernel was emulated for it."""
    entrant = lineup.named("--sut", sut)
    try:
        if experiment.on_node:
            with bench.live_machine(entrant.subject) as machine:
                node = Node(machine)
                return experiment.on_node(node, cycles), node.emulated
        assert experiment.on_site is not None
        with bench.dead_machine(entrant.subject, experiment.root) as machine:
            return experiment.on_site(Site(machine)), False
    except Violation as violation:
        return Observation(False, str(violation)), False


def _reproduce(bench: Bench, bug: Bug, cycles: int) -> dict[str, Any]:
    out, cases = terminal.console(), []
    for experiment in bug.experiments:
        model, emulated = _observe(bench, bug.model, experiment, cycles)
        reference, _ = _observe(bench, "reference", experiment, cycles)
        if experiment.title:
            out.print(f"   {experiment.title}{' (emulated)' if emulated else ''}", style="dim")
        for who, seen in ((f"{bug.model} model", model), ("reference", reference)):
            out.print(
                Text.assemble(f"     {who:<19} ", (seen.text, "red" if seen.symptom else "green"))
            )
        cases.append(
            {
                "case": experiment.title,
                "emulated": emulated,
                "as_reported": model.symptom == experiment.expected,
                "model": model._asdict(),
                "reference": reference._asdict(),
            }
        )
    reproduced = all(case["as_reported"] for case in cases)
    summary = {"id": bug.id, "title": bug.title, "report": bug.report, "model": bug.model}
    return summary | {"reproduced": reproduced, "cases": cases}


def main(options: Namespace) -> int:
    if options.json:
        storage.check_writable(options.json)
    out, cycles, bugs = terminal.console(), options.cycles or DEFAULT_CYCLES, []
    with contextlib.closing(Bench([lineup.named("--sut", "reference")])) as bench:
        bench.try_sandbox()
        for number, bug in enumerate(BUGS, 1):
            out.print(Text.assemble((f"{number}. {bug.title}", "bold"), (f"  {bug.report}", "dim")))
            bugs.append(_reproduce(bench, bug, cycles))
            out.print("" if bugs[-1]["reproduced"] else "   NOT REPRODUCED\n", style="bold red")
    shown, kernel = sum(bug["reproduced"] for bug in bugs), os.uname().release
    out.print(
        f"{shown} of {len(bugs)} bugs reproduced on real mounts (Linux {kernel}).", style="bold"
    )
    if options.json:
        report = {"format": 1, "kernel": kernel, "cycles": cycles, "bugs": bugs}
        storage.save(options.json, storage.as_json(report))
    return 0 if shown == len(bugs) else 1
