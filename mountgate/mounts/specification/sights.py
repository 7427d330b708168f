"""Judge what a container sees on one of its mounts, by what its history allows."""

import math
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from mountgate.mounts.specification import host, pods
from mountgate.mounts.specification.history import ContainerModel, PodModel, Store
from mountgate.mounts.specification.pods import MountModel
from mountgate.mounts.specification.values import Open
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.observe.files import EMPTY_DIRECTORY, RegularFile
from mountgate.pods import disks
from mountgate.pods.payloads import Found, Payload, faults_at_rest

_PAGES = (1 << 12, 1 << 14, 1 << 16)
_LEAST_MEMORY = 1 << 29
"""Any node has so much for its pods."""


class Sight(NamedTuple):
    """One mount of a container, without the container's other mounts in it."""

    fstype: str
    options: frozenset[str]
    size: int
    group: int
    entries: Found
    """By absolute path: a file, or words for what is there instead."""
    denied: frozenset[str]
    """The files that the container's user cannot open."""
    submounts: dict[str, bool]
    """Whether each is read-only, by absolute path."""


class Deviation(NamedTuple):
    symptom: str
    """A kind of harm, or else a word for what is wrong."""
    path: str
    words: str


def _as_chosen(payload: Payload, found: Found) -> Payload:
    """Fill in each open value with the one that was found, if that will do."""
    return payload | {
        path: file._replace(data=seen.data)
        for path, file in payload.items()
        if isinstance(file.data, Open)
        and isinstance(seen := found.get(path), RegularFile)
        and file.data.admits(seen.data)
    }


