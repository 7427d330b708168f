"""Make the kubelet's calls for one volume in one pod, and believe their answers as it does."""

import contextlib
import posixpath
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, Self

from mountgate.csi import beliefs, journal, kubelet_chores, pod_directories, signs
from mountgate.csi.beliefs import State
from mountgate.csi.messages import Answer, Request
from mountgate.csi.node_with_plugin import NodeWithPlugin
from mountgate.csi.requests import Requests
from mountgate.csi.retries import CallRefused, retried
from mountgate.csi.target import Target
from mountgate.csi.volume import CsiVolume
from mountgate.errors import Crash, Timeout, Unsupported, Violation

Call = Literal["stage", "publish", "unpublish", "unstage"]

_SHARED = "a volume that two pods may share"


class Publication(Target):
    """A target with the kubelet's calls, which do to the node's directories what its own do."""

    def __init__(
        self,
        csi: NodeWithPlugin,
        volume: CsiVolume,
        requests: Requests,
        on_node: list["Publication"],
    ) -> None:
        super().__init__(csi, volume, requests)
        self.published: State = "no"
        """Whether the kubelet believes that it is published."""
        self._on_node = on_node

    def hand_over_disk(self) -> None:
        # The plugin is about to be told of the volume, so its disk must be attached.
        if self.volume.disk:
            slot = self.volume.disk.hand_over(raw=self.requests.source.is_raw)
            self.requests = replace(self.requests, slot=slot)

    def take_back_disk(self) -> None:
        if self.volume.disk:
            self.volume.disk.assert_free(self._last_word)
            self.volume.disk.detach()

    def request_for(self, call: Call) -> Request:
        """Do what the kubelet does before a call, and return the call's request."""
        if call in ("stage", "publish"):
            self._require_room()
            self.hand_over_disk()
        elif call == "unstage":
            self.assert_kubelet_would_unstage()
        request: Request = getattr(self.requests, call)()
        self._prepare(call)
        for supply in self.csi.plugin.supplies:
            supply.before(call, self.requests)
        if call == "unpublish":
            self.is_wanted = False  # An inline volume's data may go with it.
        else:
            self.csi.plugin.node_capabilities()
        return request

    @property
    def _others(self) -> list["Publication"]:
        """Those of the same volume that the kubelet would still unpublish."""
        return [
            use
            for use in self._on_node
            if use.requests.volume_id == self.requests.volume_id
            if use is not self and use.published != "no"
        ]

    def _require_room(self) -> None:
        if self.requests.source.access_mode == "ReadWriteOncePod" and self._others:
            raise Unsupported("The kubelet gives a ReadWriteOncePod volume to one pod.", _SHARED)

    def assert_kubelet_would_unstage(self) -> None:
        """Fail if what is staged has another mount on the node, for which the kubelet waits."""
        if self.requests.source.is_raw or not self.staging:
            return
        in_use = tuple(use.requests.uid for use in (self, *self._others) if use.published != "no")
        found = self._call(kubelet_chores.other_mounts_of, self.real_staging)
        if left := [each for each in found if not any(uid in each.path for uid in in_use)]:
            failure = Violation(
                "The kubelet will never call NodeUnstageVolume, so the volume can never leave this "
                "node: what is on the staging path is also mounted elsewhere.",
                mounts=[f"+ {mount}" for mount in left],
            )
            raise self._shown(signs.mounted(left[0].path), failure)

    def _prepare(self, call: Call) -> None:
        if call in ("stage", "publish"):
            path = self.staging if call == "stage" else self.target
            data = self.requests.volume_data(path)
            self._call(pod_directories.prepare, path, data, with_path=call == "stage")
        if call == "publish" and self.requests.source.handle and not self.staging:
            self._call(pod_directories.make_directories, self.requests.place_to_stage)

    def _forget_volume(self) -> None:
        """Remove what else the kubelet has made for a volume, once no pod has it."""

    def _remove(self, path: str) -> None:
        self._call(pod_directories.remove_tree, posixpath.dirname(path))

    def note(self, call: Call, answer: Answer) -> Answer:
        """Take an answer as the kubelet does. After a final error it removes an empty target."""
        if call == "stage":
            self.volume.staged = beliefs.after_setting_up(answer, self.volume.staged)
            self._last_word_on_staging = (
                f"NodeStageVolume said {answer.code}, so the kubelet will not unstage"
            )
        elif call == "publish":
            self.published = beliefs.after_setting_up(answer, self.published)
            self._was_mounted = False
            self._last_word = (
                f"NodePublishVolume said {answer.code}, so the kubelet will not unpublish"
            )
            if self.published == "no":
                with contextlib.suppress(OSError):
                    self._call(pod_directories.remove_directory, self.target)
        elif call == "unpublish":
            self.published = beliefs.after_undoing(answer, self.published)
            self._last_word = f"NodeUnpublishVolume said {answer.code}"
        else:
            self.volume.staged = beliefs.after_undoing(answer, self.volume.staged)
            self._last_word_on_staging = f"NodeUnstageVolume said {answer.code}"
        for supply in self.csi.plugin.supplies:
            supply.after(call, self.requests, answer)
        if call == "publish" and answer.ok and (group := self.requests.group_to_apply) is not None:
            self._call(kubelet_chores.give_to_group, self.real_target, group)
        return answer

    def _once(self, call: Call) -> Answer:
        request = self.request_for(call)
        try:
            (answer,) = self.csi.plugin.call(request)
        except (Crash, Timeout) as failure:
            code = "UNAVAILABLE" if isinstance(failure, Crash) else "DEADLINE_EXCEEDED"
            self.note(call, Answer(type(request).__name__, code))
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

    def expand(self, size: int) -> Answer:
        """Call NodeExpandVolume once, for a size in bytes."""
        self.csi.plugin.node_capabilities()
        return self.csi.plugin.call(self.requests.expand(size))[0]

    def statistics(self) -> Answer:
        """Call NodeGetVolumeStats once. The answer's `reply` has a list, `usage`."""
        self.csi.plugin.node_capabilities()
        return self.csi.plugin.call(self.requests.statistics())[0]

    def until_ok(self, call: Callable[[], Answer]) -> Answer:
        """Repeat one of those calls as the kubelet does, and fail if it never says OK."""
        patience = max((each.patience for each in self.csi.plugin.supplies), default=0)
        self.csi.journal.note(journal.Insisted())
        try:
            return retried(call, max(self.csi.stubs_are_up, time.monotonic() + patience))
        except CallRefused as refusal:
            self.csi.plugin.advise(refusal)
            raise

    def doubt(self) -> Self:
        """Act as a kubelet that has lost track, and so will unpublish and unstage to be sure."""
        self.request_for("publish")
        self.published = "uncertain"
        self.volume.staged = "yes" if self.volume.staged == "yes" else "uncertain"
        return self

    def abandon(self) -> None:
        """Unpublish once, whatever comes of it, and forget the target."""
        self.unpublish()
        self.csi.unmount(self.real_target)
        self.published = "no"

    def attempt_set_up(self) -> Self:
        """Stage and publish, until the plugin has said OK to each. Judge nothing."""
        if self.staging and self.volume.staged != "yes":
            self.until_ok(self.stage)
        if self.published != "yes":
            with self.unless_second_pod_is_refused():
                self.until_ok(self.publish)
        return self

    @contextlib.contextmanager
    def unless_second_pod_is_refused(self) -> Iterator[None]:
        """End as unsupported on such a refusal, which is allowed if the access mode is for one."""
        self._require_room()
        others = self._others
        try:
            yield
        except CallRefused as refusal:
            is_for_one = self.requests.publish().volume_capability.access_mode.mode in (1, 6)
            if others and is_for_one and refusal.answer.code == "FAILED_PRECONDITION":
                raise Unsupported(str(refusal), _SHARED) from None
            raise

    def set_up(self) -> Self:
        """Do as `attempt_set_up` does, and then `assert_published`."""
        self.attempt_set_up().assert_published()
        return self

    def republish(self) -> None:
        """Publish again. The target must keep its mounts, and go on showing the same directory."""
        before = self.mounts()
        self.until_ok(self.publish)
        self.assert_same_mounts(before)
        self.assert_published()

    def rotate(self, old: str, new: str) -> None:
        """Publish again with a secret replaced. The files may change, and the mounts may not."""
        source, before = self.requests.source, self.mounts()
        values = {k: v.replace(old, new) for k, v in source.secrets["node-publish"].items()}
        secrets = {**source.secrets, "node-publish": values}
        self.requests = replace(self.requests, source=replace(source, secrets=secrets))
        self.csi.secrets.note(self.requests.source)
        self.until_ok(self.publish)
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
            self.until_ok(self._unpublish_or_find_gone)
        self.assert_unpublished()
        self._remove(self.target)

    def tear_down(self) -> None:
        """Do as `withdraw` does. If no other pod uses the volume, unstage and detach it."""
        self.withdraw()
        if users(self.volume, self._on_node):
            return
        if self.staging:
            if self.volume.staged != "no":
                self.until_ok(self.unstage)
            self.assert_unstaged()
            self._remove(self.staging)
        self._forget_volume()
        self.take_back_disk()
        is_in_use = any(use.published != "no" for use in self._on_node)
        is_staged = any(use.staging and use.volume.staged != "no" for use in self._on_node)
        if not (is_in_use or is_staged or any(disk.slot for disk in self.csi.disks)):
            self.csi.journal.note(journal.AtRest())


def users(volume: CsiVolume, publications: list[Publication]) -> list[Publication]:
    return [use for use in publications if use.volume is volume and use.published != "no"]
