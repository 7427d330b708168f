"""The process that nodes are forked from, so that no scenario pays for starting Python."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from mountgate.errors import SetupError
from mountgate.node.kernel import forks, mounts, probes, syscalls
from mountgate.node.sandbox import cgroups, fuse_connections, image, init, privileges, rootfs
from mountgate.node.sandbox.cgroups import Cgroups, Owner
from mountgate.node.sandbox.channel import Channel
from mountgate.node.sandbox.fuse_connections import Connections, Hung
from mountgate.node.sandbox.layout import STAGE, Blueprint

_SECONDS_TO_DIE = 0.3
"""A node that takes longer may be waiting for a FUSE daemon."""
_LONGEST_DEATH = 60


def _await_death(pid: int, hasten: Callable[[], object]) -> int | None:
    """Return the status of a child that has been killed, or None if nothing can end it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    deadline = time.monotonic() + _LONGEST_DEATH
    try:
        while not (child := os.waitpid(pid, os.WNOHANG))[0]:
            if time.monotonic() > deadline:
                return None
            if not signal.sigtimedwait([signal.SIGCHLD], _SECONDS_TO_DIE):
                with contextlib.suppress(OSError):
                    hasten()
        return os.waitstatus_to_exitcode(child[1])
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Server:
    def __init__(self) -> None:
        self.rootless = False
        self._owner = Owner.this_process()
        self._nodes: dict[int, Cgroups | None] = {}
        self._dying: int | None = None
        self._hosts_fuse: dict[int, set[int]] = {}
        """The host's FUSE connections at each node's start."""
        self._told: set[int] = set()

    def isolate(self) -> bool:
        """Take mount and PID namespaces, and say whether that needed a user namespace too."""
        try:
            syscalls.unshare(syscalls.CLONE_NEWNS)
        except PermissionError as refusal:
            if probes.user_namespace_changes_host():
                raise SetupError(
                    "mountgate needs root on this kernel, where a user namespace would set "
                    "fs.may_detach_mounts for the whole machine. Run it with sudo."
                ) from None
            try:
                syscalls.unshare(syscalls.CLONE_NEWUSER | syscalls.CLONE_NEWNS)
            except OSError as error:
                raise (refusal if privileges.has_no_user_namespaces(error) else error) from None
            self.rootless = True
        self._enter_pid_namespace()
        return self.rootless

    def prepare(self, programs: Mapping[str, str]) -> None:
        # As a slave, this namespace does not keep alive what the host unmounts.
        mounts.set_propagation("/", syscalls.MS_SLAVE, recursive=True)
        mounts.tmpfs(STAGE, "mode=755")
        image.build(Path(STAGE, "image"), programs)
        if not self.rootless:
            cgroups.remove_abandoned(self._owner)

    def start_node(self, calls: int, blueprint: Blueprint) -> int:
        """Returns the PID of its init, which reports on `calls` how its set-up went."""
        with contextlib.closing(Channel(calls)) as channel:
            for module in blueprint.modules:
                importlib.import_module(module)
            gc.freeze()  # Otherwise a collection in a child would copy every page of the parent.
            mirror = rootfs.plan(blueprint, self.rootless)
            own = None if self.rootless else Cgroups(self._owner, for_runtime=blueprint.cgroups)
            hosts_fuse = self._note_hosts_fuse()
            syscalls.unshare(syscalls.CLONE_NEWPID)
            try:
                pid = forks.fork(lambda: init.main(channel, mirror, own))
            finally:
                syscalls.setns(self._pid_namespace, syscalls.CLONE_NEWPID)
        self._nodes[pid], self._hosts_fuse[pid] = own, hosts_fuse
        return pid

    def _note_hosts_fuse(self) -> set[int]:
        """The process that waits for this one must know too which connections to leave alone."""
        for number in (found := fuse_connections.of_host()) - self._told:
            os.write(self._to_waiter, b"%d\n" % number)
        self._told |= found
        return found

    @contextlib.contextmanager
    def _connections(self, pid: int) -> Iterator[Connections]:
        """A /proc of our own shows only our nodes, and by the numbers that we know."""
        os.makedirs(proc := f"{STAGE}/proc", exist_ok=True)
        rootfs.mount_proc(proc)
        try:
            yield Connections(proc, pid, self._hosts_fuse[pid])
        finally:
            syscalls.umount(proc, syscalls.MNT_DETACH)

    def hung_mounts(self, pid: int, abort: bool) -> Hung:
        with self._connections(pid) as connections:
            return connections.hung(abort=abort)

    def _end_connections(self, pid: int) -> None:
        with self._connections(pid) as connections:
            connections.abort_all()
            connections.kill_holders()

    def end_node(self, pid: int, wait: bool = True) -> None:
        """Kill a node, and return once the one before it is gone. With `wait`, it is gone too."""
        os.kill(pid, signal.SIGKILL)
        self._reap()
        self._dying = pid
        if wait:
            self._reap()

    def _reap(self) -> None:
        """An init is the last of its namespace to be reaped."""
        pid, self._dying = self._dying, None
        if pid:
            _await_death(pid, lambda: self._end_connections(pid))
            del self._hosts_fuse[pid]
            if own := self._nodes.pop(pid):
                own.remove()

    def close(self) -> None:
        self._reap()
        for pid in list(self._nodes):
            self.end_node(pid)

    def _enter_pid_namespace(self) -> None:
        """Carry on as PID 1 of a new namespace, while the process that was started only waits.

        After each node's fork the server must return to its own PID namespace, and root in a user
        namespace may not return to the host's.
        """
        syscalls.unshare(syscalls.CLONE_NEWPID)
        from_server, self._to_waiter = os.pipe()
        if pid := os.fork():
            forks.close_all_but([from_server])
            with open(from_server, "rb") as pipe:  # It ends when the server does, however that is.
                hosts_fuse = {*map(int, pipe)}
            status = _await_death(pid, Connections("/proc", pid, hosts_fuse).abort_all) or 0
            cgroups.remove_all_of(self._owner)
            if status < 0:  # End as it did, for the harness to tell.
                signal.raise_signal(-status)
            os._exit(status)
        os.close(from_server)
        syscalls.die_with_parent()
        self._pid_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)


def main() -> None:
    # Until here, the harness has listened on standard output for what might go wrong.
    sys.stderr = sys.__stderr__
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), 1)
    os.umask(0o022)
    # If the harness was started with this ignored, no child could be waited for.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with contextlib.closing(Server()) as server:
        Channel(int(sys.argv[1])).serve(server)
