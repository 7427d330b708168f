"""The process that nodes are forked from, so that no scenario pays for starting Python."""

import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from mountgate.errors import SetupError
from mountgate.node.kernel import forks, mounts, probes, syscalls
from mountgate.node.sandbox import cgroups, image, init, privileges, rootfs
from mountgate.node.sandbox.cgroups import Cgroups, Owner
from mountgate.node.sandbox.channel import Channel
from mountgate.node.sandbox.layout import STAGE, Blueprint


class Server:
    def __init__(self) -> None:
        self.rootless = False
        self._owner = Owner.this_process()
        self._nodes: dict[int, Cgroups | None] = {}
        self._dying: int | None = None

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
            syscalls.unshare(syscalls.CLONE_NEWPID)
            try:
                pid = forks.fork(lambda: init.main(channel, mirror, own))
            finally:
                syscalls.setns(self._pid_namespace, syscalls.CLONE_NEWPID)
        self._nodes[pid] = own
        return pid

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
            os.waitpid(pid, 0)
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
        if pid := os.fork():
            forks.close_all_but()
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            cgroups.remove_all_of(self._owner)
            if status < 0:  # End as it did, for the harness to tell.
                signal.raise_signal(-status)
            os._exit(status)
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
