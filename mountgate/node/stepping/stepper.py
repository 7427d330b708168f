"""The process in a node that answers every held call. Without a plan it lets them all go on."""

import contextlib
import errno
import os
import posixpath
import select
import signal
import socket
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from mountgate.errors import Victim
from mountgate.node.kernel import forks
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.sandbox.channel import Channel
from mountgate.node.secrets.needles import Needles
from mountgate.node.stepping import blame, calls, cues, seccomp
from mountgate.node.stepping.calls import FileChange
from mountgate.node.stepping.disk_watch import DiskWatch
from mountgate.node.stepping.hold import Hold
from mountgate.node.stepping.plan import Plan, Trace
from mountgate.node.stepping.seccomp import Held
from mountgate.node.stepping.witness import Act, Witness

_ADDRESS = "\0mountgate-stepper"
_MOST_REPEATS = 32
"""Further writes in a row to one file are not steps, or a tiny buffer would outlast --timeout."""
_SETTLE_SECONDS = 0.1

_Looking = Callable[[Callable[[], Mapping[str, str]], int], Mapping[str, str]]


def join() -> None:
    """Hand the calls of this process, and of all that it starts, to the node's stepper."""
    with socket.socket(socket.AF_UNIX) as stepper:
        stepper.connect(_ADDRESS)
        socket.send_fds(stepper, [b"\0"], [listener := seccomp.install()])
    os.close(listener)


def filtered(entry: Callable[[], object]) -> None:
    join()
    entry()


def main() -> None:
    """Serve the harness on standard input, and each process that has called `join`."""
    harness, stepper = Channel(0), Stepper()
    door = socket.socket(socket.AF_UNIX)
    door.bind(_ADDRESS)
    door.listen()
    poller = select.poll()
    for source in (harness, door):
        poller.register(source, select.POLLIN)
    finished: list[int] = []
    while True:
        is_holding = stepper.hold and stepper.hold.goes_on()
        while finished and not is_holding:  # A call that is held is answered through its listener.
            os.close(finished.pop())
        pause = cues.SECONDS_BETWEEN_LOOKS * 1000 if stepper.cues.pending else None
        is_watching = stepper.disks.writes or (stepper.witness and stepper.witness.pending)
        ready = poller.poll(1 if is_holding or is_watching else pause)
        stepper.cues.notice_waiting()
        stepper.disks.settle()
        if stepper.witness:
            stepper.witness.settle()
        for descriptor, events in ready:
            if descriptor == harness.fileno():
                if not harness.serve_one(stepper):
                    return
            elif descriptor == door.fileno():
                with door.accept()[0] as newcomer:
                    for listener in socket.recv_fds(newcomer, 1, 1)[1]:
                        poller.register(listener, select.POLLIN)
                        stepper.listeners.add(listener)
            elif not events & select.POLLIN:
                poller.unregister(descriptor)
                stepper.listeners.remove(descriptor)
                finished.append(descriptor)
            elif held := seccomp.receive(descriptor):
                stepper.handle(held)
            if stepper.has_served_others:  # A listener that was ready may now block.
                stepper.has_served_others = False
                break


class Stepper:
    def __init__(self) -> None:
        self._decoder = calls.Decoder()
        self._calls = calls.by_number(os.uname().machine)
        self._walk: _Walk | None = None
        self.disks = DiskWatch()
        self.cues = cues.Cues()
        self.witness: Witness | None = None
        self.listeners: set[int] = set()
        self.has_served_others = False

    @property
    def hold(self) -> Hold | None:
        return self._walk.hold if self._walk else None

    def begin(self, plan: Plan | None) -> None:
        self._walk = plan and _Walk(plan, self._look)

    def end(self) -> Trace | None:
        """Return None while a rival works, since its steps must still be answered."""
        if self.hold and not self.hold.has_result():
            return None
        walk, self._walk = self._walk, None
        assert walk
        return walk.finish()

    def set_cues(self, pending: Sequence[cues.Cue]) -> None:
        self.cues = cues.Cues(pending)

    def next_cue(self) -> bool:
        return self.cues.advance()

    def end_cues(self) -> cues.Moment | None:
        while self.cues.advance():
            pass
        return self.cues.met

    def look_for(self, needles: Needles) -> None:
        self.disks.look_for(needles)

    def secrets_written(self) -> dict[str, set[bytes]]:
        self.disks.settle(everything=True)
        return self.disks.found

    def start_witness(self) -> None:
        self.witness = Witness()

    def culprit(self, victims: Sequence[Victim], printed: Needles) -> Act | None:
        needles = Needles({*printed.values, *self.disks.needles.values})
        return blame.first_culprit(self._acts(), victims, needles)

    def attempts_to_unmount(self, path: str) -> list[Act]:
        return blame.attempts_to_unmount(self._acts(), path)

    def _acts(self) -> list[Act]:
        assert self.witness
        self.witness.settle(everything=True)
        return self.witness.acts

    def _look(self, look: Callable[[], Mapping[str, str]], thread: int) -> Mapping[str, str]:
        """Look while a thread is held. FUSE answers only if its daemon's calls are let go."""
        if not self._decoder.has_seen_fuse:
            return look()
        if thread and calls.serves_fuse(thread):
            return {}
        self.has_served_others = True
        results, theirs = Channel.pair()
        with contextlib.closing(theirs):
            pid = forks.fork(lambda: theirs.send(forks.attempt(look)))
        poller = select.poll()
        for source in (results.fileno(), *self.listeners):
            poller.register(source, select.POLLIN)
        while results.fileno() not in (ready := dict(poller.poll())):
            for listener, events in ready.items():
                if not events & select.POLLIN:
                    poller.unregister(listener)
                elif held := seccomp.receive(listener):
                    self.disks.before(self._calls[held.number], held.thread, held.arguments)
                    held.answer()
        with contextlib.closing(results), contextlib.ExitStack() as afterwards:
            afterwards.callback(forks.reap, pid)
            seen: Mapping[str, str] = results.result()
            return seen

    def handle(self, held: Held) -> None:
        call, change = self._calls[held.number], None
        self._decoder.notice_fuse(call, held.thread, held.arguments)
        self.disks.before(call, held.thread, held.arguments)
        act = self.witness.before(call, held) if self.witness else None
        if self.cues.pending if call.verb in cues.VERBS else self._walk:
            # The kernel will refuse such arguments too.
            with contextlib.suppress(OSError, OverflowError, struct.error):
                change = self._decoder.change_of(call, held.thread, held.arguments)
        if change and change.verb in cues.VERBS:
            program = posixpath.basename(change.paths[0])
            self.cues.before(cues.Moment(program, change.verb), held.thread)
            held.answer()
        elif self._walk and change and change.verb not in calls.NO_STEPS:
            self._walk.handle(held, change, act)
        else:
            held.answer()


