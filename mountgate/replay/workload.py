"""One workload's life on a node: start, syncs, an update, a restart and deletion."""

import contextlib
import posixpath
import re
import stat
from functools import partial

from msgspec.structs import replace

from mountgate.errors import Violation
from mountgate.harness import Container, Node, Pod
from mountgate.kernel import mounts
from mountgate.manifest import expected, objects
from mountgate.observe import container as observe
from mountgate.observe import files
from mountgate.replay import causes, findings
from mountgate.replay.causes import MountRequest
from mountgate.replay.findings import Advice, Finding
from mountgate.replay.standins import StandIn, real

MOST_FILES = 100_000


def _requests(stand_in: StandIn) -> dict[str, list[MountRequest]]:
    """By container."""
    old, new = (objects.parse(stand_in.pod(version)) for version in (0, 1))
    assert isinstance(old, objects.Pod)
    assert isinstance(new, objects.Pod)
    volumes = {volume.name: volume for volume in old.spec.volumes}
    before, after = stand_in.volumes.contents(0), stand_in.volumes.contents(1)
    requests: dict[str, list[MountRequest]] = {
        container.name: [] for container in old.spec.containers
    }
    count = 0
    for container in old.spec.containers:
        for mount in container.volume_mounts:
            origin = stand_in.origins[container.name, mount.mount_path]
            asked = expected.files(mount, old, before), expected.files(mount, new, after)
            whole = expected.files(replace(mount, sub_path=""), old, before)
            requests[container.name].append(
                MountRequest(mount, volumes[mount.name], origin, *asked, whole)
            )
            if (count := count + len(whole)) > MOST_FILES:
                raise origin.place.refusal(f"This pod mounts more than {MOST_FILES:,} files.")
    return requests


def _listed(paths: list[str]) -> str:
    return paths[0] + (f" (and {len(paths) - 1} more)" if paths[1:] else "")


