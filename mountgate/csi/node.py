"""The `csi` fixture. To its lower layers it adds containers, reboots and the checks for harm."""

import contextlib
import time
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from mountgate.csi import harm, journal, messages, pod_directories, signs
from mountgate.csi.clean_publish import CleanPublish
from mountgate.csi.plugin import Plugin
from mountgate.csi.pods import Caller, CsiPod, RealKubelet
from mountgate.csi.publication import Publication
from mountgate.csi.retries import CallRefused
from mountgate.csi.steps import NodeWithSteps
from mountgate.csi.volume import CsiVolume
from mountgate.errors import BystanderTouched, Unsupported, Victim
from mountgate.node.disks import filesystems
from mountgate.node.kernel import forks, mountinfo
from mountgate.node.kernel.mountinfo import MountTable
from mountgate.node.planting import operations as op
from mountgate.node.planting import users
from mountgate.node.planting.interpreter import apply
from mountgate.trial.harm import Checker, judged
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers.running import Ending
from mountgate.trial.reproducers.script import Script

if TYPE_CHECKING:
    from mountgate.csi.reproducer.trying import Attempts


class CsiNode(NodeWithSteps):
    """A node with a CSI plugin running in it: the `csi` fixture."""

    def __init__(self, plugin: Plugin, example: CleanPublish, *, on_kubelet: bool = False) -> None:
        super().__init__(plugin, example, on_kubelet)
        self.first_checkers: list[Checker] = []  # They run before the plugin is called again.
        self._started = time.time_ns()
        self._kubelet = RealKubelet(self) if on_kubelet else Caller(self)
        if not on_kubelet:  # The real kubelet would take it for an orphan.
            harm.plant_neighbour(self)

    def harm_judged(self) -> contextlib.AbstractContextManager[None]:
        """Look for lost data and leaked secrets after the block. Every scenario runs in one."""
        return judged(self.harm_checkers())

    def harm_checkers(self) -> Iterator[Checker]:
        self.journal.note(journal.Finished())
        yield from self.first_checkers
        yield from harm.checkers(self)

    @cached_property
    def _attempts(self) -> "Attempts":
        from mountgate.csi.reproducer.trying import Attempts  # It needs the csi extra.

        return Attempts(self)

    def reproducer(self, failure: Exception, pool: Pool) -> Script:
        return self._attempts.shortest(failure, pool)

    def run_reproducer(self, text: str, pool: Pool) -> Ending:
        return self._attempts.ending(text, pool)

    def require_writable(self) -> None:
        """End the scenario as unsupported unless pods can write to the plugin's volumes."""
        self.require(self.example.is_writable, "a writable volume")

    def require_growth_of(self, fs_type: str) -> None:
        """End the scenario as skipped unless root can grow a mounted filesystem of this type."""
        self.sandbox.call(filesystems.require_growth, fs_type)

    @contextlib.contextmanager
    def unless_refused(self, what: str) -> Iterator[None]:
        """End the scenario as unsupported if the plugin keeps refusing a call in the block."""
        try:
            yield
        except CallRefused as refusal:
            raise Unsupported(str(refusal), what) from None

    def distinct_volumes(self, count: int) -> list[CsiVolume]:
        """Return new volumes. With only a static one, the scenario is unsupported."""
        self.require(not self.example.source.is_static, "a second volume")
        return self.some_volumes(count)

    def some_volumes(self, count: int) -> list[CsiVolume]:
        """Return new volumes, or the static one `count` times."""
        return [self.volume() for _ in range(count)]

    def volume_with_secret(
        self, value: str, name: str = "", *, in_every_key: bool = False
    ) -> CsiVolume:
        """Return a volume whose node secrets have one more key with this value.

        With `in_every_key`, each key that --not-secret does not name gets it, followed by the key.
        """
        secrets, exempt = dict(self.example.source.secrets), self.machine.surroundings.not_secret
        for use in ("node-stage", "node-publish"):
            given = secrets.get(use, {})
            wrong = {key: f"{value} {key}" for key in given if in_every_key and key not in exempt}
            secrets[use] = {"password": value} | given | wrong | {"mountgate": value}
        return self.volume(name, secrets=secrets)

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

    def grow(self, pod: CsiPod, size: int) -> None:
        """Give a pod's disk so many bytes, and have NodeExpandVolume called until it says OK."""
        self.require(self.offers(messages.EXPANDS), "EXPAND_VOLUME")
        self.require(disk := pod.publication.volume.disk, "a volume on a disk")
        assert disk
        disk.grow(size)
        self._kubelet.expand(pod.publication, size)
        pod.assert_sees_volume()

    def delete(self, pod: CsiPod) -> None:
        """Delete a pod. Its volume must be gone, and those of the other pods must stay."""
        self._kubelet.delete(pod)
        for other in self._pods():
            other.assert_sees_volume()

    def reboot(self) -> None:
        """Lose the plugin, its mounts and its files in memory, and start it again. Disks stay."""
        self.plugin.stop()
        attached = [disk for disk in self.disks if disk.slot]
        for disk in attached:
            disk.cut_off()
        for use in self.publications:
            use.lose_mounts()
            if self.example.is_in_memory or not use.volume.source.handle:
                use.data.clear()  # A plugin may start such a volume afresh.
            if use.published != "no":
                use.published = use.volume.staged = "uncertain"
            elif use.volume.staged == "yes":
                use.volume.staged = "uncertain"
        self.sandbox.call(pod_directories.forget, self._started)
        for disk in attached:
            disk.assert_free("The node has rebooted")
            disk.detach()
        for disk in reversed(attached):  # The kernel finds disks in any order.
            disk.attach()
            if any(use.volume.disk is disk for use in self.publications):
                disk.hand_over(raw=self.example.source.is_raw)
        self.plugin.start_again()

    @contextlib.contextmanager
    def busy(self, path: str) -> Iterator[None]:
        """Have a process on the node work in a directory, inside the block. It must survive."""
        pid = self.sandbox.call(users.hold, path, "working-directory")
        self.journal.note(journal.Held(path))
        yield
        if not self.sandbox.call(forks.is_alive, pid):
            failure = BystanderTouched(
                "The plugin has killed a process whose working directory was in the volume.",
                victims=[Victim("signalled", str(pid))],
            )
            raise self.journal.shown(signs.HOLDER_KILLED, failure)
        self.sandbox.call(users.end, [pid])
        self.journal.note(journal.Released())

    @contextlib.contextmanager
    def mounts_copied(self) -> Iterator[None]:
        """Have a container keep a private copy of the node's mounts, inside the block."""
        pid = self.sandbox.call(users.copy_mounts)
        self.journal.note(journal.Held(""))
        yield
        self.sandbox.call(users.end, [pid])
        self.journal.note(journal.Released())

    def mount_again(self, path: str) -> None:
        """Bind a mount onto itself."""
        self.sandbox.call(apply, op.BindMount(path, path))

    @contextlib.contextmanager
    def mounted_inside(self, use: Publication) -> Iterator[None]:
        """Have another disk's data mounted in the target, inside the block. It must survive."""
        self.plant(f"{self.node.scratch}/data/file")
        call = self.sandbox.call
        inner = call(pod_directories.mount_inside, use.real_target, self.node.scratch)
        self.require(inner, "a volume that has room for a mount point")
        yield
        self.unmount(inner or "")
        with contextlib.suppress(OSError):
            call(pod_directories.remove_directory, f"{use.real_target}/inner")

    def own_mounts(self) -> MountTable:
        """Return the plugin's own mount table. A remount shows only there."""
        return self.node.counted("plugin", self.sandbox.call(mountinfo.read, self.plugin.pid))

    def options(self, use: Publication) -> set[str]:
        """Return the options, such as `ro`, that a target has for the node or for the plugin."""
        options = use.options()
        asked = [*(["ro"] if use.read_only else []), *use.requests.source.mount_flags]
        for option in [each for each in asked if each.isalpha() and each not in options][:1]:
            self.journal.note(journal.Seen(signs.lacks_option(use.real_target, option)))
        return options

    def copies_of(self, *values: bytes) -> list[str]:
        """Return the files that hold one of these, on the node or in the plugin's own mounts."""
        if copies := self.secrets.copies_of(values):
            self.journal.note(journal.Seen(signs.copied(values[0], copies)))
        return copies