class Expectation(NamedTuple):
    pod: PodModel
    container: ContainerModel
    mount: MountModel
    has_late_mount: bool
    is_live: bool
    """The node has promised to update subPath files, and has had a sync in which to do so."""

    @property
    def _store(self) -> Store:
        return self.pod.stores[self.mount.volume]

    def faults_of_content(self, sight: Sight) -> Iterator[Deviation]:
        found = {self.mount.in_volume(path): each for path, each in sight.entries.items()}
        found = {path: each for path, each in found.items() if not self._is_scaffold(path, each)}
        if self._store.is_api:
            return self._faults_of_payload(found, sight)
        return self._faults_of_files(found)

    def faults_of_mount(self, sight: Sight) -> Iterator[Deviation]:
        store, mount, path = self._store, self.mount, self.mount.path
        if (is_read_only := "ro" in sight.options) != (store.is_api or mount.read_only):
            yield Deviation("access", path, "is read-only" if is_read_only else "is writable")
        has_secret = pods.sources_in([store.volume], "secret")
        if sight.fstype != "tmpfs" and has_secret and self._within(store.versions[-1]):
            words = f"holds a secret, but is on {sight.fstype} and not on tmpfs"
            yield Deviation("secret-leak", path, words)
        if store.source.get("medium") == "Memory":
            if sight.fstype != "tmpfs":
                yield Deviation("backing", path, f"should be in memory, but is on {sight.fstype}")
            if store.size_limit and not self._may_have(sight.size):
                limit = store.source["sizeLimit"]
                words = f"has room for {sight.size} bytes, but its sizeLimit is {limit}"
                yield Deviation("backing", path, words)
        if store.source.get("path") == host.DIRECTORY and not mount.sub_path:
            yield from self._faults_of_host_directory(sight)

    def _may_have(self, size: int) -> bool:
        """A tmpfs has whole pages. A kubelet gives it no more memory than the pod can have."""
        limit, containers = self._store.size_limit, self.pod.document["spec"]["containers"]
        is_capped = all("memory" in c.get("resources", {}).get("limits", ()) for c in containers)
        if size < limit and (is_capped or size >= _LEAST_MEMORY):
            return True
        return any(size % page == 0 and math.floor(limit) <= size < limit + page for page in _PAGES)

    def _faults_of_host_directory(self, sight: Sight) -> Iterator[Deviation]:
        path, recursive = self.mount.path, self.mount.fields.get("recursiveReadOnly")
        if sight.group:
            words = f"is a hostPath, and its group was changed to {sight.group}"
            yield Deviation("bystander", path, words)
        if lost := ", ".join(sorted(host.FLAGS - sight.options)):
            yield Deviation("flags", path, f"lacks mount options that it has on the node: {lost}")
        is_read_only = sight.submounts.get(inner := f"{path}/{host.SUBMOUNT}")
        if is_read_only is (recursive != "Enabled") and recursive != "IfPossible":
            yield Deviation("access", inner, "is read-only" if is_read_only else "is writable")

    def _is_scaffold(self, path: str, seen: RegularFile | str) -> bool:
        """Tell whether something is there only for the sake of a mount."""
        store = self._store
        if seen == EMPTY_DIRECTORY:
            needs = (*store.points, *store.sub_paths)
            return not (store.is_api and path) or any(is_within(each, path) for each in needs)
        return store.is_hidden(path)

    def _within(self, payload: Payload) -> Payload:
        top = self.mount.sub_path
        return {
            path: file
            for path, file in payload.items()
            if (not top or is_within(path, top)) and not self._store.is_hidden(path)
        }

    def _in_container(self, path: str) -> str:
        return posixpath.normpath(f"{self.mount.path}/{path.removeprefix(self.mount.sub_path)}")

    def _allowed_payloads(self) -> list[Payload]:
        """A subPath need not get updates, so it may show any version since it was mounted."""
        store, mount = self._store, self.mount
        since = store.versions[self.container.starts[-1][mount.volume] :]
        is_live = self.is_live and all(mount.sub_path in version for version in since)
        allowed = since if mount.sub_path and not is_live else store.versions[store.oldest :]
        return [self._within(payload) for payload in allowed]

    def _faults_of_payload(self, found: Found, sight: Sight) -> Iterator[Deviation]:
        allowed = self._allowed_payloads()
        itself = found.get(self.mount.sub_path)
        if {} in allowed and isinstance(itself, RegularFile) and not itself.data:
            return  # An absent key may be shown as an empty file.
        chosen = (_as_chosen(each, found) for each in reversed(allowed))
        faults = min((list(faults_at_rest(each, found)) for each in chosen), key=len)
        for path, words in sorted(faults):
            yield Deviation("content", self._in_container(path), words)
        for path in sorted(sight.denied):
            if isinstance(file := sight.entries[path], RegularFile) and self._may_read(file):
                yield Deviation("access", path, "cannot be opened by the container's user")

    def _may_read(self, file: RegularFile) -> bool:
        security = self.container.security
        if file.owner == security.get("runAsUser"):
            return bool(file.mode & 0o400)
        own = (security.get("runAsGroup", 0), security.get("fsGroup"))
        is_member = file.group in (*own, *security.get("supplementalGroups", ()))
        return bool(file.mode & (0o040 if is_member else 0o004))

    def _faults_of_files(self, found: Found) -> Iterator[Deviation]:
        store, held = self._store, self._store.files
        if self.has_late_mount and store.source.get("path") == host.DIRECTORY:
            receives = self.mount.fields.get("mountPropagation", "None") != "None"
            if receives or self.container.started_with_late_mount:
                held = held | {f"{host.LATE_MOUNT}/{disks.NAME}": disks.DATA}
        wanted = self._within({path: RegularFile(data, 0) for path, data in held.items()})
        seen = {
            path: RegularFile(each.data if isinstance(each, RegularFile) else each.encode(), 0)
            for path, each in found.items()
        }
        for path, words in sorted(faults_at_rest(wanted, seen)):
            yield Deviation("content", self._in_container(path), words)
        group = self.container.security.get("fsGroup") if store.kind == "emptyDir" else None
        for path, file in found.items():
            if group is not None and isinstance(file, RegularFile) and file.group != group:
                words = f"is in group {file.group}, not in the fsGroup"
                yield Deviation("access", self._in_container(path), words)