class WorkloadReplay:
    def __init__(self, node: Node, stand_in: StandIn) -> None:
        self._node, self._stand_in = node, stand_in
        self._requests = _requests(stand_in)
        self._found: dict[tuple[str, str, str], Finding] = {}
        self._spent: set[tuple[str, str]] = set()
        """Containers and paths that have had a finding, so that one cause makes one."""

    def run(self, cycles: int) -> list[Finding]:
        node, stand_in = self._node, self._stand_in
        self._plant_stand_ins()
        pod = node.submit([*stand_in.volumes.objects(0), stand_in.pod(0)])
        running = [
            each for each in pod.containers.values() if self._has_started(each, "cannot start")
        ]
        for container in running:
            self._compare(container, "")
            self._try_access(container)
        lasting = [each for each in running if each.name not in stand_in.short_lived]
        if lasting:
            self._live(lasting, cycles)
        directory = node.pod_directories()
        pod.delete()
        node.delete(*stand_in.volumes.objects(1))
        node.sync()
        self._look_for_remains(pod, directory)
        return sorted(self._found.values(), key=lambda finding: (finding.line, finding.container))

    def _live(self, containers: list[Container], cycles: int) -> None:
        node, stand_in = self._node, self._stand_in
        for cycle in range(1, cycles + 1):
            node.sync()
            for container in containers:
                self._compare(container, f" after sync {cycle}")
        node.apply(*stand_in.volumes.objects(1), stand_in.pod(1))
        node.sync()
        for container in containers:
            self._compare(container, " after an update", updated=True)
            container.restart()
            if self._has_started(container, "cannot start again after an update"):
                self._compare(container, " after a restart", updated=True, restarted=True)

    def _plant_stand_ins(self) -> None:
        """What a claim or a host holds is unknown, so it is given the mount points it needs."""
        for requests in self._requests.values():
            for request in requests:
                if own := request.volume.host_path:
                    self._node.sandbox.call(
                        mounts.make_mount_point, own.path, directory=not request.is_file
                    )
            for request in sorted(requests, key=lambda request: len(request.path)):
                outer = causes.outer_of(request, requests)
                if outer and outer.volume.host_path and not outer.is_file:
                    below = posixpath.relpath(real(request.path), real(outer.path))
                    point = posixpath.join(outer.volume.host_path.path, outer.mount.sub_path, below)
                    with contextlib.suppress(NotADirectoryError):
                        self._node.sandbox.call(
                            mounts.make_mount_point, point, directory=not request.is_file
                        )

    def _note(
        self,
        kind: str,
        container: str,
        request: MountRequest,
        path: str,
        message: str,
        advice: Advice,
    ) -> None:
        finding = Finding(
            kind=kind,
            severity="warning" if kind in findings.WARNINGS else "break",
            file=request.origin.place.file,
            line=request.origin.place.line,
            workload=self._stand_in.workload.title,
            container=container,
            path=path,
            message=message,
            report=advice.report,
            suggestion=advice.suggestion,
        )
        self._found.setdefault((kind, container, request.path), finding)

    def _has_started(self, container: Container, failure: str) -> bool:
        if container.is_running():
            return True
        requests = self._requests[container.name]
        if blame := causes.of_unfilled_volume(requests):
            self._note_refusal(container, failure, *blame)
        elif not any(map(causes.of_unfilled_volume, self._requests.values())):
            self._note_refusal(container, failure, *causes.of_refusal(container.refusal, requests))
        return False

    def _note_refusal(
        self, container: Container, failure: str, request: MountRequest, advice: Advice
    ) -> None:
        reason = re.sub(r"/\S*/pods/[0-9a-f-]{36}", "…", container.refusal)
        reason = reason if len(reason) < 200 else f"…{reason[-200:]}"
        self._note(
            "cannot-start",
            container.name,
            request,
            request.path,
            f"The container {failure}: {reason}",
            advice,
        )

    def _view(self, container: Container, paths: list[str]) -> files.Files:
        """As root: whether the container's own user may read is a question of its own."""
        work = partial(files.named, *paths)
        return self._node.sandbox.call(observe.look, container.pid, work, as_root=True)

    def _compare(
        self, container: Container, when: str, updated: bool = False, restarted: bool = False
    ) -> None:
        requests = self._requests[container.name]
        gone = container.lost_mount_points()
        seen = self._view(
            container, [p for request in requests for p in (request.path, *dict(request.old))]
        )
        for request in requests:
            if (container.name, request.path) in self._spent:
                continue
            note = partial(self._note_once, container.name, request)
            if gone & {request.path, real(request.path)}:
                message = f"The mount on {request.path} is gone{when}."
                note(
                    "mount-vanishes", [request.path], message, causes.of_nesting(request, requests)
                )
            elif request.has_sub_path and request.volume.from_api and not request.old:
                result = f"{request.path} is {_what(seen.get(request.path))}"
                message = (
                    f"The subPath {request.mount.sub_path!r} is not in the volume, so {result}."
                )
                note("subpath-absent", [request.path], message, findings.ABSENT_SUBPATH)
            else:
                self._compare_files(container.name, request, seen, when, updated, restarted)

    def _compare_files(
        self,
        name: str,
        request: MountRequest,
        seen: files.Files,
        when: str,
        updated: bool,
        restarted: bool,
    ) -> None:
        differing = {
            path
            for path, data in (request.new if updated else request.old)
            if seen.get(path) != data and (name, path) not in self._spent
        }
        stale = (
            [path for path, data in request.old if path in differing and seen.get(path) == data]
            if updated
            else []
        )
        note = partial(self._note_once, name, request)
        if stale and request.has_sub_path and not restarted:
            message = f"{_listed(stale)} gets no update until the container restarts."
            self._note("stale-subpath", name, request, stale[0], message, findings.SUBPATH_FILE)
        elif stale:
            note(
                "update-lost",
                stale,
                f"{_listed(stale)} still has its old content{when}.",
                findings.NODE_FAULT,
            )
        if not (wrong := sorted(differing - {*stale})):
            return
        if updated and request.has_sub_path and not request.is_file and wrong[0] not in seen:
            message = f"The subPath directory {request.path} is emptied by an update."
            note("subpath-emptied", [request.path, *wrong], message, findings.SUBPATH_DIRECTORY)
            return
        advice = causes.of_absence(wrong[0], request, self._requests[name])
        if wrong[0] in seen:
            note(
                "key-hidden",
                wrong,
                f"{_listed(wrong)} is hidden by {_what(seen[wrong[0]])}{when}.",
                advice,
            )
        else:
            note(
                "key-missing",
                wrong,
                f"{_listed(wrong)} is missing from the container{when}.",
                advice,
            )

    def _note_once(
        self,
        name: str,
        request: MountRequest,
        kind: str,
        paths: list[str],
        message: str,
        advice: Advice,
    ) -> None:
        self._spent |= {(name, path) for path in paths}
        self._note(kind, name, request, paths[0], message, advice)

    def _try_access(self, container: Container) -> None:
        name, table = container.name, container.mounts()
        for request in self._requests[name]:
            if request.mount.read_only is False and table.holding(real(request.path)).read_only:
                message = f"`readOnly: false` is ignored: {request.path} is mounted read-only."
                self._note(
                    "read-only-ignored",
                    name,
                    request,
                    request.path,
                    message,
                    findings.ALWAYS_READ_ONLY,
                )
            paths = [path for path, _ in request.old if (name, path) not in self._spent]
            if (
                paths
                and (user := self._stand_in.user(name))
                and (denied := self._denied(container, paths))
            ):
                message = f"The container's user ({user}) cannot read {_listed(denied)}."
                self._note("unreadable", name, request, denied[0], message, findings.NO_ACCESS)

    def _denied(self, container: Container, paths: list[str]) -> list[str]:
        if self._stand_in.has_ids:
            return [
                path
                for path, found in container.read(*paths).items()
                if isinstance(found, files.NotAFile)
            ]
        # With no second user to try it as, go by the modes that the files really have.
        security = self._stand_in.security[container.name]
        in_root_group = 0 in (
            security.get("runAsGroup", 0),
            *security.get("supplementalGroups", ()),
        )
        needed = stat.S_IROTH | stat.S_IRGRP * in_root_group
        return (
            []
            if "fsGroup" in security
            else [p for p in paths if not container.status(p).mode & needed]
        )

    def _look_for_remains(self, pod: Pod, directories: list[str]) -> None:
        try:
            for directory in directories:
                pod.assert_gone(directory)
        except Violation as violation:
            name, requests = next(pair for pair in self._requests.items() if pair[1])
            self._note(
                "left-behind",
                name,
                requests[0],
                requests[0].path,
                str(violation),
                findings.NODE_FAULT,
            )


def _what(found: bytes | files.NotAFile | None) -> str:
    return (
        found.what if isinstance(found, files.NotAFile) else "another file" if found else "absent"
    )
