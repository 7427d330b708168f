"""The process that nodes are forked from, so that no scenario pays for starting Python."""

import contextlib
import gc
import importlib
import os
import select
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mountgate.errors import SetupError
from mountgate.kernel import forks, mounts, probes, syscalls
from mountgate.sandbox import image, init, rootfs
from mountgate.sandbox.cgroups import Cgroups
from mountgate.sandbox.channel import Channel
from mountgate.sandbox.layout import STAGE, Blueprint
from mountgate.sandbox.mirror import Mirror


@dataclass
class Server:
    rootless: bool = False

    def isolate(self) -> bool:
        """Take a mount namespace, and say whether that needed a user namespace too."""
        try:
            syscalls.unshare(syscalls.CLONE_NEWNS)
        except OSError:
            if probes.user_namespace_changes_host():
                raise SetupError(
                    "mountgate needs root on this kernel, where a user namespace would set "
                    "fs.may_detach_mounts for the whole machine. Run it with sudo."
                ) from None
            syscalls.unshare(syscalls.CLONE_NEWUSER | syscalls.CLONE_NEWNS)
            self.rootless = True
        return self.rootless

    def prepare(self, programs: Mapping[str, str], modules: Sequence[str]) -> None:
        # As a slave, this namespace does not keep alive what the host unmounts.
        mounts.set_propagation("/", syscalls.MS_SLAVE, recursive=True)
        mounts.tmpfs(STAGE, "mode=755")
        image.build(Path(STAGE, "image"), programs)
        for module in modules:
            importlib.import_module(module)
        # Otherwise a collection in a child would copy every page of the parent.
        gc.freeze()

    def start_node(self, calls: int, lifeline: int, blueprint: Blueprint) -> None:
        mirror = rootfs.plan(blueprint, self.rootless)
        with_cgroups = blueprint.cgroups and not self.rootless
        forks.fork(lambda: self._keep(calls, lifeline, mirror, with_cgroups))
        os.close(calls)
        os.close(lifeline)

    def _keep(self, calls: int, lifeline: int, mirror: Mirror, with_cgroups: bool) -> None:
        """Be a node's keeper. The harness sees the lifeline close when all of it is gone."""
        forks.close_all_but([calls, lifeline])
        channel = Channel(calls)
        cgroups = Cgroups() if with_cgroups else None
        if cgroups:
            cgroups.remove_abandoned()
        try:
            syscalls.unshare(syscalls.CLONE_NEWPID)
            pid = forks.fork(lambda: init.main(channel, mirror, cgroups))
        except OSError as error:
            channel.send((None, error))
            return
        channel.close()
        select.select([lifeline], [], [])
        os.kill(pid, signal.SIGKILL)
        forks.reap(pid)
        if cgroups:
            cgroups.remove()
        os.close(lifeline)


def main() -> None:
    os.umask(0o022)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    Channel(int(sys.argv[1])).serve(Server())
    with contextlib.suppress(ChildProcessError):
        os.wait()  # With SIGCHLD ignored, this returns once the last keeper has ended.
