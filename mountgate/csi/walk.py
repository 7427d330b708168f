"""Make a kubelet's calls in any order, and require after each that every pod keeps its volume."""

import posixpath
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

from mountgate.csi.messages import APPLIES_MOUNT_GROUP
from mountgate.csi.node import CsiNode
from mountgate.csi.publication import Call, Publication
from mountgate.csi.steps import Stepped
from mountgate.csi.volume import CsiVolume
from mountgate.errors import SecretLeak, Violation
from mountgate.node.stepping.plan import Fault
from mountgate.text import first_of

Mishap = Literal["", "repeated", "unmounted", "busy", "doubled", "mount-inside", "links"]
Sequel = Literal["retry", "read-only", "give-up"]


class CsiWalk:
    """Calls to a CSI plugin: the `csi_walk` fixture. Pods and volumes go by numbers. An operation
    on a pod that is not there does nothing."""

    def __init__(self, csi: CsiNode) -> None:
        self._csi = csi
        self._volumes: dict[int, CsiVolume] = {}
        self._pods: dict[int, Publication] = {}
        self._publisher: dict[Publication, int] = {}
        self._secrets: list[str] = []

    def publish(self, pod: int, volume: int, read_only: bool = False) -> None:
        """Give a volume to a new pod, which writes to it if it can."""
        if pod not in self._pods:
            use = self._csi.use(self._volume(volume), read_only=read_only)
            self._pods[pod] = use.set_up().write_data()
            self._publisher[use] = self._csi.plugin.pid
            self._judge()

    def republish(self, pod: int, restage: bool = False) -> None:
        """Publish again. A kubelet that has restarted stages again too."""
        if use := self._pods.get(pod):
            before = len(self._csi.node.mounts())
            if restage:
                use.volume.staged = "uncertain"
            use.set_up().republish()
            if len(self._csi.node.mounts()) > before:
                raise Violation("Publishing the same volume again has added a mount.")
            self._judge()

    def delete(self, pod: int, mishap: Mishap = "") -> None:
        """Unpublish: `repeated`, or a target that is `unmounted`, `busy`, `doubled`, or has a
        `mount-inside` or `links` that lead out."""
        if use := self._pods.pop(pod, None):
            with self._befallen(use, mishap):
                if use.unpublish().ok:
                    self._assert_removed(use)
            use.tear_down()
            if mishap == "repeated":
                if not (answer := use.unpublish()).ok:
                    raise Violation(f"Called a second time, {answer}.")
                use.doubt().tear_down()
            self._judge()

    def undo_unmade(self, volume: int) -> None:
        """Undo a publish that timed out before it arrived."""
        self._csi.use(self._volume(volume)).doubt().tear_down()
        self._judge()

    def restart_plugin(self, kill: bool = False, keep_socket: bool = False) -> None:
        """Replace the plugin's container."""
        self._csi.restart_plugin(kill=kill, keep_socket=keep_socket)
        self._judge()

    def reboot(self, *deleted: int) -> None:
        """Reboot. These pods are deleted meanwhile, and the others are set up again."""
        self._csi.reboot()
        for pod, use in list(self._pods.items()):
            if pod in deleted:
                self._pods.pop(pod).tear_down()
            else:
                use.set_up()
        self._judge()

    def interrupt(self, volume: int, call: Stepped, fault: Fault, then: Sequel = "retry") -> None:
        """Meet a fault at each step of a call for a further pod. That pod is to `retry`, to
        retry a `read-only` publish, or to `give-up`."""
        chosen = self._volume(volume)
        is_staging = call in ("stage", "unstage")
        if is_staging and (not self._csi.example.is_staged or self._csi.users_of(chosen)):
            return
        for use in self._csi.interrupted(chosen, call, fault, read_only=then == "read-only"):
            if call == "republish":
                use.assert_published()
            if not call.startswith("un") and then != "give-up":
                self._assert_as_asked(use.set_up())
            use.tear_down()
        self._judge()

    def overtake(self, call: Call, first: int, second: int | None = None) -> None:
        """Let a call be overtaken at each step, by one for another pod or else by its own retry."""

        def pair() -> tuple[Publication, Publication]:
            one = self._csi.use(self._volume(first))
            return one, one if second is None else self._csi.use(self._volume(second))

        alone = self._csi.use(self._volume(first)).set_up()
        height = len(alone.mounts())
        alone.tear_down()
        for uses in map(dict.fromkeys, self._csi.overtaken(call, pair)):
            for use in uses if call == "publish" else ():
                use.set_up().assert_at_most(height)
            for use in uses:
                use.tear_down()
        self._judge()

    def run(self, volume: int, nested: bool = False, fs_group: int | None = None) -> None:
        """Run a container through a republish, with a mount in its volume or with an fsGroup."""
        csi = self._csi.republishing()
        fs_group = fs_group if csi.offers(APPLIES_MOUNT_GROUP) else None
        cache = "/data/cache" if nested and csi.example.is_writable else None
        use = csi.use(self._volume(volume), fs_group=fs_group)
        pod = csi.run(use, nested=cache, user=fs_group and 1000)
        if csi.example.is_writable and pod.try_creating(f"/data/{use.requests.uid}") != "accepted":
            raise Violation("The container cannot write to its volume.")
        csi.sync()
        pod.assert_same_mount_points()
        csi.delete(pod)
        self._judge()

    def rotate(self) -> None:
        """Publish with a new secret, republish with another, and unpublish. Neither may stray."""
        old, new = (f"secret-{len(self._secrets) + n}-of-a-passing-pod" for n in range(2))
        csi = self._csi
        csi.require(not csi.example.source.is_static or not self._pods, "a second volume")
        with csi.unless_refused("taking a further secret"):
            use = csi.use(csi.volume_with_secret(old, name="passing")).attempt_set_up()
        if any(use.files_holding(earlier.encode()) for earlier in self._secrets):
            raise SecretLeak("A pod's volume holds the secret of another pod.")
        self._secrets += [old, new]
        csi.assert_secrets_are_kept()
        use.rotate(old, new)
        use.tear_down()
        if not use.requests.source.handle and (copies := csi.copies_of(old.encode())):
            files = [f"+ {path}" for path in copies]
            raise SecretLeak(f"The secret is still in {first_of(copies)}.", files=files)
        self._judge()

    def _volume(self, number: int) -> CsiVolume:
        if number not in self._volumes:
            self._volumes[number] = self._csi.volume()
        return self._volumes[number]

    def _befallen(self, use: Publication, mishap: Mishap) -> AbstractContextManager[None]:
        csi = self._csi
        match mishap:
            case "unmounted":
                csi.unmount(use.real_target)
            case "doubled":
                csi.mount_again(use.real_target)
            case "busy":
                return csi.busy(use.real_target)
            case "mount-inside" if csi.users_of(use.volume) == [use]:
                return csi.mounted_inside(use)
            case "links" if csi.example.is_writable and not use.read_only:
                use.link_to_canaries()
        return nullcontext()

    def _assert_removed(self, use: Publication) -> None:
        use.assert_unpublished()
        if use.real_target in self._csi.node.entries(posixpath.dirname(use.real_target)):
            raise Violation("NodeUnpublishVolume said OK, but did not remove `target_path`.")

    def _assert_as_asked(self, use: Publication) -> None:
        use.assert_published()
        if use.read_only and "ro" not in self._csi.options(use):
            raise Violation("A target that was published `readonly` is writable.")

    def _judge(self) -> None:
        for use in self._pods.values():
            # A remount shows only to the plugin that has made it, and not to its successor.
            if self._publisher[use] == self._csi.plugin.pid:
                self._assert_as_asked(use)
            else:
                use.assert_published()
            others = (each for each in self._csi.volumes if each is not use.volume)
            strays = (f"{use.real_target}/{name}" for each in others for name in each.data)
            if self._csi.node.files(*strays):
                raise Violation("A file that was written to one volume is in another.")
