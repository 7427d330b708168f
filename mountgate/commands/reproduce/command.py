"""mountgate reproduce"""

import contextlib
import os
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from typing import Any

from rich.text import Text

from mountgate import storage
from mountgate.commands import arguments
from mountgate.commands.matrix.rows import MatrixRow
from mountgate.commands.reproduce import cases, real
from mountgate.commands.reproduce.bugs import BUGS, Bug
from mountgate.commands.reproduce.cases import Case
from mountgate.commands.reproduce.real import OLD_ROW
from mountgate.errors import UsageError
from mountgate.options import Options, option, repeatable, switch
from mountgate.run.config import builtin
from mountgate.text import printable
from mountgate.trial.pool import Pool
from mountgate.trial.subject import DEFAULT_CYCLES
from mountgate.trial.surroundings import Surroundings
from mountgate.verdict.options import Outputs
from mountgate.verdict.reports import terminal
from mountgate.verdict.results import Verdict
from mountgate.verdict.ruling import EXIT_CODES


@dataclass(frozen=True)
class ReproduceOptions(Options):
    real: bool = switch(
        "download and use a real kubelet, kubeadm and old kernel, where one can be had"
    )
    kernel: str | None = option(
        "KERNEL", f"with --real, a kernel before 3.18, as for `matrix` (default: {OLD_ROW}'s)"
    )
    modules: tuple[str, ...] = repeatable("PACKAGE", "a package or a directory with its modules")


def _show(case: Case, with_parts: bool) -> None:
    out = terminal.console()
    if title := case.experiment.title:
        out.print(f"   {title}{' (emulated)' if case.is_pinned else ''}", style="dim")
    for who, seen in ((case.who, case.seen), ("reference", case.reference)):
        out.print(
            Text.assemble(f"     {who:<19} ", (seen.text, "red" if seen.symptom else "green"))
        )
    if with_parts:
        parts = {"Real": case.real, "A model": case.models, "Emulated": case.emulated}
        said = (f"{kind}: {', '.join(names) or 'nothing'}." for kind, names in parts.items())
        for line in (" ".join(said), *case.limits):
            out.print(Text(f"     {printable(line)}", "dim"))


def _reproduce(pool: Pool, bug: Bug, cycles: int, old_kernel: MatrixRow | None) -> dict[str, Any]:
    """With an `old_kernel` to try, each case is made as real as it can be."""
    found = []
    for experiment in bug.experiments:
        case = cases.on_model(pool, bug, experiment, cycles)
        found.append(cases.made_real(case, bug, old_kernel, cycles) if old_kernel else case)
        _show(found[-1], with_parts=bool(old_kernel))
    summary = {"id": bug.id, "title": bug.title, "report": bug.report, "model": bug.model}
    reproduced = all(case.is_as_reported for case in found)
    return summary | {"reproduced": reproduced, "cases": [case.as_json() for case in found]}


def add_options(parser: ArgumentParser) -> None:
    arguments.add(parser, Outputs, Surroundings, only=["--json", "--cycles"])
    arguments.add(parser, ReproduceOptions)


def main(parsed: Namespace) -> int:
    storage.check_outputs(parsed.json)
    options = ReproduceOptions.from_parsed(parsed)
    if (options.kernel and not options.real) or (options.modules and not options.kernel):
        raise UsageError("--kernel needs --real, and --modules needs --kernel.")
    old_kernel = real.old_kernel(options.kernel, options.modules) if options.real else None
    out, cycles, bugs = terminal.console(), parsed.cycles or DEFAULT_CYCLES, []
    with contextlib.closing(Pool([builtin("reference")])) as pool:
        pool.try_sandbox()
        for number, bug in enumerate(BUGS, 1):
            out.print(Text.assemble((f"{number}. {bug.title}", "bold"), (f"  {bug.report}", "dim")))
            bugs.append(_reproduce(pool, bug, cycles, old_kernel))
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