class _Walk:
    """The steps of one plan."""

    def __init__(self, plan: Plan, looking: _Looking) -> None:
        self._plan, self._looking = plan, looking
        self._trace = Trace()
        self._elsewhere: dict[str, None] = {}
        self._last_thread = 0
        self._last_act: Act | None = None
        self._own_error: Exception | None = None
        self.hold: Hold | None = None

    def handle(self, held: Held, change: FileChange, act: Act | None) -> None:
        if not any(map(self._directory_of, change.paths)):
            if change.verb in ("create", "rename", "link"):
                self._elsewhere[change.paths[-1]] = None
            held.answer()
            return
        step, steps = " ".join((change.verb, *map(self._name, change.paths))), self._trace.steps
        if change.paths[0].startswith("/dev/sd"):  # It matters whether this is mkfs or fsck.
            step = f"{calls.program_of(held.thread)}: {step}"
        if change.verb == "write" and steps[-_MOST_REPEATS:] == [step] * _MOST_REPEATS:
            held.answer()
            return
        interruption = self._plan.interruption
        if len(steps) >= (interruption.step if interruption else 1):
            self._look(but=held.thread)
        if self._release(held, len(steps) + 1):
            steps.append(step)
            self._last_thread, self._last_act = held.thread, act

    def finish(self) -> Trace:
        self._look()
        if self._own_error:
            raise self._own_error
        self._trace.rival = self.hold and self.hold.result()
        return self._trace

    def _directory_of(self, path: str) -> str | None:
        if any(is_within(path, each) for each in self._plan.ignored):
            return None
        return next((each for each in self._plan.directories if is_within(path, each)), None)

    def _name(self, path: str) -> str:
        directory = self._directory_of(path)
        return path if directory in (None, "/") else posixpath.relpath(path, directory)

    def _release(self, held: Held, number: int) -> bool:
        """Let a call go on, or interrupt it. False if it has gone away, and may come again."""
        interruption = self._plan.interruption
        if interruption is None or interruption.step != number:
            return held.answer()
        if interruption.fault == "hold" and self._plan.rival:
            self.hold, happened = Hold(held, self._plan.rival), True
        elif error := getattr(errno, interruption.fault, 0):
            happened = held.answer(error)
        elif not (happened := self._kill(held.thread)):
            return held.answer()
        self._trace.interruption = interruption if happened else None
        return happened

    def _kill(self, thread: int) -> bool:
        try:
            groups = [*self._plan.victims, os.getpgid(thread)]
        except ProcessLookupError:
            return False
        if self._plan.spared in groups:
            return False
        for group in groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        return True

    def _settle(self, but: int) -> None:
        """Wait for the call that was let go last, which another thread can overtake."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while self._last_thread not in (0, but) and time.monotonic() < deadline:
            if forks.state(self._last_thread) not in "RD":
                return
            time.sleep(0.00005)

    def _look(self, but: int = 0) -> None:
        """Look twice before blaming: on a busy machine, that call may land in the first look."""
        if self._plan.look is None:
            return
        self._settle(but)
        anomalies = self._trace.anomalies
        look = partial(self._looking, partial(self._plan.look, list(self._elsewhere)), but)
        try:
            if new := look().keys() - anomalies.keys():
                for kind, seen in look().items():
                    if kind in new:
                        anomalies[kind] = (len(self._trace.steps), seen)
                        if self._last_act:
                            self._last_act.anomalies.add(kind)
        except Exception as error:  # The subject must still be answered.
            self._own_error = self._own_error or error
