"""Put a teardown's script together, from some of its node's operations and one look."""

import itertools
import os
import posixpath
from collections.abc import Iterator, Sequence

from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.observe import files
from mountgate.node.planting import fuse
from mountgate.node.planting import operations as op
from mountgate.node.sandbox.layout import NO_OP_LOG
from mountgate.teardown.planting.contents import TOKEN
from mountgate.teardown.reproducer import journal
from mountgate.teardown.reproducer.journal import TeardownRun
from mountgate.teardown.reproducer.looks import OUTPUT, WITNESS, Look
from mountgate.teardown.reproducer.selection import path_of
from mountgate.teardown.territory import Territory
from mountgate.trial.machine import Machine
from mountgate.trial.reproducers import own_node, script
from mountgate.trial.reproducers.planting import HOME, Printer, relocated
from mountgate.trial.reproducers.script import NoReproducer, Script
from mountgate.trial.reproducers.shell import quoted

_FREE = ("/mnt", "/run", "/tmp", "/dev")
"""The printer keeps a node's /dev in /mnt."""
_CANARY = "mountgate-canary"


def _cover_of(path: str) -> str:
    """Return the directory above a path that most machines have."""
    _, top, *rest = path.split("/")
    return f"/{top}/{rest[0]}" if top in ("usr", "var") and rest else f"/{top}"


class Composer:
    def __init__(
        self, machine: Machine, territory: Territory, laid_out: int, runs: Sequence[TeardownRun]
    ) -> None:
        """`laid_out` is how many operations have made the kubelet root."""
        self.subject, self.root = machine.subject, machine.root
        self.territory, self.laid_out, self.runs = territory, laid_out, runs
        self.planting = machine.sandbox.call(journal.planting)
        self._command = own_node.teardown_line(machine.subject)
        calls = machine.sandbox.call(files.tail, NO_OP_LOG).splitlines()
        self.stubs_systemctl = any(line.startswith("systemctl ") for line in calls)
        """The machine of a script's reader has no kubelet unit to stop."""
        self.has_blocked = bool(machine.sandbox.call(files.tail, fuse.BLOCKED))
        self._own_canary = posixpath.join(os.getcwd(), _CANARY)

    def script(self, indices: Sequence[int], look: Look) -> Script:
        printer = Printer(
            self.planting.bound_files,
            {TOKEN + b"\n": 'echo "$secret"'} if look.reads_secret else {},
        )
        printer.name(self.root.path, "KUBELET_ROOT")
        printer.name(self._own_canary, "own")
        indices = [index for index in indices if index < self.runs[look.run].position]
        body = [*self._start(indices, look), *self._steps(indices, look, printer)]
        needs = ", ".join(["root", *sorted(printer.programs), "util-linux and coreutils"])
        return Script(self._command, body, needs, printer.cleanup, script.MOST_LINES)

    def _start(self, indices: Sequence[int], look: Look) -> Iterator[str]:
        yield own_node.OWN_MOUNTS
        yield f"export KUBELET_ROOT={quoted(relocated(self.root.path))}; umask 022"
        yield (
            'case $(cat /proc/mounts) in *" $(readlink -f "$KUBELET_ROOT")/pods/"*) '
            "echo 'This machine has pods.'; exit ;; esac"
        )
        made = (
            f"; mkdir -p {HOME}; secret=token-$$-of-a-service-account" if look.reads_secret else ""
        )
        yield f'rm -rf "$KUBELET_ROOT" {HOME}; mount --make-rshared /{made}'
        yield from script.exports(self.subject.surroundings)
        paths = [path for index in indices for path in self._made_by(index)]
        is_in_cwd = any(is_within(path, self._own_canary) for path in paths)
        others = [relocated(path) for path in paths if not is_within(path, self._own_canary)]
        covered = [*map(quoted, self._covered(others))]
        if is_in_cwd and os.getcwd() == "/":
            raise NoReproducer("It would have to make a directory in /. Run it from another.")
        yield from own_node.covers([*covered, '"$PWD"'] if is_in_cwd else covered)
        if is_in_cwd:
            yield 'cd "$PWD"; own=$PWD/unrelated'

    def _made_by(self, index: int) -> Iterator[str]:
        operation = self.planting.operations[index]
        if (
            isinstance(operation, op.BindMount)
            and path_of(operation) not in self.planting.bound_files
        ):
            yield operation.source
        if isinstance(operation, op.MakeDirectory) and is_within(self.root.path, operation.path):
            return
        yield from filter(None, [path_of(operation)])

    def _covered(self, paths: Sequence[str]) -> list[str]:
        free = (*_FREE, self.root.path)
        outside = [path for path in paths if not any(is_within(path, each) for each in free)]
        for path in outside:
            top = f"/{path.split('/')[1]}"
            if not (os.path.isdir(top) or is_within(self.root.path, top)):
                raise NoReproducer(f"It would have to make {top}, and that is not in /mnt.")
        return sorted({*map(_cover_of, outside)} - {"/usr", "/var"})  # These only get a mount.

    def _steps(self, indices: Sequence[int], look: Look, printer: Printer) -> Iterator[str]:
        """Print the operations, and between them what happened at each position."""
        operations, surroundings = self.planting.operations, self.subject.surroundings
        is_linked = self.root.links == (posixpath.dirname(self.root.path),)
        first = (i for i, each in enumerate(operations) if path_of(each) == self.root.path)
        events = [(next(first) if is_linked else 0, "setup")]
        events += [(look.position or 0, "witness")] if look.witness else []
        events += [(each.position, "run") for each in self.runs[: look.run + 1]]
        done, number = 0, itertools.count()
        for position, event in sorted(events, key=lambda event: event[0]):
            yield from printer.lines([operations[i] for i in indices if done <= i < position])
            done = position
            if event == "setup":
                yield from script.setup(surroundings)
                yield from own_node.stubs(surroundings.stub, has_systemctl=self.stubs_systemctl)
            elif event == "witness":
                make = "touch" if look.witness in self.planting.bound_files else "mkdir"
                yield (
                    f"mkdir -p {HOME}; {make} {WITNESS}; mount --bind {printer.word(look.witness)} "
                    f"{WITNESS}; mount --make-private {WITNESS}  # To see the files later."
                )
            else:
                yield from self._run(next(number), look, printer)

    def _run(self, number: int, look: Look, printer: Printer) -> Iterator[str]:
        if number:
            yield from script.setup(self.subject.surroundings)
        is_last = number == look.run
        yield from look.before(printer) if is_last else ()
        output = f" >{OUTPUT} 2>&1" if look.reads_secret else ""
        yield f"{own_node.START} </dev/null{output} || status=$?"
        if is_last and self.runs[number].has_started:
            yield own_node.NOT_STARTED
        printer.forget_directories()
        yield from look.after(printer) if is_last else ()
