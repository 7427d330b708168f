"""mountgate replay"""

import contextlib
import os
from argparse import ArgumentParser, Namespace

from rich.progress import track

from mountgate import storage, subjects
from mountgate.cli import arguments
from mountgate.engine.config import Outputs, RunConfig
from mountgate.engine.machine import Machine
from mountgate.engine.pool import Pool
from mountgate.errors import Crash, SetupError, Timeout, Unsupported, UsageError, Violation
from mountgate.harness import Node
from mountgate.kernel import probes
from mountgate.manifest.inventory import Inventory
from mountgate.options import count
from mountgate.replay import inputs, output
from mountgate.replay.findings import Notice, ReplayReport
from mountgate.replay.standins import StandIn
from mountgate.replay.workload import WorkloadReplay
from mountgate.reports import terminal
from mountgate.subjects.surroundings import Surroundings
from mountgate.text import printable

_CYCLES = 3
_DEFAULT = "kubernetes-1.34"
_SURROUNDINGS = ("--setup-cmd", "--env", "--kubelet-root", "--timeout")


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
            report.findings += (
                WorkloadReplay(node, stand_in).run(cycles) if stand_in.volumes.specs else []
            )
        except (Crash, SetupError, Timeout, Unsupported, Violation) as error:
            failure = SetupError(
                f"{workload.spec.place}: {workload.title} could not be replayed. {error}"
            )
            failure.add_note(machine.output())
            raise failure from None


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "exit status: 0 nothing breaks, 1 something does, 2 wrong usage or input, 3 inconclusive"
    )
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="YAML or JSON, a directory, or - for stdin")
    add("--fail-on-warning", action="store_true", help="exit 1 for warnings too")
    add("--github", action="store_true", help="also print GitHub annotations")
    add("--cycles", metavar="N", type=count, help=f"syncs before the update (default: {_CYCLES})")
    arguments.add(parser, Outputs, only=["--json"])
    whole_nodes = [kind for kind in subjects.kinds() if "mounts" in kind.profiles]
    arguments.add(parser, *whole_nodes, title=f"the node to replay on (default: {_DEFAULT})")
    arguments.add(parser, Surroundings, title="how it is run", only=_SURROUNDINGS)


def main(parsed: Namespace) -> int:
    files = list(inputs.expand(parsed.files))
    storage.check_distinct(parsed.files, [parsed.json])
    if parsed.json:
        storage.check_writable(parsed.json)
    inventory = inputs.read(files)
    named = RunConfig.from_parsed(parsed).pinned().subjects(_DEFAULT)
    with contextlib.closing(Pool(named)) as pool:
        if (subject := pool.subjects.get("mounts")) is None:
            raise UsageError(f"replay needs a whole node, and {pool.title()} runs no containers.")
        report = ReplayReport(
            format=1,
            implementation=printable(subject.title),
            kernel=os.uname().release,
            workloads=len(inventory.workloads),
            findings=[],
            notices=[],
        )
        with pool.live_machine(subject, shared=False) as machine:
            _replay_all(machine, inventory, parsed.cycles or _CYCLES, report)
    if parsed.github:
        print(*output.annotations(report), sep="\n")
    output.show(terminal.console(), report)
    if parsed.json:
        storage.save(parsed.json, storage.as_json(report))
    return int(any(each.severity == "break" or parsed.fail_on_warning for each in report.findings))
