"""A node with a CSI plugin running in it."""

import contextlib
import itertools
import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mountgate.csi import pod_directories, steps
from mountgate.csi.harm import CsiHarm
from mountgate.csi.plugin import Plugin
from mountgate.csi.pods import Caller, CsiPod, RealKubelet
from mountgate.csi.publication import Call, Publication
from mountgate.csi.requests import Requests
from mountgate.csi.retries import Refused
from mountgate.csi.secrets import CsiSecrets
from mountgate.csi.volume import CsiVolume
from mountgate.errors import Unsupported
from mountgate.node.kernel import mountinfo, mounts
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.node.planting import users
from mountgate.node.stepping.plan import Fault
from mountgate.pods.node import Node
from mountgate.trial import harm

if TYPE_CHECKING:
    from mountgate.csi.example import Example

_MOST_ERRORS = 5
_STUB_SECONDS = 3
"""For so long, a refusal may only mean that a provider of --setup-cmd is still starting."""


class CsiNode:
    """A node with a CSI plugin running in it: the `csi` fixture."""

    def __init__(self, plugin: Plugin, example: "Example", *, on_kubelet: bool = False) -> None:
        self.node = Node(plugin.machine)
        """The node itself, with its files and mounts."""
        self.plugin = plugin
        """Its `call(*requests)` makes any of `mountgate.csi.messages`; `log()` is its output."""
        self.example = example
        """What a clean publish has shown: `files`, `is_writable`, `is_staged`, `is_in_memory`."""
        self.volumes: list[CsiVolume] = []
        self.publications: list[Publication] = []
        self.circumstance = ""
        self.is_republished = False
        self.harm = CsiHarm(self)
        self.secrets = CsiSecrets(self)
        has_stubs = plugin.machine.surroundings.setup_cmd is not None
        self.stubs_are_up = time.monotonic() + _STUB_SECONDS * has_stubs
        self._started = time.time_ns()
        self._numbers = itertools.count(1)
        self._offered = plugin.node_capabilities()
        self.is_on_kubelet = on_kubelet
        self._kubelet = RealKubelet(self) if on_kubelet else Caller(self)
        if not on_kubelet:  # The real kubelet would take it for an orphan.
            self.harm.plant_neighbour()

    def require(self, condition: object, what: str) -> None:
        """End the scenario as unsupported, for lack of `what`, unless the condition holds."""
        if not condition:
            raise Unsupported(f"It needs {what}.", what)

    def require_writable(self) -> None:
        """Do so unless pods can write to the plugin's volumes."""
        self.require(self.example.is_writable, "a writable volume")

    def require_stepping(self) -> None:
        """Keep the scenario from passing unless the plugin's system calls can be held."""
        self.node.method = "stepping" if self.plugin.stepping else "before-and-after"

    @contextlib.contextmanager
    def unless_refused(self, what: str) -> Iterator[None]:
        """Do so if the plugin keeps refusing a call in the block."""
        try:
            yield
        except Refused as refusal:
            raise Unsupported(str(refusal), what) from None

    def offers(self, capability: int) -> bool:
        """Tell whether NodeGetCapabilities lists this one."""
        return capability in self._offered

    def volume(self, name: str = "", **changes: Any) -> CsiVolume:
        """Return a new volume, or the static one, with these fields of its source changed."""
        source = replace(self.example.source, **changes)
        for same in (each for each in self.volumes if source.handle and each.source == source):
            return same
        volume = CsiVolume(source, name or f"volume-{len(self.volumes) + 1}")
        self.secrets.note(source)
        if source.lifecycle == "persistent":
            volume.provide(self.plugin, self._offered, number=len(self.volumes) + 1)
        self.volumes.append(volume)
        return volume

    def distinct_volumes(self, count: int) -> list[CsiVolume]:
        """Return new volumes. With only a static one, the scenario is unsupported."""
        self.require(not self.example.source.handle, "a second volume")
        return self.some_volumes(count)

    def some_volumes(self, count: int) -> list[CsiVolume]:
        """Return new volumes, or the static one so many times."""
        return [self.volume() for _ in range(count)]

    def volume_with_secret(
        self, value: str, name: str = "", *, in_every_key: bool = False
    ) -> CsiVolume:
        """Return a volume whose node secrets have one more key with this value.

        With `in_every_key`, each key that --not-secret does not name gets it, followed by the key.
        """
        secrets, exempt = (
            dict(self.example.source.secrets),
            self.node.machine.surroundings.not_secret,
        )
        for use in ("node-stage", "node-publish"):
            given = secrets.get(use, {})
            wrong = {key: f"{value} {key}" for key in given if in_every_key and key not in exempt}
            secrets[use] = {"password": value} | given | wrong | {"mountgate": value}
        return self.volume(name, secrets=secrets)

    def use(
        self,
        volume: CsiVolume,
        *,
        read_only: bool = False,
        fs_group: int | None = None,
        pod_name: str = "",
        beside: Publication | None = None,
    ) -> Publication:
        """Give a volume to a new pod, or to the pod of another publication. No call is made yet."""
        if beside:
            pod, uid = beside.requests.pod, beside.requests.uid
        else:
            number, pod = next(self._numbers), self.plugin.volumes.settings
            pod = replace(pod, pod_name=pod_name or pod.pod_name + f"-{number}" * (number > 1))
            pod = pod if fs_group is None else replace(pod, fs_group=fs_group)
            uid = f"00000000-0000-4000-8000-{number:012}"
        source = replace(volume.source, read_only=read_only or volume.source.read_only)
        root, context = self.node.root.path, volume.publish_context
        made = Requests(root, self._offered, source, volume.name, pod, uid, context)
        if not self.is_on_kubelet:
            self.harm.plant(f"{made.pod_directory}/volumes/kubernetes.io~empty-dir/cache/file")
        self.publications.append(Publication(self, volume, made))
        return self.publications[-1]

    def users_of(self, volume: CsiVolume) -> list[Publication]:
        """Return the publications of a volume that the kubelet would still unpublish."""
        return [use for use in self.publications if use.volume is volume and use.published != "no"]

    def run(
        self,
        use: Publication,
        *,
        sub_paths: dict[str, str] | None = None,
        nested: str | None = None,
        user: int | None = None,
    ) -> CsiPod:
        """Start a pod, with subPaths by their mount points, and an emptyDir on a `nested` path."""
        with use.unless_second_pod_is_refused():
            pod = self._kubelet.start(use, sub_paths or {}, nested, user)
        pod.assert_sees_volume()
        return pod

    def _pods(self) -> list[CsiPod]:
        return [pod for pod in self.node.pods if isinstance(pod, CsiPod)]

    def republishing(self) -> "CsiNode":
        """Have the CSIDriver require republishing. Say so before the first pod, for `sync`."""
        self.is_republished = True
        return self

    def sync(self) -> None:
        """Republish the volume of each pod. Each must still see it, on the same mount."""
        self._kubelet.sync(self._pods())
        for pod in self._pods():
            pod.assert_sees_volume()

    def delete(self, pod: CsiPod) -> None:
        """Delete a pod. Its volume must be gone, and those of the other pods must stay."""
        self._kubelet.delete(pod)
        for other in self._pods():
            other.assert_sees_volume()

    def restart_plugin(self, *, kill: bool = True, keep_socket: bool = False) -> None:
        """Replace the plugin's container. Its old socket is removed, unless that is to stay."""
        self.plugin.stop(signal.SIGKILL if kill else signal.SIGTERM, keep_socket=keep_socket)
        self.plugin.start_again()

    def reboot(self) -> None:
        """Lose the plugin, its mounts and its files in memory, and start it again. Disks stay."""
        self.plugin.stop()
        for use in self.publications:
            for path in filter(None, (use.real_target, use.real_staging)):
                self.node.sandbox.call(pod_directories.unmount_all, path)
            if self.example.is_in_memory or not use.volume.source.handle:
                use.data.clear()  # A plugin may start such a volume afresh.
            if use.published != "no":
                use.published = use.volume.staged = "uncertain"
        self.node.sandbox.call(pod_directories.forget, self._started)
        self.plugin.start_again()

    @contextlib.contextmanager
    def busy(self, path: str) -> Iterator[None]:
        """Have a process on the node work in a directory, inside the block. It must survive."""
        pid = self.node.sandbox.call(users.hold, path, "working-directory")
        yield
        self.harm.assert_alive(pid)
        self.node.sandbox.call(users.end, [pid])

    def unmount(self, path: str) -> None:
        """Unmount a path on the node, behind the plugin's back."""
        self.node.sandbox.call(pod_directories.unmount_all, path)

    def mount_again(self, path: str) -> None:
        """Bind a mount onto itself."""
        self.node.sandbox.call(mounts.bind, path, path)

    @contextlib.contextmanager
    def mounted_inside(self, use: Publication) -> Iterator[None]:
        """Have another disk's data mounted in the target, inside the block. It must survive."""
        self.harm.plant(f"{self.node.scratch}/data/file")
        call = self.node.sandbox.call
        inner = call(pod_directories.mount_inside, use.real_target, self.node.scratch)
        self.require(inner, "a volume that has room for a mount point")
        yield
        self.unmount(inner or "")
        with contextlib.suppress(OSError):
            call(os.rmdir, f"{use.real_target}/inner")

    def own_mounts(self) -> MountTable:
        """Return the plugin's own mount table. A remount shows only there."""
        return self.node.sandbox.call(mountinfo.read, self.plugin.pid)

    def options(self, use: Publication) -> set[str]:
        """Return the options, such as `ro`, that a target has for the node or for the plugin."""
        views = [use.assert_mounted(), *self.own_mounts().stack(use.target)[-1:]]
        return {option for view in views for option in (*view.options, *view.super_options)}

    def at_once(self, call: Call, uses: list[Publication]) -> None:
        """Make a call for each at the same time."""
        steps.at_once(self, call, uses)

    def overtaken(self, call: Call, new_pair: Callable[[], steps.Pair]) -> Iterator[steps.Pair]:
        """For each step of a call, yield a pair whose second has overtaken its first there."""
        return steps.overtaken(self, call, new_pair)

    def interrupted(
        self, volume: CsiVolume, call: steps.Stepped, fault: Fault, *, read_only: bool = False
    ) -> Iterator[Publication]:
        """For each step of a call, yield a new pod's publication in which it has met the fault."""
        return steps.interrupted(self, volume, call, fault, read_only)

    def assert_readable_throughout(self, use: Publication, work: Callable[[], object]) -> None:
        """Fail if at any of the plugin's steps in this work a file is missing or empty."""
        steps.assert_readable_throughout(use, work)

    def copies_of(self, *values: bytes) -> list[str]:
        """Return the files that hold one of these, on the node or in the plugin's own mounts."""
        return self.secrets.copies_of(values)

    def assert_secrets_are_kept(self) -> None:
        """Fail if a secret is or was on a disk, in the plugin's log or in an error message."""
        self.secrets.assert_kept()

    def assert_keeps_data(self, volume: CsiVolume) -> None:
        """Fail unless a pod still finds what others have written to a persistent volume."""
        if not volume.data:
            return
        if mounted := [use for use in self.users_of(volume) if use.mounts()]:
            mounted[0].assert_published()
        elif not self.is_on_kubelet:
            self.use(volume).set_up().tear_down()

    @contextlib.contextmanager
    def harm_judged(self) -> Iterator[None]:
        """Look for lost data, stray secrets and touched neighbours. Every scenario runs in one."""
        try:
            with harm.judged(self.harm.checkers()):
                yield
        except AssertionError as failure:
            failure.args = (self.circumstance + str(failure),)
            raise
        finally:
            self.node.refusals += self.plugin.errors[-_MOST_ERRORS:]
        if self.example.fault:
            raise self.example.fault
