"""One pod's life on a node: start, syncs, an update, a restart and deletion."""

import contextlib
import re
from collections.abc import Iterator
from functools import cached_property

from mountgate import harness
from mountgate.commands.replay import advice, causes
from mountgate.commands.replay.checks import image_types
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadContainer, WorkloadMount
from mountgate.commands.replay.standins import StandIn
from mountgate.commands.replay.view import View
from mountgate.errors import Violation
from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel import mounts

_LONGEST_REASON = 200


def _plant(entries: dict[str, bool]) -> None:
    for path, is_directory in entries.items():
        with contextlib.suppress(NotADirectoryError):
            mounts.make_mount_point(path, directory=is_directory)


class Life:
    def __init__(self, node: harness.Node, stand_in: StandIn, is_known: bool) -> None:
        """On a node that `is_known`, a restart can go wrong only where mounts are nested."""
        self.faults: list[WorkloadFault] = []
        self.blamed: set[WorkloadMount] = set()
        """The mounts that have kept a container from starting."""
        self._node, self._stand_in, self._is_known = node, stand_in, is_known

    def run(self, cycles: int) -> None:
        node, stand_in = self._node, self._stand_in
        if entries := stand_in.host_entries():
            node.sandbox.call(_plant, entries)
        pod = node.submit([*stand_in.objects(0), stand_in.pod(0)])
        views = {}
        for container, own in stand_in.containers.items():
            if (running := pod.containers[container.name]).is_running():
                views[container] = view = View(running, own)
                self.faults += [*view.compare(""), *view.try_access(stand_in.has_ids)]
            else:
                self.faults += self._of_first_refusal(own, running.refusal)
        lasting = {container: view for container, view in views.items() if container.is_lasting}
        updated = stand_in.objects(1)
        if lasting and not self.blamed:
            self._live(lasting, cycles, updated)
        directories = node.pod_directories()
        node.delete(pod.document, *updated)
        node.sync()
        self._look_for_remains(pod, directories)

    def _live(
        self, views: dict[WorkloadContainer, View], cycles: int, updated: list[Document]
    ) -> None:
        node, stand_in = self._node, self._stand_in
        for cycle in range(1, cycles + 1):
            node.sync()
            for view in views.values():
                self.faults += view.compare(f" after sync {cycle}")
        node.apply(*updated, stand_in.pod(1))
        node.sync()
        for container, view in views.items():
            self.faults += view.compare(" after an update", version=1)
            if self._is_known and not any(mount.outer for mount in stand_in.containers[container]):
                continue
            view.container.restart()
            if view.container.is_running():
                self.faults += view.compare(" after a restart", version=1, restarted=True)
            else:
                refusal = view.container.refusal
                mount = causes.of_refusal(refusal, stand_in.containers[container])
                words = "cannot start again after an update"
                self.faults.append(_refused(mount, words, refusal, causes.of_nesting(mount)))

    @cached_property
    def _unfilled(self) -> dict[WorkloadMount, list[WorkloadFault]]:
        return {mount: [*causes.of_unfilled_volume(mount)] for mount in self._stand_in.mounts}

    def _of_first_refusal(self, own: list[WorkloadMount], refusal: str) -> Iterator[WorkloadFault]:
        if any(self._unfilled.values()):
            for mount in filter(self._unfilled.get, own):
                self.blamed.add(mount)
                yield from self._unfilled[mount]
            return
        if conflicts := {mount: fault for mount in own if (fault := image_types.conflict(mount))}:
            self.blamed.update(conflicts)
            yield from conflicts.values()
            return
        self.blamed.add(mount := causes.of_refusal(refusal, own))
        if not causes.meets_stand_in_image(mount):
            remedy = causes.of_nesting(mount) if mount.outer else advice.OTHER_PATH
            yield _refused(mount, "cannot start", refusal, remedy)

    def _look_for_remains(self, pod: harness.Pod, directories: list[str]) -> None:
        try:
            for directory in directories:
                pod.assert_gone(directory)
        except Violation as violation:
            first = self._stand_in.layout.mounts[0]
            self.faults.append(first.fault("left-behind", str(violation), advice.NODE_FAULT))


def _refused(
    mount: WorkloadMount, failure: str, refusal: str, remedy: advice.Advice
) -> WorkloadFault:
    reason = re.sub(r"/\S*/pods/[0-9a-f-]{36}", "…", refusal)
    reason = reason if len(reason) < _LONGEST_REASON else f"…{reason[-_LONGEST_REASON:]}"
    return mount.fault("cannot-start", f"The container {failure}: {reason.rstrip('.')}.", remedy)
