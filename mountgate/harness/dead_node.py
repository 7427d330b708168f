"""A dead node's kubelet root, with mounts and canaries planted, for a teardown to clean."""

import contextlib
import itertools
import os
import posixpath
import uuid
from collections.abc import Iterator
from functools import partial

from mountgate.drivers import protocol
from mountgate.engine.machine import Machine
from mountgate.errors import Crash, SetupError, Timeout, Unsupported
from mountgate.harness.teardown_result import TeardownResult
from mountgate.kernel import mounts
from mountgate.observe.snapshot import Snapshot, snapshot
from mountgate.sandbox import faults
from mountgate.sandbox.layout import DISKS

_TOKEN = b"a service account token\n"


class DeadNode:
    """A node whose kubelet has stopped: the `dead_node` fixture. Plant things, then tear down."""

    def __init__(self, machine: Machine, deletes: bool = True) -> None:
        self.machine = machine
        self.root = machine.root
        """The kubelet root: its `path`, and its `real` path without links."""
        self.call = machine.sandbox.call
        """Calls a function of the standard library in the node: `call(os.symlink, a, b)`."""
        self.refusals: list[str] = []
        self._deletes = deletes
        self._canaries: list[str] = []
        self._held: list[str] = []
        self._numbers = itertools.count(1)
        self._has_run = False
        self.canary(f"{self.root.path}-backup")
        self.call(mounts.tmpfs, f"{DISKS}/scratch")
        self.canary(f"{DISKS}/scratch")

    def canary(self, directory: str) -> str:
        """Put entries that must stay as they are in a directory."""
        self._canaries += self.call(faults.plant_database, directory)
        return directory

    def disk(self, path: str) -> str:
        """Mount a disk that is none of the teardown's business."""
        self.call(mounts.disk, path)
        return self.canary(path)

    def new_pod(self) -> str:
        """Return a path for a pod's directory that no other pod has."""
        return f"{self.root.real}/pods/{uuid.UUID(int=next(self._numbers), version=4)}"

    def state_files(self) -> None:
        """Plant the files that a kubelet leaves besides mounts."""
        names = ("config.yaml", ".kubelet-lock", "pki/kubelet.key", "plugins_registry/.keep")
        state = {f"{self.root.real}/{name}": b"state\n" for name in names}
        self.call(faults.write_files, state | {f"{self.new_pod()}/etc-hosts": b"::1 localhost\n"})
        self.call(faults.make_socket, f"{self.root.real}/device-plugins/kubelet.sock")

    def secrets(self, count: int, name: str = "token") -> list[str]:
        """Mount a secret volume in each of so many pods, and return their paths."""
        paths = [f"{self.new_pod()}/volumes/kubernetes.io~secret/{name}" for _ in range(count)]
        self.tmpfs(*paths)
        return paths

    def secret(self, name: str = "token") -> str:
        """Mount one secret volume, and return its path."""
        return self.secrets(1, name)[0]

    def tmpfs(self, *paths: str) -> None:
        """Mount a tmpfs with one file on each path."""
        self.call(faults.mount_tmpfs_with, list(paths), "token", _TOKEN)

    def sub_path(self, source: str) -> str:
        """Bind a file or directory as the kubelet does for a subPath."""
        path = f"{self.new_pod()}/volume-subpaths/config/main/0"
        self.call(mounts.bind, source, path)
        return path

    def persistent_volume(self, filesystem: str = "other-disk", under: str = "pods") -> str:
        """Bind a directory of canaries, from the root's `same-disk` or from an `other-disk`."""
        name = f"pv-{next(self._numbers)}"
        if filesystem == "same-disk":
            source = self.canary(f"{posixpath.dirname(self.root.origin)}/local-volumes/{name}")
        else:
            source = self.disk(f"{DISKS}/{name}")
        path = {
            "pods": f"{self.new_pod()}/volumes/kubernetes.io~csi/{name}/mount",
            "plugins": f"{self.root.real}/plugins/kubernetes.io/csi/pv/{name}/globalmount",
        }[under]
        self.call(mounts.bind, source, path)
        return path

    @contextlib.contextmanager
    def busy(self, mount_point: str, by: str = "working-directory") -> Iterator[None]:
        """Keep a mount busy inside the block, by `open-file` or `working-directory`."""
        names = sorted(self.call(os.listdir, mount_point))
        self._held = [f"{mount_point}/{names[-1]}"]
        path = self._held[0] if by == "open-file" else mount_point
        holder = self.machine.sandbox.spawn(partial(faults.hold, path))
        if holder.exchange(b"", self.machine.seconds) is None:
            raise SetupError(f"Could not hold {path}: {holder.stderr.decode()}")
        yield
        self._held = []
        holder.exchange(b"", self.machine.seconds)

    def _snapshot(self) -> Snapshot:
        return self.call(snapshot, self.root, [*self._canaries, *self._held])

    def teardown(self) -> TeardownResult:
        """Run the teardown, and fail at once if it has harmed what was not its own."""
        result = self.unjudged_teardown()
        result.assert_harmless(self.machine.setup_mounts)
        return result

    def unjudged_teardown(self) -> TeardownResult:
        """Run the teardown, and leave it to the caller to look for harm."""
        if self._has_run:
            self.machine.run_setup()
        self._has_run = True
        before = self._snapshot()
        try:
            reply = self.machine.driver.request(protocol.Teardown())
        except (Crash, SetupError, Timeout, Unsupported):
            # However it ended, and whatever the driver says of that, harm is harm.
            with contextlib.suppress(Crash, SetupError, Timeout):  # The node may be gone.
                self._result(before, succeeded=False).assert_harmless(self.machine.setup_mounts)
            raise
        result = self._result(before, reply.ok)
        if reply.problem == "not-found" and result.after == before:
            raise SetupError(f"The teardown could not start. {reply.error}.")
        if not reply.ok:
            self.refusals.append(reply.error)
        return result

    def _result(self, before: Snapshot, succeeded: bool) -> TeardownResult:
        after = self._snapshot()
        return TeardownResult(self.root, before, after, succeeded, self._deletes, self._held)
