"""What can be seen in a node after its program has failed."""

import contextlib
import itertools
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from mountgate.errors import SetupError, SubjectFailure
from mountgate.node.kernel import mountinfo
from mountgate.node.observe import files, processes
from mountgate.node.sandbox.layout import NO_OP_LOG
from mountgate.run.simplest import signs
from mountgate.trial.machine import Machine
from mountgate.trial.on_trial import NodeOnTrial

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTAINER = "/bin/sleep 86400"
_KEPT = 256 * 1024
_LONG_LINE = 2000
_MANY = 3


@dataclass(frozen=True)
class Observation:
    message: str
    output: str = ""
    no_ops: str = ""
    """The calls of stubs."""
    timed_out: bool = False
    harm: Collection[str] = ()
    status: int | None = 0
    """What the command exited with."""
    running: str = ""
    """The newest of its processes, at a time-out."""
    is_mounted: bool = False
    """Something is still mounted under the kubelet root."""
    has_pods: bool = False
    """The pods' directories are still there."""

    def with_node(self, node: NodeOnTrial) -> Self:
        machine, exits = node.machine, re.findall(r"status (\d+)", "".join(node.refusals[-1:]))
        seen = replace(self, output=_printed(machine), status=int(exits[-1]) if exits else 0)
        with contextlib.suppress(OSError, SetupError, SubjectFailure):  # It has killed its node.
            call, root = machine.sandbox.call, machine.root.real
            return replace(
                seen,
                no_ops=call(files.tail, NO_OP_LOG),
                running=_newest_process(machine) if self.timed_out else "",
                is_mounted=bool(call(mountinfo.read).beneath(root)),
                has_pods=bool(call(os.path.isdir, f"{root}/pods"))
                and bool(call(files.listing, f"{root}/pods")),
            )
        return seen

    @property
    def outcome(self) -> object:
        return self.timed_out, [*self.harm], self.status, self.is_mounted, self.has_pods

    @property
    def state(self) -> object:
        """If this is the same, a change of options has not got the command any further."""
        return self.outcome, signs.missing_programs(self.output)

    @property
    def whole_output(self) -> str:
        """All of it, but for what a loop has repeated."""
        lines = []
        for line, repeats in itertools.groupby(self.output.rstrip().split("\n")):
            times = len(list(repeats))
            if len(line) > _LONG_LINE and line.count(line[-200:]) > _MANY:
                line = f"{line[:200]}… (and so on, for {len(line)} characters)"
            lines += [line] * times if times <= _MANY else [line, f"(that line, {times} times)"]
        return "\n".join(lines)


def _printed(machine: Machine) -> str:
    parts = [machine.printed(), *(read() for read in machine.outputs.values())]
    if any(len(part.encode()) >= _KEPT for part in parts):
        parts.insert(0, f"(Only the last {_KEPT >> 10} KiB were kept.)")
    return _COLOURS.sub("", "\n".join(filter(None, parts))).replace("\r\n", "\n")


def _newest_process(machine: Machine) -> str:
    call = machine.sandbox.call
    ours = (call(processes.command_line, 1), _CONTAINER, "a process", "")
    setup = machine.setup_process and machine.setup_process.pid
    living = sorted(call(processes.living).items(), reverse=True)
    lines = (call(processes.command_line, pid) for pid, task in living if task.session != setup)
    return next((line for line in lines if line not in ours), "")
