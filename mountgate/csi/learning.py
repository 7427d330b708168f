"""Learn what a plugin's volumes hold, from a clean publish on a node of its own."""

import contextlib
import copy
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from mountgate.csi import messages, publications
from mountgate.csi.clean_publish import CleanPublish
from mountgate.csi.node import CsiNode
from mountgate.csi.plugin import running
from mountgate.csi.publication import Publication
from mountgate.csi.publications import Contents
from mountgate.csi.requests import Requests
from mountgate.csi.retries import CallRefused
from mountgate.csi.source import LIFECYCLES, CsiSource, VolumeKind
from mountgate.csi.subject import PluginSubject
from mountgate.errors import SetupError, SubjectFailure, Unavailable, Unsupported, Violation
from mountgate.node.disks import filesystems
from mountgate.node.planting.roots import RootPlan
from mountgate.node.sandbox.layout import DISKS
from mountgate.trial.trial import Trial

_VOLUMES = {
    "inline": "an inline volume",
    "persistent": "a persistent volume",
    "disk": "--csi-disk, and a PersistentVolume with a filesystem",
    "raw": "--csi-disk, and a PersistentVolume with `volumeMode: Block`",
}
_SHARE = "a volume from --csi-file-server or from a FUSE daemon"


class LearnedPublish(CleanPublish):
    """A clean publish that is made here, and made again when more must be known."""

    def __init__(self, kind: VolumeKind, trial: Trial) -> None:
        assert isinstance(trial.subject, PluginSubject)
        self._pool, self._subject = trial.pool, trial.subject.serving(kind)
        sources = self._subject.plugin.volumes.sources
        if kind not in sources and (sources or kind not in LIFECYCLES):
            raise _lack_of("disk" if "raw" in sources and kind == "persistent" else kind)
        super().__init__(sources.get(kind) or CsiSource("inline"))
        with self._node(self) as csi:
            try:
                self.source = self.source if sources else _only_source(kind, csi)
                if self.source.disks:
                    csi.sandbox.call(filesystems.require_means, self.source.fs_type or "ext4")
                self._learn(_first_publish(csi))
            except (SetupError, SubjectFailure) as error:
                error.add_note(csi.output())
                raise

    @contextlib.contextmanager
    def _node(self, known: CleanPublish, root: str | None = None) -> Iterator[CsiNode]:
        """Look for harm only after a failure: scenarios repeat what succeeds, and judge it."""
        with running(self._pool, self._subject, RootPlan(path=root)) as plugin:
            csi = CsiNode(plugin, known)
            try:
                yield csi
            except Exception:
                with csi.harm_judged():
                    raise

    def _learn(self, use: Publication) -> None:
        self.source = replace(self.source, read_only=use.read_only)
        self.is_staged = bool(use.staging)
        try:
            if self.source.is_raw:
                self.is_writable = use.takes_data()
                return
            mount = use.assert_mounted()
        except Violation as error:
            self.fault = error
            return
        call = use.csi.sandbox.call
        self.files = call(publications.contents, use.real_target)
        self.fstype = mount.fstype
        self.is_in_memory = call(publications.is_memory, mount)
        self.data_disk = call(publications.filesystem_of, use.real_target, use.csi.root.real)
        self.is_writable = not use.read_only and use.takes_data()

    @cached_property
    def further_publishes(self) -> list[Contents]:
        """These are made only when a volume first differs from `files`."""
        found: list[Contents] = []
        try:
            with self._node(CleanPublish(self.source)) as csi:
                csi.use(csi.volume())  # The first pod's name has been seen.
                for _ in range(2):
                    use = csi.use(csi.volume()).set_up()
                    found.append(last := csi.sandbox.call(publications.contents, use.real_target))
                use.republish()
                again = csi.sandbox.call(publications.contents, use.real_target)
                # A file that has doubled was appended to, and that is no rotation.
                if not any(0 < 2 * last.get(n, now).size <= now.size for n, now in again.items()):
                    found.append(again)
        except (SubjectFailure, SetupError) as failure:
            if isinstance(failure, Violation) and failure.harm:
                raise
        return [each for each in found if len(each) >= len(self.files)]

    @cached_property
    def follows_root(self) -> bool:
        """Whether the plugin publishes under another root than the configured one."""
        with contextlib.suppress(CallRefused, SetupError):
            with self._node(CleanPublish(self.source), f"{DISKS}/other/kubelet") as csi:
                csi.use(csi.volume()).attempt_set_up()
            return True
        return False


class LearnedPublishes:
    """One for each kind of volume. Each is learned once, and so is a failure to learn it."""

    def __init__(self) -> None:
        self._known: dict[VolumeKind, LearnedPublish | Exception] = {}

    def of(self, kind: VolumeKind | None, trial: Trial) -> LearnedPublish:
        """With no kind, return the first that the plugin has."""
        if kind is None:
            for lifecycle in LIFECYCLES:
                with contextlib.suppress(Unsupported):
                    return self.of(lifecycle, trial)
            kind = "raw"
        assert isinstance(trial.subject, PluginSubject)
        if kind == "share" and not trial.subject.has_volumes(kind):
            return self._share(trial)
        if kind not in self._known:
            try:
                self._known[kind] = LearnedPublish(kind, trial)
            except (SetupError, SubjectFailure, Unavailable, Unsupported) as error:
                self._known[kind] = error
        if isinstance(known := self._known[kind], Exception):
            raise copy.deepcopy(known)
        return known

    def _share(self, trial: Trial) -> LearnedPublish:
        """Only its mount tells that a user's volume is a share."""
        for lifecycle in reversed(LIFECYCLES):
            with contextlib.suppress(Unsupported):
                known = self.of(lifecycle, trial)
                if known.fstype.partition(".")[0] in ("fuse", "nfs"):
                    return known
        raise Unsupported(f"This scenario needs {_SHARE}.", _SHARE)


def _lack_of(kind: VolumeKind) -> Unsupported:
    lack = f"{_VOLUMES[kind]} in --csi-volume"
    return Unsupported(f"This scenario needs {lack}.", lack)


def _only_source(kind: VolumeKind, csi: CsiNode) -> CsiSource:
    """Without --csi-volume, the plugin's capabilities decide."""
    creates = messages.CREATES_VOLUMES in csi.plugin.controller_capabilities
    only = CsiSource("persistent" if creates else "inline", csi.plugin.name)
    if kind != only.lifecycle:
        raise _lack_of(kind)
    return only


def _what_was_supplied(requests: Requests) -> str:
    if not (requests.slot and requests.source.disks):
        return ""
    links = " and ".join(requests.source.disks.links(requests.slot))
    linked = f"a link at {links}" if links else "no link"
    return (
        f" Its disk was {requests.slot.device}, with {linked} (from --csi-disk). The "
        f"publish_context was {json.dumps(requests.stage().publish_context)} (from a "
        "VolumeAttachment's status.attachmentMetadata in --csi-volume)."
    )


def _first_publish(csi: CsiNode) -> Publication:
    try:
        return csi.use(csi.volume()).attempt_set_up()
    except CallRefused as refusal:
        if not csi.plugin.volumes.sources:  # Many plugins serve only read-only volumes.
            with contextlib.suppress(CallRefused):
                return csi.use(csi.volume(), read_only=True).attempt_set_up()
        hint = "" if csi.plugin.volumes.sources else " Describe its volume with --csi-volume."
        hint += _what_was_supplied(csi.publications[-1].requests) if csi.publications else ""
        raise SetupError(
            f"The plugin failed on its very first volume, with no fault injected: {refusal}{hint}"
        ) from None
