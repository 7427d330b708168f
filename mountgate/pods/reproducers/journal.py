"""Note what a scenario does to a node, and what it expects of it.

Only the examination of a real kubelet's failure keeps a journal. In any other, nothing is noted.
"""

import os
import stat
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from mountgate.errors import Violation
from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.planting import interpreter
from mountgate.node.planting import operations as op
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.sandbox.layout import DISKS
from mountgate.pods.reproducers import steps
from mountgate.pods.reproducers.checks import Check
from mountgate.pods.reproducers.steps import Place, Step
from mountgate.trial.driver import protocol
from mountgate.trial.driver.protocol import Reply
from mountgate.trial.machine import Machine

V = TypeVar("V", bound=Violation)

_CHANGES: dict[object, Callable[..., op.Operation]] = {
    os.unlink: op.Remove,
    os.rename: op.Rename,
    os.mkdir: op.MakeDirectory,
    os.chmod: op.SetAttributes,
    os.symlink: lambda target, path: op.MakeLink(path, target),
    os.mknod: lambda path, mode: op.MakeSpecialFile(
        path, "socket" if stat.S_ISSOCK(mode) else "fifo", stat.S_IMODE(mode)
    ),
    syscalls.umount: lambda path, flags=0: op.Unmount(path, bool(flags & syscalls.MNT_DETACH)),
    mounts.bind: op.BindMount,
}
"""What a scenario may call in the node directly, with the operation that does the same."""


class Expectation(NamedTuple):
    check: Check
    steps: int
    """How many had been taken."""
    looks: int
    """How many calls had been made in the node."""
    message: str = ""
    """Of the violation that it has caused. An `assert` in a scenario has none."""
    is_doubt: bool = False
    """The scenario has only asked, as in `if files != these`, and may go on."""


class Journal:
    """A journal that is not kept."""

    is_kept = False

    def note(self, step: Step) -> None:
        pass

    def sent(self, request: protocol.Request, send: Callable[[protocol.Request], Reply]) -> Reply:
        return send(request)

    def missed(self, check: Check, message: str = "", *, is_doubt: bool = False) -> None:
        """Note that the node has not shown what was expected."""

    def broken(self, check: Check, violation: V) -> V:
        """Note what was expected, and return the violation that says so."""
        self.missed(check, str(violation))
        return violation

    def looked(self) -> None:
        """Note a look, after which an `assert` may be about something else."""

    def conclude(self) -> None:
        """Note that the scenario has ended. What follows is only the search for harm."""


class KeptJournal(Journal):
    is_kept = True

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.steps: list[Step] = []
        self.expectations: list[Expectation] = []
        self.looks = 0
        self.before_conclusion: list[Expectation] = []
        """What the scenario had missed when it ended, if it has not looked since the last."""
        self._pods: dict[str, Document] = {}
        self._operations = machine.sandbox.call(interpreter.count)

    @property
    def sandbox(self) -> Sandbox:
        return cast(Sandbox, _Overheard(self))

    def _catch_up(self) -> None:
        new = self.machine.sandbox.call(interpreter.applied)[self._operations :]
        self._operations += len(new)
        self.steps += map(steps.OnNode, new)

    def note(self, step: Step) -> None:
        self._catch_up()
        self.steps.append(step)
        self.looked()

    def missed(self, check: Check, message: str = "", *, is_doubt: bool = False) -> None:
        self._catch_up()
        self.expectations.append(Expectation(check, len(self.steps), self.looks, message, is_doubt))

    def looked(self) -> None:
        self.looks += 1

    def conclude(self) -> None:
        is_fresh = self.expectations and self.expectations[-1].looks == self.looks
        self.before_conclusion = list(self.expectations) if is_fresh else []

    def sent(self, request: protocol.Request, send: Callable[[protocol.Request], Reply]) -> Reply:
        """A step is noted before it is taken, since the kubelet may die of it."""
        match request:
            case protocol.Apply() | protocol.Delete():
                for document in msgspec.to_builtins(request.objects):
                    self._note_object(document, isinstance(request, protocol.Apply))
            case protocol.Sync():
                self.note(steps.Sync())
                reply = send(request)
                running = frozenset(name for name in self._pods if self._all_run(name))
                self.steps[-1] = steps.Sync(running, self._directories())
                return reply
            case protocol.RestartContainer():
                self.note(steps.Restart(place := Place(request.pod, request.container)))
                before, reply = self._mounts(), send(request)
                self.steps[-1] = steps.Restart(place, self._runs(place), self._mounts() - before)
                return reply
        return send(request)

    def _note_object(self, document: Document, is_applied: bool) -> None:
        self.note(steps.Apply(document) if is_applied else steps.Delete(document))
        kind, name = steps.key_of(document)
        if kind == "Pod" and is_applied:
            self._pods[name] = document
        elif kind == "Pod":
            self._pods.pop(name, None)

    def _namespace(self, pod: str) -> str:
        return str(self._pods[pod]["metadata"]["namespace"])

    def _runs(self, place: Place) -> bool:
        request = protocol.FindContainer(self._namespace(place.pod), *place)
        return self.machine.driver.request(request).ok

    def _all_run(self, pod: str) -> bool:
        containers = self._pods[pod]["spec"]["containers"]
        return all(self._runs(Place(pod, each["name"])) for each in containers)

    def _directories(self) -> dict[str, str]:
        found = {}
        for name, pod in self._pods.items():
            for volume in pod["spec"].get("volumes", ()):
                request = protocol.FindVolume(self._namespace(name), name, volume["name"])
                if path := self.machine.driver.request(request).path:
                    uid = path.removeprefix(f"{self.machine.root.path}/pods/").partition("/")[0]
                    found[name] = f"{self.machine.root.real}/pods/{uid}"
                    break
        return found

    def _mounts(self) -> int:
        table = self.machine.sandbox.call(mountinfo.read)
        return len(table.beneath(self.machine.root.real)) + len(table.beneath(DISKS))


class _Overheard:
    """A sandbox whose calls the journal hears of."""

    def __init__(self, journal: KeptJournal) -> None:
        self._journal = journal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._journal.machine.sandbox, name)

    def call(self, function: Callable[..., object], *args: object, **kwargs: object) -> object:
        self._journal.looked()
        result = self._journal.machine.sandbox.call(function, *args, **kwargs)
        if change := next((new for old, new in _CHANGES.items() if old is function), None):
            plain = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in args]
            self._journal.note(steps.OnNode(change(*plain, **kwargs)))
        return result
