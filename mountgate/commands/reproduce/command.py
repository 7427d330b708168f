"""mountgate reproduce"""

import contextlib
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from rich.text import Text

from mountgate import storage
from mountgate.commands import arguments
from mountgate.commands.reproduce.bugs import BUGS, Bug, Experiment, Observation
from mountgate.errors import Violation
from mountgate.harness import DeadNode, Node
from mountgate.node.planting.roots import RootPlan
from mountgate.run.config import builtin
from mountgate.trial.pool import Pool
from mountgate.trial.subject import DEFAULT_CYCLES
from mountgate.trial.surroundings import Surroundings
from mountgate.verdict.options import Outputs
from mountgate.verdict.reports import terminal
from mountgate.verdict.results import Verdict
from mountgate.verdict.ruling import EXIT_CODES


def _observe(pool: Pool, sut: str, experiment: Experiment, cycles: int) -> tuple[Observation, bool]:
    """Return what happens on one built-in, and whether an old kernel was emulated for it."""
    subject = builtin(sut)
    try:
        if experiment.on_node:
            with pool.live_machine(subject) as machine:
                node = Node(machine)
                return experiment.on_node(node, cycles), node.emulated
        assert experiment.on_dead_node is not None
        with pool.dead_machine(subject, RootPlan(experiment.root)) as machine:
            return experiment.on_dead_node(DeadNode(machine)), False
    except Violation as violation:
        return Observation(False, str(violation)), False


def _reproduce(pool: Pool, bug: Bug, cycles: int) -> dict[str, Any]:
    out, cases = terminal.console(), []
    for experiment in bug.experiments:
        model, emulated = _observe(pool, bug.model, experiment, cycles)
        reference, _ = _observe(pool, "reference", experiment, cycles)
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


def add_options(parser: ArgumentParser) -> None:
    arguments.add(parser, Outputs, Surroundings, only=["--json", "--cycles"])


def main(parsed: Namespace) -> int:
    storage.check_outputs(parsed.json)
    out, cycles, bugs = terminal.console(), parsed.cycles or DEFAULT_CYCLES, []
    with contextlib.closing(Pool([builtin("reference")])) as pool:
        pool.try_sandbox()
        for number, bug in enumerate(BUGS, 1):
            out.print(Text.assemble((f"{number}. {bug.title}", "bold"), (f"  {bug.report}", "dim")))
            bugs.append(_reproduce(pool, bug, cycles))
            out.print("" if bugs[-1]["reproduced"] else "   NOT REPRODUCED\n", style="bold red")
    shown, kernel = sum(bug["reproduced"] for bug in bugs), os.uname().release
    verdict: Verdict = "accepted" if shown == len(bugs) else "rejected"
    report = {"format": 1, "kernel": kernel, "cycles": cycles, "bugs": bugs}
    try:
        storage.save_all((parsed.json, lambda: storage.as_json(report)))
    finally:
        lead = f"{shown} of {len(bugs)} bugs reproduced"
        terminal.show_verdict(out, verdict, lead, f" on real mounts (Linux {kernel}).")
    return EXIT_CODES[verdict]
