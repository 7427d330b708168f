"""The harness's handles on the server and on each sandbox."""

import contextlib
import math
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import ParamSpec, Self, TypeVar

from mountgate.errors import Crash, SetupError, Timeout
from mountgate.node.sandbox import cgroups, image, init, privileges
from mountgate.node.sandbox.channel import Channel
from mountgate.node.sandbox.deadline import Deadline
from mountgate.node.sandbox.fuse_connections import Hung
from mountgate.node.sandbox.layout import Blueprint
from mountgate.node.sandbox.process import Process
from mountgate.node.sandbox.server import Server
from mountgate.node.supervision.child import describe_exit

P = ParamSpec("P")
T = TypeVar("T")

_SERVER = (
    "import sys; sys.stderr = sys.stdout; from mountgate.node.sandbox.server import main; main()"
)
_OWN_WORK_SECONDS = 300
"""A last resort for the harness's own calls. For a mount, as for a subject, it is `--timeout`."""
_SECONDS_TO_END = 5


class Sandbox:
    """One node's namespaces. Closing it, or dying, ends all that is inside."""

    def __init__(self, calls: Channel, server: Channel, pid: int) -> None:
        self._calls = calls
        self._server = server
        self._pid: int | None = pid
        self._longest = _OWN_WORK_SECONDS
        self._processes: list[Process] = []
        self.seconds: Callable[[], float] = lambda: math.inf
        """Returns how long one of our looks may wait for a mount."""
        self.has_hung = False
        """A mount has been aborted for that."""

    def await_start(self) -> None:
        """Return once its first process has built it, or raise what went wrong."""
        self._calls.limit(self._longest)
        self._calls.result()

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call an importable function inside the node, where paths and PIDs are the node's."""
        return self._call(partial(function, *args, **kwargs))

    def call_with(self, descriptor: int, function: Callable[[int], T]) -> T:
        """Do as `call` does, and pass the function a copy of an open file."""
        return self._call(function, [descriptor])

    def _call(self, work: Callable[..., T], descriptors: Sequence[int] = ()) -> T:
        try:
            with self.deadline(self._longest) as deadline:
                return self._calls.call(work, descriptors, deadline.allows_waiting)
        except (EOFError, ConnectionError):
            if self._server.has_hung_up():
                raise SetupError(
                    "The mountgate process that runs the nodes was killed, and this node with it."
                ) from None
            raise Crash("The node went down, because something in it ended its PID 1.") from None
        except TimeoutError:
            raise Timeout("The node stopped answering.") from None

    def deadline(self, longest: float) -> Deadline:
        """Return what a wait for any of our own processes in the node must run in."""
        return Deadline(self.seconds(), longest, partial(self.hung_mounts, abort=True))

    def hung_mounts(self, *, abort: bool = False) -> Hung:
        """Return the node's FUSE mounts that somebody is waiting for."""
        with contextlib.suppress(OSError, EOFError):  # A server takes its nodes with it.
            if self._pid:
                hung = self._server.call(partial(Server.hung_mounts, pid=self._pid, abort=abort))
                self.has_hung |= abort and bool(hung.paths)
                return hung
        return Hung([], True)

    def attach(self, entry: Callable[[], object], stdio: Sequence[int]) -> int:
        """Start `entry` inside on the given descriptors, and return its PID."""
        return self._call(partial(init.spawn, entry), stdio)

    def status(self, pid: int) -> int | None:
        """Return how a process that was attached has ended, or None while it runs."""
        return self.call(init.status, pid)

    def spawn(self, entry: Callable[[], object], *, talks: bool = True) -> Process:
        """Start `entry` inside. Unless it `talks`, it gets no input and all its output is log."""
        (their_in, our_in), (our_out, their_out), (our_log, their_log) = (
            os.pipe() for _ in range(3)
        )
        with open(os.devnull) as nothing:
            stdio = (their_in, their_out) if talks else (nothing.fileno(), their_log)
            try:
                pid = self.attach(entry, (*stdio, their_log))
            finally:
                for descriptor in (their_in, their_out, their_log):
                    os.close(descriptor)
        self._processes.append(Process(pid, our_in, our_out, our_log, partial(self.status, pid)))
        return self._processes[-1]

    def release(self, process: Process) -> None:
        self._processes.remove(process)
        process.close()

    def release_all_but(self, kept: Process) -> None:
        """Close the others' pipes. The harness's own observers end when their input does."""
        for process in [process for process in self._processes if process is not kept]:
            self.release(process)

    def close(self, *, wait: bool = True) -> None:
        """Return once every process and mount of the node is gone.

        Without `wait`, the kernel takes them down while the next node is in use. They are gone
        when that one has been closed, or the server has.
        """
        pid, self._pid = self._pid, None
        if pid:
            with contextlib.suppress(OSError, EOFError):  # A server takes its nodes with it.
                self._server.call(partial(Server.end_node, pid=pid, wait=wait))
        self._calls.close()
        while self._processes:
            self._processes.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Sandboxes:
    """Makes sandboxes, through a server of its own."""

    def __init__(self) -> None:
        privileges.require_linux()
        self._channel, theirs = Channel.pair()
        self._latest: Blueprint | None = None
        self._spare: Sandbox | None = None
        # A session of its own keeps Ctrl-C away, so that it is the harness that ends the nodes.
        self._server = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVER, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        theirs.close()
        self._channel.limit(_OWN_WORK_SECONDS)
        try:
            programs = image.host_programs()
            self.rootless = self._channel.call(Server.isolate)
            if self.rootless:
                privileges.map_ids(self._server.pid)
            self._channel.call(partial(Server.prepare, programs=programs))
        except BaseException as error:
            with contextlib.closing(self):
                if isinstance(error, OSError | EOFError | ImportError | MemoryError):
                    raise self._explained(error) from None
                raise

    def create(self, blueprint: Blueprint) -> Sandbox:
        """Return a sandbox that nobody has used.

        One that is asked for twice in a row will most likely be asked for again, so the next is
        then built while this one is in use.
        """
        spare, self._spare = self._spare, None
        is_repeated, self._latest = blueprint == self._latest, blueprint
        try:
            with contextlib.ExitStack() as on_failure:
                if spare and not is_repeated:
                    spare.close(wait=False)
                sandbox = spare if spare and is_repeated else self._begin(blueprint)
                on_failure.enter_context(sandbox).await_start()
                if is_repeated and not blueprint.cgroups:
                    self._spare = self._begin(blueprint)
                on_failure.pop_all()
            return sandbox
        except (OSError, EOFError, ImportError, MemoryError) as error:
            raise self._explained(error) from None

    def _explained(self, error: BaseException) -> SetupError:
        if privileges.is_refusal(error):
            return SetupError(privileges.refusal(error))
        cause = str(error) or repr(error)
        if isinstance(error, TimeoutError):
            cause = "the mountgate process that runs the nodes has stopped answering."
        elif isinstance(error, EOFError | ConnectionError):
            cause = self._end_of_server() or "its first process died, perhaps for lack of memory."
        return SetupError(f"A sandbox could not be built: {cause}")

    def _end_of_server(self) -> str | None:
        """Say how the server has ended and give its last words, unless it still runs."""
        try:
            status = self._server.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            return None
        printed = self._server.stdout.read() if self._server.stdout else b""
        last_words = printed.decode(errors="replace").strip().rpartition("\n")[2]
        ending = describe_exit(status)
        return f"the mountgate process that runs the nodes {ending}. {last_words}".rstrip()

    def _begin(self, blueprint: Blueprint) -> Sandbox:
        calls, theirs = Channel.pair()
        with contextlib.closing(theirs), contextlib.ExitStack() as on_failure:
            on_failure.callback(calls.close)
            start = partial(Server.start_node, blueprint=blueprint)
            pid = self._channel.call(start, [theirs.fileno()])
            on_failure.pop_all()
        return Sandbox(calls, self._channel, pid)

    def close(self) -> None:
        """End the server, and with it every sandbox that is still open."""
        self._channel.close()
        if self._spare:
            self._spare.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            if self._server.wait(_SECONDS_TO_END):  # It had no chance to do this itself.
                cgroups.remove_all_of(cgroups.Owner.this_process()._replace(pid=self._server.pid))
        if self._server.stdout:
            self._server.stdout.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
