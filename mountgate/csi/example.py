"""Learn what a plugin's volumes hold, from a clean publish on a node of its own."""

import contextlib
import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from mountgate.csi import messages, publications
from mountgate.csi.publication import Publication
from mountgate.csi.publications import Content, Contents
from mountgate.csi.retries import Refused
from mountgate.csi.volume_file import LIFECYCLES, Lifecycle, Source
from mountgate.errors import SetupError, SubjectFailure, Unsupported, Violation
from mountgate.node.planting.roots import RootPlan
from mountgate.node.sandbox.layout import DISKS

if TYPE_CHECKING:
    from mountgate.csi.node import CsiNode

NewNode = Callable[["Example", RootPlan], contextlib.AbstractContextManager["CsiNode"]]


@dataclass
class Example:
    """One clean publish."""

    source: Source
    new_node: NewNode
    files: Contents = field(default_factory=dict)
    is_writable: bool = False
    is_in_memory: bool = False
    is_staged: bool = False
    is_attached: bool = False
    data_disk: str | None = None
    """Where the node has mounted the filesystem that the volume is a part of."""
    fault: Violation | None = None
    """The plugin said OK, and had mounted nothing."""

    def _blank_node(self, root: str | None = None) -> contextlib.AbstractContextManager["CsiNode"]:
        return self.new_node(Example(self.source, self.new_node), RootPlan(path=root))

    def learn(self, use: Publication) -> None:
        self.source = replace(self.source, read_only=use.read_only)
        self.is_staged, self.is_attached = bool(use.staging), use.volume.is_attached
        try:
            mount = use.assert_mounted()
        except Violation as error:
            self.fault = error
            return
        call = use.csi.node.sandbox.call
        self.files = call(publications.contents, use.real_target)
        self.is_in_memory = call(publications.is_memory, mount)
        self.data_disk = call(publications.filesystem_of, use.real_target, use.csi.node.root.real)
        self.is_writable = not use.read_only and use.takes_data()

    @cached_property
    def _later(self) -> list[Contents]:
        """Further clean publishes, which show what differs by pod, by time or by call."""
        found: list[Contents] = []
        try:
            self._publish_again(found)
        except (SubjectFailure, SetupError) as failure:
            if isinstance(failure, Violation) and failure.harm:
                raise
        return [each for each in found if len(each) >= len(self.files)]

    def _publish_again(self, found: list[Contents]) -> None:
        with self._blank_node() as csi:
            csi.use(csi.volume())  # The first pod's name has been seen.
            for _ in range(2):
                use = csi.use(csi.volume()).set_up()
                found.append(csi.node.sandbox.call(publications.contents, use.real_target))
            use.republish()
            again = csi.node.sandbox.call(publications.contents, use.real_target)
            # A file that has doubled was appended to, and that is no rotation.
            if not any(0 < 2 * found[-1].get(n, now).size <= now.size for n, now in again.items()):
                found.append(again)

    def _varies(self, name: str, now: Content | None) -> bool:
        if now is None:
            return any(name not in each for each in self._later)
        others = (each[name] for each in self._later if name in each)
        return now.size > 0 and any(each != self.files[name] and each.size for each in others)

    def difference(self, seen: Contents) -> tuple[str, str] | None:
        """Return a file that is not as a clean publish leaves it, and how."""
        for name, expected in self.files.items():
            now = seen.get(name)
            if now != expected and not (len(seen) >= len(self.files) and self._varies(name, now)):
                if now is None:
                    return name, "is missing"
                return name, "has other bytes" if now.size else "is empty"
        return None

    @cached_property
    def follows_root(self) -> bool:
        """Whether the plugin publishes under another root than the configured one."""
        with contextlib.suppress(Refused, SetupError):
            with self._blank_node(f"{DISKS}/other/kubelet") as csi:
                csi.use(csi.volume()).attempt_set_up()
            return True
        return False


class Examples:
    """The examples of one plugin. Each is learned once, and so is a failure to learn it."""

    def __init__(self) -> None:
        self._known: dict[Lifecycle, Example | Exception] = {}

    def of(self, lifecycle: Lifecycle | None, new_node: NewNode) -> Example:
        """With no lifecycle, return the first that the plugin has."""
        if lifecycle is None:
            with contextlib.suppress(Unsupported):
                return self.of(LIFECYCLES[0], new_node)
            lifecycle = LIFECYCLES[1]
        if lifecycle not in self._known:
            try:
                self._known[lifecycle] = _learned(lifecycle, new_node)
            except (SetupError, SubjectFailure, Unsupported) as error:
                self._known[lifecycle] = error
        if isinstance(known := self._known[lifecycle], Exception):
            raise copy.copy(known)
        return known


def _source(lifecycle: Lifecycle, csi: "CsiNode") -> Source:
    sources = csi.plugin.volumes.sources
    if not sources:
        creates = messages.CREATES_VOLUMES in csi.plugin.controller_capabilities
        only = Source("persistent" if creates else "inline", csi.plugin.name)
        sources = {only.lifecycle: only}
    if lifecycle not in sources:
        lack = f"{'an' if lifecycle == 'inline' else 'a'} {lifecycle} volume in --csi-volume"
        raise Unsupported(f"The plugin is asked for no {lifecycle} volume.", lack)
    return sources[lifecycle]


def _first_publish(csi: "CsiNode") -> Publication:
    try:
        return csi.use(csi.volume()).attempt_set_up()
    except Refused as refusal:
        if not csi.plugin.volumes.sources:  # Many plugins serve only read-only volumes.
            with contextlib.suppress(Refused):
                return csi.use(csi.volume(), read_only=True).attempt_set_up()
        hint = " --csi-volume can say what it needs." * (not csi.plugin.volumes.sources)
        raise SetupError(f"A first, clean publish failed: {refusal}{hint}") from None


def _learned(lifecycle: Lifecycle, new_node: NewNode) -> Example:
    example = Example(Source(lifecycle), new_node)
    with new_node(example, RootPlan()) as csi:
        try:
            example.source = _source(lifecycle, csi)
            example.learn(_first_publish(csi))
        except (SetupError, SubjectFailure) as error:
            error.add_note(csi.node.machine.output())
            raise
    return example
