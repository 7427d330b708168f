"""Compare what a running container sees with what its manifest asks for."""

import stat
from collections.abc import Iterator, Sequence
from functools import cache, partial

from mountgate import harness
from mountgate.commands.replay import advice, causes, rollouts
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadMount
from mountgate.commands.replay.volumes import Object
from mountgate.kube.manifest import placement
from mountgate.node.kernel.identity import ROOT
from mountgate.node.kernel.mountinfo import is_beneath
from mountgate.node.observe import container as observe
from mountgate.node.observe import files


def _what(found: bytes | files.NotAFile | None) -> str:
    if isinstance(found, files.NotAFile):
        return found
    return "another file" if found else "absent"


def _of_file(
    mount: WorkloadMount, path: str, seen: files.Files, is_old: bool, when: str
) -> WorkloadFault:
    if is_old:
        message = f"{path} still has its old content{when}."
        return mount.fault("update-lost", message, advice.NODE_FAULT, path)
    remedy = causes.of_absence(path, mount)
    if path in seen:
        message = f"{path} is hidden by {_what(seen[path])}{when}."
        return mount.fault("key-hidden", message, remedy, path)
    return mount.fault("key-missing", f"{path} is missing from the container{when}.", remedy, path)


class View:
    def __init__(self, container: harness.Container, mounts: Sequence[WorkloadMount]) -> None:
        self.container, self._mounts = container, [*mounts]
        self._workload = mounts[0].layout.workload
        self._told: set[str] = set()
        """The paths that have had a fault, so that each has one."""

    def _look(self) -> files.Files:
        """As root: whether the container's own user may read is a question of its own."""
        paths = [path for mount in self._mounts for path in (mount.path, *dict(mount.files))]
        work = partial(files.named, *paths)
        return self.container.node.sandbox.call(observe.look, self.container.pid, work, ROOT)

    def compare(
        self, when: str, version: int = 0, restarted: bool = False
    ) -> Iterator[WorkloadFault]:
        gone, seen = cache(self.container.lost_mount_points), self._look()
        for mount in [*self._mounts]:
            wrong = {
                path: file
                for path, file in mount.files
                if seen.get(path) != file.object.value(file.key, version) and path not in self._told
            }
            is_emptied = version and mount.sub_path and not mount.is_file and wrong.keys() - seen
            if (wrong or not mount.files) and gone() & {mount.path, mount.point}:
                message = f"The mount on {mount.path} is gone{when}."
                yield mount.fault("mount-vanishes", message, causes.of_nesting(mount))
            elif not mount.files and (outer := self._covering(mount)):
                message = f"The mount on {outer.path} covers {mount.path}, so the container never"
                message += f" sees volume {mount.volume.name}."
                yield mount.fault("mount-covered", message, causes.of_nesting(mount))
            elif mount.is_absent:
                yield self._absent(mount, seen)
            elif is_emptied:
                changed = {file.object for file in wrong.values()}
                if not all(rollouts.follows(self._workload, each) for each in changed):
                    message = f"The subPath directory {mount.path} is emptied by an update."
                    yield mount.fault("subpath-emptied", message, advice.SUBPATH_DIRECTORY)
            else:
                for path, file in wrong.items():
                    is_old = seen.get(path) == file.object.value(file.key, 0)
                    if is_old and mount.sub_path and not restarted:
                        yield from self._of_stale(mount, path, file.object)
                    else:
                        self._told.add(path)
                        yield _of_file(mount, path, seen, is_old, when)
                continue
            self._mounts.remove(mount)

    def _covering(self, mount: WorkloadMount) -> WorkloadMount | None:
        """By way of a link, a mount may land in a directory that is mounted on after it."""
        if not (outer := mount.outer) or is_beneath(mount.path, outer.path):
            return None
        own, around = (self.container.mounts().stack(each.point)[-1:] for each in (mount, outer))
        return outer if own and around and own[0].parent != around[0].id else None

    def _absent(self, mount: WorkloadMount, seen: files.Files) -> WorkloadFault:
        result = f"{mount.path} is {_what(seen.get(mount.path))}"
        message = f"The subPath {mount.sub_path!r} is not in the volume, so {result}."
        projections, doubt = mount.volume.projections, ""
        if mount.path in mount.container.commands.tested:
            doubt = "The container's script tests for it, so that may be meant."
        elif any(each.is_optional for each in projections):
            doubt = "Its source is optional, so that may be meant."
        elif any(each.object.kind == "Secret" and not each.object.keys for each in projections):
            doubt = causes.FILLED_LATER
        return mount.fault("subpath-absent", message, advice.ABSENT_SUBPATH.unless(doubt))

    def _of_stale(self, mount: WorkloadMount, path: str, source: Object) -> Iterator[WorkloadFault]:
        if not rollouts.follows(self._workload, source) and not placement.is_brief(self._workload):
            message = f"{path} gets no update until the container restarts."
            is_object = source.is_secret_or_config_map
            remedy = advice.SUBPATH_FILE if is_object else advice.SUBPATH_RENEWED
            yield mount.fault("stale-subpath", message, remedy, path)._replace(cause="")

    def try_access(self, has_ids: bool) -> Iterator[WorkloadFault]:
        for mount in self._mounts:
            is_asked = mount.written.get("readOnly") is False
            if is_asked and self.container.mounts().holding(mount.point).read_only:
                message = f"`readOnly: false` is ignored: {mount.path} is mounted read-only."
                fault = mount.fault("read-only-ignored", message, advice.ALWAYS_READ_ONLY)
                yield fault._replace(cause="")
        tried = (mount for mount in self._mounts if not mount.volume.has_owners)
        owners = {path: m for m in tried for path, _ in m.files if path not in self._told}
        if owners and (user := (first := self._mounts[0]).container.user.id):
            for path in self._denied([*owners]) if has_ids else self._closed([*owners], first):
                message = f"The container's user ({user}) cannot read {path}."
                yield owners[path].fault("unreadable", message, advice.NO_ACCESS, path)

    def _denied(self, paths: list[str]) -> list[str]:
        found = self.container.read(*paths)
        return [path for path, each in found.items() if isinstance(each, files.NotAFile)]

    def _closed(self, paths: list[str], mount: WorkloadMount) -> list[str]:
        """With no second user to try it as, go by the modes that the files really have."""
        if "fsGroup" in mount.container.security:
            return []
        needed = stat.S_IROTH | (stat.S_IRGRP if 0 in mount.container.user.groups else 0)
        return [path for path in paths if not self.container.status(path).mode & needed]
