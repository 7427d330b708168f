"""One volume in one pod: the kubelet's calls, and what must hold once they have said OK."""

import contextlib
import os
import posixpath
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self

from mountgate.csi import messages
from mountgate.csi.messages import Answer, Map, Request
from mountgate.csi.requests import Requests
from mountgate.csi.volumes import Source
from mountgate.errors import Crash, DataLoss, Unsupported, Violation
from mountgate.kernel import mountinfo
from mountgate.kernel.mountinfo import Mount, is_within
from mountgate.observe import files, publications
from mountgate.observe.publications import Contents, content_of
from mountgate.planting import pod_directories
from mountgate.spec.secrets import Needles

if TYPE_CHECKING:
    from mountgate.harness.csi.node import CsiNode

Call = Literal["stage", "publish", "unpublish", "unstage"]
State = Literal["no", "uncertain", "yes"]
"""What the kubelet believes. It undoes a call after an uncertain error, not after a final one."""

_FIRST_PAUSE = 0.01
_PATIENCE = {"final": 0.6, "uncertain": 7.5}
"""For how many seconds a call is repeated after each kind of error."""


class Refused(Violation):
    """The plugin answers a valid call with an error, however often it is asked."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(f"{answer}, and goes on failing.")
        self.answer = answer

    def __reduce__(self) -> tuple[type["Refused"], tuple[Answer]]:
        return Refused, (self.answer,)


def retried(call: Callable[[], Answer]) -> Answer:
    """Repeat a call until it says OK, as the kubelet does, but with shorter pauses."""
    paused, pause = 0.0, _FIRST_PAUSE
    while not (answer := call()).ok:
        if paused > _PATIENCE["uncertain" if answer.code in messages.UNCERTAIN else "final"]:
            raise Refused(answer)
        time.sleep(pause)
        paused, pause = paused + pause, pause * 2
    return answer


def _believed(answer: Answer, before: State) -> State:
    if answer.ok:
        return "yes"
    return "uncertain" if answer.code in messages.UNCERTAIN and before == "no" else before


@dataclass(eq=False)
class CsiVolume:
    """A volume of the plugin. An inline one is a new volume in each pod."""

    source: Source
    """Its handle, attributes, secrets and mount flags."""
    name: str
    """Its name in a pod."""
    is_attached: bool = False
    """Whether ControllerPublishVolume was called for it."""
    publish_context: Map = field(default_factory=dict)
    """What that call returned."""
    data: dict[str, bytes] = field(default_factory=dict)
    """What pods have written to it, if it is persistent."""
    written_on: tuple[str, str] | None = None
    """The device and the directory that they wrote to."""
    staged: State = "no"
    """Whether the kubelet believes that it is staged."""


class Publication:
    """One volume in one pod. Its calls do to the node's directories what the kubelet's do."""

    def __init__(self, csi: "CsiNode", volume: CsiVolume, requests: Requests) -> None:
        self.csi = csi
        self.volume = volume
        self.requests = requests
        """Builds its calls: `stage()`, `publish()`, `unpublish()` and `unstage()`."""
        self.published: State = "no"
        self.data = volume.data if requests.source.handle else {}
        self._last_word = "The kubelet has deleted the pod"
        self._was_mounted = False
        self._call = csi.node.sandbox.call

    @property
    def target(self) -> str:
        """The target path, as the plugin is told it."""
        return self.requests.target

    @property
    def staging(self) -> str:
        """The staging path, as the plugin is told it. It is empty if there is no staging."""
        return self.requests.staging

    @property
    def real_target(self) -> str:
        """The target without links, as the node's mount table has it."""
        return replace(self.requests, root=self.csi.node.root.real).target

    @property
    def real_staging(self) -> str:
        """The staging path without links."""
        return replace(self.requests, root=self.csi.node.root.real).staging

    @property
    def read_only(self) -> bool:
        """Whether it asks for `readonly`."""
        return self.requests.source.read_only

    def request_for(self, call: Call) -> Request:
        """Do what the kubelet does before a call, and return the call's request."""
        request: Request = getattr(self.requests, call)()
        if call in ("stage", "publish"):
            path = self.staging if call == "stage" else self.target
            data = self.requests.volume_data(path)
            self._call(pod_directories.prepare, path, data, with_path=call == "stage")
        if call != "unpublish":
            self.csi.plugin.node_capabilities()
        return request

    def note(self, call: Call, answer: Answer) -> Answer:
        """Take an answer as the kubelet does. After a final error it removes an empty target."""
        if call == "stage":
            self.volume.staged = _believed(answer, self.volume.staged)
        elif call == "publish":
            self.published, self._was_mounted = _believed(answer, self.published), False
            self._last_word = f"After a publish's {answer.code} the kubelet unpublishes nothing"
            if self.published == "no":
                with contextlib.suppress(OSError):
                    self._call(os.rmdir, self.target)
        elif call == "unpublish":
            self.published = "no" if answer.ok else self.published
            self._last_word = f"NodeUnpublishVolume said {answer.code}"
        elif answer.ok:
            self.volume.staged = "no"
        return answer

    def _once(self, call: Call) -> Answer:
        request = self.request_for(call)
        try:
            (answer,) = self.csi.plugin.call(request)
        except Crash:
            self.note(call, Answer(type(request).__name__, "UNAVAILABLE"))
            raise
        return self.note(call, answer)

    def stage(self) -> Answer:
        """Call NodeStageVolume once. The answer has `ok`, `code` and `text`."""
        return self._once("stage")

    def publish(self) -> Answer:
        """Call NodePublishVolume once."""
        return self._once("publish")

    def unpublish(self) -> Answer:
        """Call NodeUnpublishVolume once."""
        return self._once("unpublish")

    def unstage(self) -> Answer:
        """Call NodeUnstageVolume once."""
        return self._once("unstage")

    def until_ok(self, call: Callable[[], Answer]) -> None:
        """Repeat one of those calls as the kubelet does, and fail if it never says OK."""
        retried(call)

    def doubt(self) -> Self:
        """Be a kubelet that has lost track, and will unpublish and unstage to be sure."""
        self.request_for("publish")
        self.published = "uncertain"
        self.volume.staged = "uncertain" if self.volume.staged == "no" else "yes"
        return self

    def abandon(self) -> None:
        """Unpublish once, whatever comes of it, and forget the target."""
        self.unpublish()
        self.csi.unmount(self.real_target)
        self.published = "no"

    def attempt_set_up(self) -> Self:
        """Stage and publish, until the plugin has said OK to each. Judge nothing."""
        if self.staging and self.volume.staged != "yes":
            retried(self.stage)
        if self.published != "yes":
            with self.unless_second_pod_is_refused():
                retried(self.publish)
        return self

    @contextlib.contextmanager
    def unless_second_pod_is_refused(self) -> Iterator[None]:
        """End as unsupported on such a refusal, which is allowed if the access mode is for one."""
        others = [use for use in self.csi.users_of(self.volume) if use is not self]
        try:
            yield
        except Refused as refusal:
            is_for_one = self.requests.publish().volume_capability.access_mode.mode in (1, 6)
            is_shared = self.volume.source.handle and others
            if is_shared and is_for_one and refusal.answer.code == "FAILED_PRECONDITION":
                raise Unsupported(str(refusal), "a volume that two pods may share") from None
            raise

    def set_up(self) -> Self:
        """Do as `attempt_set_up` does, and then `assert_published`."""
        self.attempt_set_up().assert_published()
        return self

    def republish(self) -> None:
        """Publish again. The target must keep its mounts, and go on showing the same directory."""
        before = self.mounts()
        retried(self.publish)
        self.assert_same_mounts(before)
        self.assert_published()

    def rotate(self, old: str, new: str) -> None:
        """Publish again with a secret replaced. The files may change, and the mounts may not."""
        source, before = self.requests.source, self.mounts()
        values = {k: v.replace(old, new) for k, v in source.secrets["node-publish"].items()}
        secrets = {**source.secrets, "node-publish": values}
        self.csi.harm.note_secrets(values.values())
        self.requests = replace(self.requests, source=replace(source, secrets=secrets))
        retried(self.publish)
        self.assert_same_mounts(before)

    def _unpublish_or_find_gone(self) -> Answer:
        """The specification has an inline volume that is gone answer both OK and NOT_FOUND."""
        answer = self.unpublish()
        if answer.code == "NOT_FOUND" and not self.requests.source.handle and not self.mounts():
            self.published = "no"
            return answer._replace(code="OK")
        return answer

    def withdraw(self) -> None:
        """Unpublish if the kubelet would, and then `assert_unpublished`."""
        if self.published != "no":
            retried(self._unpublish_or_find_gone)
        self.assert_unpublished()
        self._call(pod_directories.remove, self.target)

    def tear_down(self) -> None:
        """Do as `withdraw` does. If no other pod uses the volume, unstage it too."""
        self.withdraw()
        if self.staging and not self.csi.users_of(self.volume):
            if self.volume.staged != "no":
                retried(self.unstage)
            self.assert_unstaged()
            self._call(pod_directories.remove, self.staging)

    def mounts(self) -> list[Mount]:
        """Return the node's mounts on the target, bottom first."""
        return self._call(mountinfo.read).stack(self.real_target)

    def assert_mounted(self) -> Mount:
        """Return the topmost mount on the target, and fail if there is none."""
        if not (stack := self.mounts()):
            raise Violation(
                "A volume that a pod still uses has lost its mount."
                if self._was_mounted
                else "NodePublishVolume said OK, but nothing is mounted on the target.",
                mounts=[f"- {self.real_target}"],
            )
        self._was_mounted = True
        return stack[-1]

    def assert_published(self) -> None:
        """Fail unless the target is mounted, with the pods' data and a clean publish's files."""
        mount = self.assert_mounted()
        self.assert_holds(self._call(publications.contents, self.real_target, self.names), mount)
        is_read_only = mount.read_only or "ro" in mount.super_options
        if is_read_only and self.csi.example.is_writable and not self.read_only:
            raise Violation(
                "A volume that was published writable is read-only.", mounts=[f"! {mount}"]
            )

    @property
    def names(self) -> list[str]:
        """The files that it should hold."""
        return [*self.data, *self.csi.example.files]

    def assert_holds(self, seen: Contents, mount: Mount, place: str = "the target") -> None:
        """Fail unless these files, which were seen on this mount, are all that it should hold."""
        for name, data in self.data.items():
            if seen.get(name) != content_of(data):
                is_same = self.volume.written_on == mount.origin
                raise (DataLoss if is_same else Violation)(
                    f"{name}, which a pod has written to the volume, is gone from {place}.",
                    files=[f"- {name}"],
                )
        others = {name: content for name, content in seen.items() if name not in self.data}
        if difference := self.csi.example.difference(others):
            name, how = difference
            raise Violation(
                f"The plugin said OK, but {name} {how} in {place}. A clean publish has it.",
                files=[f"- {name}"],
            )

    def assert_at_most(self, height: int) -> None:
        """Fail if the target has more mounts than this."""
        if surplus := (now := self.mounts())[height:]:
            raise Violation(
                f"The target has {len(now)} mounts, where one publish makes {height}.",
                mounts=[f"+ {mount}" for mount in surplus],
            )

    def assert_same_mounts(self, before: list[Mount]) -> None:
        """Fail if the target has more mounts than these, or shows another directory."""
        mount = self.assert_mounted()
        self.assert_at_most(len(before))
        if before and (mount.deleted or mount.origin != before[-1].origin):
            raise Violation(
                "The target shows another directory than before, which cuts a container off.",
                mounts=[f"- {before[-1]}", f"+ {mount}"],
            )

    def assert_unpublished(self) -> None:
        """Fail if anything keeps the kubelet from removing the target's directory."""
        self._assert_removable(self.real_target, self._last_word, "target")

    def assert_unstaged(self) -> None:
        """Fail if anything keeps the kubelet from removing the staging directory."""
        self._assert_removable(self.real_staging, "NodeUnstageVolume said OK", "staging path")

    def _assert_removable(self, path: str, said: str, what: str) -> None:
        parent = posixpath.dirname(path)
        if left := [m for m in self._call(mountinfo.read) if is_within(m.path, parent)]:
            raise Violation(
                f"{said}, but a mount is left on the {what}.",
                mounts=dict.fromkeys(f"+ {mount}" for mount in left),
            )
        own = {path, f"{parent}/{pod_directories.VOLUME_DATA}"}
        if entries := sorted(self._call(files.inventory, parent).keys() - own):
            raise Violation(
                f"{said}, but files are left at the {what}, so the kubelet cannot remove it.",
                files=[f"+ {entry}" for entry in entries],
            )

    def is_same_directory(self, other: "Publication") -> bool:
        """Tell whether another target shows the very directory that this one does."""
        return self.assert_mounted().origin == other.assert_mounted().origin

    def files_holding(self, value: bytes) -> list[str]:
        """Return the files in the target that contain a value, or its base64."""
        return self._call(files.containing, self.real_target, Needles([value]))

    def link_to_canaries(self) -> None:
        """Leave links in the volume, as a pod can, to a file and a directory of another pod."""
        directory = f"{self.csi.node.root.path}/pods/linked-to/volumes/data"
        self.csi.harm.plant(f"{directory}/file")
        self._call(os.symlink, directory, f"{self.real_target}/link-to-directory")
        self._call(os.symlink, f"{directory}/file", f"{self.real_target}/link-to-file")

    def takes_data(self) -> bool:
        """Tell whether a file can be written to it, by writing one."""
        name = f"written-by-{self.requests.pod.pod_name}-{len(self.data)}"
        data = f"the data of {self.requests.uid} {self.volume.name} {len(self.data)}".encode()
        mount = self.assert_mounted()
        try:
            self.csi.node.write(f"{self.real_target}/{name}", data)
        except OSError:
            return False
        self.data[name], self.volume.written_on = data, mount.origin
        return True

    def write_data(self) -> Self:
        """Write a file to it that must then stay, if the plugin's volumes take one."""
        if self.csi.example.is_writable and not self.read_only and not self.takes_data():
            raise Violation("A volume that was published writable takes no file.")
        return self
