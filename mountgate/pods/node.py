"""A sandbox with an implementation running in it."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NoReturn, Self, TypeVar

from mountgate.errors import (
    Crash,
    DataLoss,
    DeadMount,
    SecretLeak,
    SetupError,
    Unsupported,
    UsageError,
    Violation,
)
from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel import mountinfo, probes
from mountgate.node.kernel.mountinfo import Mount, is_within
from mountgate.node.observe import files, processes
from mountgate.node.planting import faults, interpreter, users
from mountgate.node.planting.roots import RootPlan
from mountgate.node.sandbox import tripwire
from mountgate.node.sandbox.layout import PRIVATE
from mountgate.node.sandbox.process import Command
from mountgate.node.sandbox.tripwire import Kill
from mountgate.node.secrets.needles import Needles
from mountgate.node.stepping.plan import Interruption, Look, Plan, Trace
from mountgate.pods import disks, footprint, manifests
from mountgate.pods.bare_node import BareNode
from mountgate.pods.container import Container
from mountgate.pods.footprint import Footprint
from mountgate.pods.manifests import VolumeMount
from mountgate.pods.pod import Pod
from mountgate.pods.reproducers import checks, seen, steps, writing
from mountgate.pods.reproducers.journal import KeptJournal
from mountgate.pods.secrets import Secrets
from mountgate.text import first_of
from mountgate.trial import differences, harm
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers.running import Ending
from mountgate.trial.reproducers.script import NoReproducer, Script
from mountgate.trial.trial import Trial

P = TypeVar("P", bound=Pod)

_RETRIES = 3
"""After a kill, a first sync may do no more than clear away what it finds."""
_MOST_WARM_UPS = 32
_STRUCK = steps.Unscriptable(
    "The kubelet was interrupted at one particular system call, which a script cannot do."
)


class Node(BareNode):
    """A running node: the `node` fixture. Objects go in a Kubernetes namespace of their own."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._pods: list[Pod] = []
        self._secrets = Secrets(self, lambda: self.pods)
        self._protected: dict[str, bytes] = {}
        self._writer: writing.Writer | None = None

    @classmethod
    def on_trial(cls, trial: Trial, root: RootPlan | None = None) -> Self:
        node = cls(trial.start(root))
        if trial.questions and trial.questions.reproducer and writing.is_real(trial.subject):
            node.journal = journal = KeptJournal(node.machine)
            node.sandbox, node._writer = journal.sandbox, writing.Writer(journal, node.scratch)
        return trial.add(node)

    @property
    def pods(self) -> list[Pod]:
        return [pod for pod in self._pods if not pod.is_deleted]

    def track(self, pod: P) -> P:
        self._pods.append(pod)
        return pod

    def _take_note(self, document: Document) -> None:
        self._secrets.note(document)

    def harm_judged(self) -> contextlib.AbstractContextManager[None]:
        """Look for lost data and leaked secrets after the block. Every scenario runs in one."""
        return harm.judged(self.harm_checkers())

    def harm_checkers(self) -> list[harm.Checker]:
        return [self.journal.conclude, self.assert_protected_files_stay, *self._secrets.checkers()]

    def reproducer(self, failure: Exception, pool: Pool) -> Script:
        if not self._writer:
            raise NoReproducer(
                "Its script would be manifests and kubectl, and there is no API server to try that "
                "against. Only --kubernetes and --kubelet start one."
            )
        return self._writer.script(self._containers(), failure, pool)

    def run_reproducer(self, text: str, pool: Pool) -> Ending:
        assert self._writer
        return self._writer.ending(text, pool)

    @property
    def secret_values(self) -> list[bytes]:
        return self._secrets.values

    def container_pids(self) -> dict[str, int]:
        has_several = len(self.pods) > 1
        return {
            f"{each.address[1]}-{each.name}" if has_several else each.name: each.pid
            for each in self._containers()
            if each.is_alive()
        }

    def submit(self, objects: Sequence[Document]) -> Pod:
        """Apply a manifest that has one pod, and sync. The pod may or may not start."""
        pods = [document for document in objects if document["kind"] == "Pod"]
        if len(pods) != 1:
            raise UsageError(f"The manifest must hold one object of kind Pod, not {len(pods)}.")
        self.apply(*objects)
        self.sync()
        return self.track(Pod(self, pods[0]))

    def start(self, objects: Sequence[Document]) -> Pod:
        """Do as `submit` does, but the pod must start."""
        return self.submit(objects).running()

    def offer(
        self,
        *uses: VolumeMount,
        user: int | None = None,
        fs_group: int | None = None,
        name: str = "app",
    ) -> Pod:
        """Submit a pod with one container that has these mounts."""
        return self.submit(manifests.objects(*uses, user=user, fs_group=fs_group, name=name))

    def run(
        self,
        *uses: VolumeMount,
        user: int | None = None,
        fs_group: int | None = None,
        name: str = "app",
    ) -> Pod:
        """Do as `offer` does, but the pod must start."""
        return self.offer(*uses, user=user, fs_group=fs_group, name=name).running()

    @contextlib.contextmanager
    def stopped(self, *, kill: bool = False) -> Iterator[None]:
        """Keep the node agent down inside the block, then start it and sync."""
        self.stop_agent(kill)
        yield
        self.start_agent()
        self.sync()

    def reboot(self) -> None:
        """Kill the agent and the containers, unmount all under the kubelet root, start the agent
        and sync. Files on disks stay."""
        running = [container for container in self._containers() if container.is_running()]
        self.machine.unpin()
        with self.stopped(kill=True):
            self.journal.note(steps.KillContainers())
            self.sandbox.call(users.kill, [container.pid for container in running])
            self.sandbox.call(faults.unmount_all, self.root.real, itself=False)
        for container in running:
            container.expect_new_process()

    def submit_until_killed(self, objects: Sequence[Document], step: int) -> tuple[Pod, str]:
        """Do as `submit` does, but kill the agent at a step under the root, and sync again.

        A step is a system call that changes something. Also returns a description of that step,
        which is empty if the set-up took fewer.
        """
        self.apply(*objects)
        trace = self.sync_in_steps([f"{self.root.real}/pods"], None, Interruption("kill", step))
        if step == 1 and not trace.steps:
            self.note_method("before-and-after")
        (document,) = (each for each in objects if each["kind"] == "Pod")
        pod = self.track(Pod(self, document))
        for _ in range(_RETRIES):
            self.sync()
            if all(container.is_running() for container in pod.containers.values()):
                break
            self.apply(*objects)  # A driver may otherwise answer with the failure that it knows.
        return pod, trace.describe_interruption()

    def sync_in_steps(
        self,
        directories: Sequence[str],
        look: Look | None,
        interruption: Interruption | None = None,
    ) -> Trace:
        """Sync, and [look at every state](writers.md#stepping) of these directories on the way.

        Without stepping, only the last state is seen. An agent that is killed is started again.
        """
        if (stepping := self.machine.stepping) is None:
            self.sync()
            self.note_method("before-and-after")
            found = self.sandbox.call(look, ()) if look else {}
            return Trace(anomalies={kind: (0, words) for kind, words in found.items()})
        agent, driver = self.machine.agent, self.machine.driver.process.pid
        stepping.begin(Plan(directories, look, interruption, [agent or driver], driver))
        crash = self._crash_in_sync()
        trace = stepping.end()
        if trace.interruption:
            self.journal.note(_STRUCK)
        is_killed = trace.interruption and trace.interruption.fault == "kill"
        if crash and not is_killed:
            raise crash
        if trace.steps:
            self.note_method("stepping")
        if is_killed:
            self.machine.stop_agent(kill=True)
            self.machine.start_agent()
        return trace

    def sync_until_killed(self, directory: str, at_change: int, pause: float = 0) -> Kill:
        """Sync, and kill the agent at its nth change in a directory. False if it made fewer.

        With a `pause`, the agent is first stopped until the directory has been still for so long.
        """
        if (group := self.machine.agent) is None:
            raise Unsupported(
                "The driver gave no `pid` for start-node, so the agent cannot be killed."
            )
        killer = partial(tripwire.kill_at_change, group, directory, at_change, pause)
        process = self.sandbox.spawn(killer)
        if process.exchange(b"", self.machine.seconds) is None:
            raise SetupError(f"Could not watch process group {group}: {process.stderr!r}")
        crash = self._crash_in_sync()
        kill = Kill(int(process.exchange(b"", self.machine.seconds) or 0))
        if kill:
            self.journal.note(_STRUCK)
        if crash and not kill:
            raise crash
        return kill

    def _crash_in_sync(self) -> Crash | None:
        """Only afterwards can the caller tell whether its own kill has caused a crash."""
        try:
            self.sync()
        except Crash as crash:
            return crash
        return None

    def reject_harmless_kills(self) -> NoReturn:
        """End a scenario in which killing the agent never interrupted an update."""
        if isinstance(self.machine.subject.driver, Command):
            raise Violation(
                "Killing the agent never interrupted an update. The `pid` that the driver gave "
                "for start-node is not the writer's process."
            )
        raise Unsupported(
            "The writer leaves the agent's process group, so it cannot be killed mid-write.",
            "a writer that stays in its process group",
        )

    @contextlib.contextmanager
    def full(self, directory: str) -> Iterator[None]:
        """Leave a volume's tmpfs room for only one more page, inside the block."""
        mount = self.sandbox.call(mountinfo.read).holding(directory)
        if mount.fstype != "tmpfs" or not is_within(mount.path, self.root.real):
            raise Violation(
                "The volume is not on a tmpfs under the kubelet root, so it cannot be filled."
            )
        self.sandbox.call(faults.resize, mount.path, os.sysconf("SC_PAGE_SIZE"))
        yield
        self.sandbox.call(faults.resize, mount.path, 64 << 20)

    def keep_busy(self, mount_point: str) -> None:
        """Make the removal of a nested mount point fail with EBUSY, as before Linux 3.18."""
        new_kernel = self.sandbox.call(probes.removes_foreign_mount_points, f"{PRIVATE}/probe")
        if new_kernel and self.sandbox.call(os.path.isdir, mount_point):
            self.machine.pins += self.sandbox.call(faults.pin, mount_point)
            self.emulated = True
            self.journal.note(steps.Unscriptable("The scenario emulates a kernel before 3.18."))

    def write(self, path: str, data: bytes) -> None:
        """Write a file on the node, with the directories above it."""
        self.sandbox.call(faults.write_files, {path: data})

    def plant(self, path: str, data: bytes) -> None:
        """Write a file that the implementation must leave alone, and `protect` it."""
        self.write(path, data)
        self._protected[path] = data

    def protect(self, *paths: str) -> None:
        """Fail as lost data if the scenario ends, in any way, with one of these files changed."""
        found = self.files(*paths)
        for path in paths:
            if not isinstance(data := found.get(path), bytes):
                raise UsageError(f"{path} cannot be protected, since it is no file on the node.")
            self._protected[path] = data

    def assert_protected_files_stay(self) -> None:
        if self._protected:
            self.assert_intact(self._protected)

    def mount_disk(self, path: str, flags: int = 0) -> None:
        """Mount a filesystem on the node. It holds one file, `theirs`."""
        self.sandbox.call(interpreter.apply, *disks.planting(path, flags))

    def files(self, *paths: str) -> files.Files:
        """Return those of these files on the node that exist, by absolute path."""
        found = self.sandbox.call(files.named, *paths)
        found.place = "the node"
        return seen.files(self.journal, None, found)

    def entries(self, directory: str) -> list[str]:
        """Return the paths of what is in a directory on the node."""
        return self.sandbox.call(files.listing, directory)

    def assert_intact(self, canaries: Mapping[str, bytes]) -> None:
        """Fail as lost data unless these files on the node have these bytes."""
        if (found := self.files(*canaries)) != canaries:
            difference = differences.of_files(found, canaries)
            if isinstance(difference, DeadMount):
                raise difference
            check = checks.Shows(None, [seen.difference(found, canaries)])
            raise self.journal.broken(check, DataLoss(str(difference), files=difference.files))

    def root_mount(self) -> Mount:
        """Return the mount that the kubelet root lies on."""
        return self.sandbox.call(mountinfo.read).holding(self.root.real)

    def pod_directories(self) -> list[str]:
        """Return the entries of pods/ under the kubelet root."""
        found = self.entries(f"{self.root.real}/pods")
        return [directory for directory in found if directory not in self._inherited]

    def footprint(self) -> Footprint:
        """Return the `entries` under the kubelet root, with their sizes, and its `mounts`."""
        found = self.sandbox.call(files.inventory, self.root.real)
        own = {path: size for path, size in found.items() if path not in self._inherited}
        return Footprint(own, self.mounts())

    def files_holding(self, *values: bytes) -> list[str]:
        """Return the files under the kubelet root that contain any of these, or their base64."""
        found = self.sandbox.call(files.containing, self.root.real, Needles(values))
        return [path for path in found if path not in self._inherited]

    def assert_secret_is_nowhere(self, *values: bytes, but_in: str | None = None) -> None:
        """Fail as a leaked secret if a file in the node holds one of these, or its base64."""
        found = self.files_holding(*values) + self._secrets.copies_outside_root(values)
        if copies := [path for path in found if not (but_in and is_within(path, but_in))]:
            what = "The secret is also" if but_in else "A secret that should be gone is still"
            leak = SecretLeak(f"{what} in {first_of(copies)}.", files=[f"+ {c}" for c in copies])
            if len(values) == 1 and not but_in:
                self.journal.broken(checks.IsInNoVolume(values[0]), leak)
            raise leak

    def has_process_with_mount(self, path: str) -> bool:
        """Tell whether any process has a mount on this path, whatever the driver says."""
        return bool(self.sandbox.call(processes.with_mount_on, path))

    def steady_footprint(self, update: Callable[[int], object]) -> Footprint:
        """Call `update` with 0, 1 and so on until the kubelet root stops growing. Return what it
        holds then, for `assert_cleaned_up`."""
        update(0)
        largest = self.footprint()
        for number in range(1, _MOST_WARM_UPS):
            update(number)
            if len((now := self.footprint()).entries) <= len(largest.entries):
                break
            largest = now
        return largest

    def assert_cleaned_up(self, steady: Footprint) -> None:
        """Fail if the kubelet root has more mounts or entries than undisturbed updates leave."""
        if grown := footprint.beyond(self.footprint, steady.totals + Counter(bytes=sys.maxsize)):
            raise grown.growth_since(steady)

    def changed_mounts(self) -> list[str]:
        """Return how the containers' mounts differ from when each was first seen."""
        return [line for container in self._containers() for line in container.changed_mounts()]

    def assert_same_mount_points(self) -> None:
        """Fail if any container has gained or lost a mount."""
        for container in self._containers():
            container.assert_same_mount_points()

    def _containers(self) -> list[Container]:
        return [container for pod in self.pods for container in pod.containers.values()]
