"""mountgate replay"""

import contextlib
import os
from argparse import Namespace

from rich.progress import track

from mountgate.errors import Crash, SetupError, Timeout, Unsupported, UsageError, Violation
from mountgate.gate import lineup, storage
from mountgate.gate.bench import Bench
from mountgate.gate.reports import terminal
from mountgate.gate.reports.text import printable
from mountgate.harness import Node
from mountgate.harness.machine import Machine
from mountgate.kernel import probes
from mountgate.manifest.inventory import Inventory
from mountgate.replay import inputs, output
from mountgate.replay.findings import Notice, ReplayReport
from mountgate.replay.standins import StandIn
from mountgate.replay.trial import Trial

_CYCLES = 3


def _replay_all(machine: Machine, inventory: Inventory, cycles: int, report: ReplayReport) -> None:
    has_ids = machine.sandbox.call(probes.has_other_ids)
    errors = terminal.console(stderr=True)
    for workload in track(
        inventory.workloads, "", console=errors, transient=True, disable=not errors.is_terminal
    ):
        node = Node(machine)
        stand_in = StandIn(workload, inventory, node.scratch, has_ids)
        for place, text in dict.fromkeys(stand_in.volumes.notices):
            report.notices.append(Notice(place.file, place.line, workload.title, text))
        try:
            report.findings += Trial(node, stand_in).run(cycles) if stand_in.volumes.specs else []
        except (Crash, SetupError, Timeout, Unsupported, Violation) as error:
            failure = SetupError(
                f"{workload.spec.place}: {workload.title} could not be replayed. {error}"
            )
            failure.add_note(machine.output())
            raise failure from None


def main(options: Namespace) -> int:
    files = list(inputs.expand(options.files))
    storage.check_distinct(options.files, [options.json])
    if options.json:
        storage.check_writable(options.json)
    inventory = inputs.read(files)
    with contextlib.closing(Bench(lineup.entrants(options, default="kubernetes-1.34"))) as bench:
        if (subject := bench.subjects.get("mounts")) is None:
            raise UsageError(f"replay needs a whole node, and {bench.title()} runs no containers.")
        report = ReplayReport(
            format=1,
            implementation=printable(subject.title),
            kernel=os.uname().release,
            workloads=len(inventory.workloads),
            findings=[],
            notices=[],
        )
        with bench.live_machine(subject, shared=False) as machine:
            _replay_all(machine, inventory, options.cycles or _CYCLES, report)
    if options.github:
        print(*output.annotations(report), sep="\n")
    output.show(terminal.console(), report)
    if options.json:
        storage.save(options.json, storage.as_json(report))
    return int(any(each.severity == "break" or options.fail_on_warning for each in report.findings))
