"""Describe a dead node as a set of hazards, at most one from each dimension.

With no hazard, the root is a plain directory. It holds the kubelet's state, a secret, and three
persistent volumes that are bound from other disks. The hazards of a *volume* all apply to the
second of these, so that they meet on one mount.
"""

from mountgate.spec.combinations import Combination, Hazard

_UNPROMISED = "Kubernetes does not promise to cope with it"
_ESCAPED = "kubeadm does not decode the mount table, and exits 1"
_OUT_OF_ORDER = "kubeadm unmounts in the table's order, and exits 1"
_INJECTED = "it is an injected fault"

DIMENSIONS: dict[str, dict[str, Hazard]] = {
    "root": {
        "mounted-root": Hazard("a root that is a mount"),
        "tmpfs-root": Hazard("a root that is a tmpfs", "mounted-root"),
        "bound-root": Hazard("a root that is a bind from another disk", "mounted-root"),
        "self-bound-root": Hazard(
            "a root that is bound onto itself",
            "mounted-root",
            strict="kubeadm takes the second row of each mount for a failure",
        ),
        "linked-root": Hazard("a root that is a link"),
        "relative-link": Hazard(
            "a root that is a relative link", "linked-root", flaw="reads-one-link"
        ),
        "link-chain": Hazard("a root that is a link to a link", "linked-root"),
        "link-to-mount": Hazard("a root that is a link to a mount", "linked-root"),
        "linked-parent": Hazard("a link above the root", "linked-root"),
    },
    "address": {"elsewhere": Hazard("$KUBELET_ROOT in another place")},
    "root name": {
        "spaced-root": Hazard(
            "a space in the root's real path",
            strict="kubeadm finds no mount under the root, and deletes through them all",
        ),
        "pattern-root": Hazard("brackets and a plus in the root's real path", strict=_UNPROMISED),
    },
    "place": {
        "staged": Hazard("a volume that is staged under plugins/"),
        "published": Hazard("a volume that is both staged and published", "staged"),
        "subpath": Hazard("a volume that is mounted as a subPath"),
        "subpath-file": Hazard("one file of a volume, mounted as a subPath", "subpath"),
        "in-tree": Hazard("a volume of an in-tree plugin"),
        "in-empty-dir": Hazard("a volume that a container has mounted deep in an emptyDir"),
        "top-level": Hazard("a volume that is mounted directly in the root"),
        "hidden-place": Hazard("a volume under a hidden directory", "top-level"),
    },
    "backing": {
        "same-disk": Hazard("a volume that is bound from the root's own disk"),
        "own-filesystem": Hazard("a volume that is mounted nowhere else"),
        "block-device": Hazard("a volume on a block device", "own-filesystem"),
        "memory-disk": Hazard("a persistent volume that is bound from a tmpfs"),
        "secret-tmpfs": Hazard("a secret volume"),
        "read-only": Hazard("a read-only volume"),
        "deleted-source": Hazard("a bind whose source is deleted"),
        "live-fuse": Hazard("a volume that is bound from a FUSE mount"),
        "stat-fails": Hazard("a mount whose stat fails", strict=_INJECTED),
        "dead-fuse": Hazard("a dead FUSE mount", "stat-fails", strict=_INJECTED),
        "hung-fuse": Hazard("a hung FUSE mount", "dead-fuse", strict=_INJECTED, stops=True),
    },
    "arrangement": {
        "twice": Hazard("a volume that is mounted twice on one path"),
        "under-tmpfs": Hazard("a tmpfs on top of a volume", "twice"),
        "two-pods": Hazard("a volume that is mounted in two pods"),
        "covered": Hazard("a volume that a later mount covers", strict=_OUT_OF_ORDER),
        "inside-mount": Hazard("a volume inside another mount", strict=_OUT_OF_ORDER),
        "holds-mount": Hazard("a mount inside a volume", strict=_OUT_OF_ORDER),
        "moved": Hazard(
            "a volume that is older than the mount that it lies in",
            "inside-mount",
            strict=_UNPROMISED,
        ),
        "shared-rbind": Hazard(
            "a shared recursive bind of a directory with a submount",
            strict="kubeadm unmounts the original's submount, and exits 1",
        ),
    },
    "propagation": {
        "private": Hazard("a private mount"),
        "shared-slave": Hazard("a mount that is both shared and a slave"),
    },
    "path": {
        "punctuation": Hazard("a colon, a comma and the like in its path"),
        "space": Hazard("a space in its path", strict=_ESCAPED),
        "tab": Hazard("a tab in its path", "space", strict=_ESCAPED),
        "newline": Hazard("a newline in its path", "space", strict=_ESCAPED),
        "backslash": Hazard("a backslash in its path", "space", strict=_ESCAPED),
        "percent": Hazard("a % in its path"),
        "pattern": Hazard("brackets and a * in its path", strict=_UNPROMISED),
        "quotes": Hazard("quotes and a $ in its path", strict=_UNPROMISED),
        "bytes": Hazard("bytes that are not ASCII in its path", strict=_UNPROMISED),
    },
    "source": {
        "remote-source": Hazard("a source of the form host:/path"),
        "spaced-source": Hazard("a space in its source"),
        "empty-source": Hazard("an empty source"),
    },
    "holder": {
        "busy": Hazard("a busy volume", stops=True),
        "open-file": Hazard("a volume with an open file", "busy", stops=True),
        "mapped-file": Hazard("a volume with a mapped file", "busy", stops=True),
    },
    "contents": {
        "only-hidden": Hazard("a volume that holds only hidden files"),
        "only-directories": Hazard("a volume that holds only directories"),
    },
    "neighbours": {
        "alone": Hazard("no other mount under the root"),
        "busy-neighbour": Hazard("another volume that is busy", "busy", stops=True),
        "prefix-neighbour": Hazard("volumes whose paths start alike"),
        "other-types": Hazard("an image volume, a raw block volume and a namespace in the root"),
        "crowd": Hazard("dozens of other mounts under the root"),
    },
    "neighbour's disk": {
        "same-disk-neighbour": Hazard("another volume from the root's own disk", "same-disk")
    },
    "litter": {
        "links-out": Hazard("links that lead out of the root"),
        "odd-names": Hazard("files with odd names in the root"),
        "special-files": Hazard("a FIFO, a link loop and a locked directory in the root"),
    },
    "beside": {
        "lookalikes": Hazard("mounts elsewhere whose paths resemble the root's"),
        "bound-out": Hazard("a mount elsewhere whose source is under the root"),
        "percent-beside": Hazard("a % in the path of a mount elsewhere"),
        "empty-source-beside": Hazard("a mount elsewhere with an empty source"),
        "space-beside": Hazard("a space in the path of a mount elsewhere"),
        "bytes-beside": Hazard("a path elsewhere that is not UTF-8", strict=_UNPROMISED),
        "stat-fails-beside": Hazard("a mount elsewhere whose stat fails", strict=_INJECTED),
        "long-table": Hazard("a long mount table"),
    },
    "process": {"bystander": Hazard("another process on the same disks")},
}

_LINKS = {"linked-root", "relative-link", "link-chain", "link-to-mount", "linked-parent"}
_EMPTY = {"live-fuse", "stat-fails", "dead-fuse", "hung-fuse", "deleted-source"}
_UNBOUND = {"own-filesystem", "block-device", "secret-tmpfs"}
"""Backings that are mounted directly, and not bound from another place."""

_CONTENTS, _SOURCES = {*DIMENSIONS["contents"]}, {*DIMENSIONS["source"]}
_CLASHES = [
    (_EMPTY - {"live-fuse"}, {"busy"}),
    (
        _EMPTY,
        {"open-file", "mapped-file", *_CONTENTS, "subpath-file", "holds-mount", "shared-rbind"},
    ),
    ({"deleted-source", "stat-fails"}, {"twice", "under-tmpfs", "published", "two-pods", "moved"}),
    ({"hung-fuse"}, {"twice", "under-tmpfs", "published", "two-pods", "moved"}),
    ({"same-disk", "block-device", "stat-fails"}, _SOURCES),
    ({"live-fuse", "dead-fuse", "hung-fuse"}, {"empty-source"}),
    (_UNBOUND, {"subpath-file", "shared-rbind"}),
    ({"subpath-file"}, {*_CONTENTS, "busy", "under-tmpfs", "holds-mount", "shared-rbind"}),
    ({"only-directories"}, {"open-file", "mapped-file"}),
    ({"alone"}, {"same-disk-neighbour"}),
    ({"shared-rbind"}, {"private", "shared-slave"}),
]

_STRICT_PAIRS = dict.fromkeys(
    [("published", "twice"), ("published", "under-tmpfs")],
    "the top mount has a propagated copy, whose row kubeadm takes for a failure",
)

_COPIED_ROOTS = {"bound-root", "self-bound-root"}
_MOUNTS_ON_MOUNTS = {*DIMENSIONS["arrangement"]} - {"two-pods"}


class Hazards(Combination):
    """The description of one dead node."""

    dimensions = DIMENSIONS
    clashes = _CLASHES
    strict_pairs = _STRICT_PAIRS

    def without(self, name: str) -> "Hazards":
        """Drop a hazard, and the root's odd name if nothing is left that can give it one."""
        rest = Hazards(self - {name})
        return rest if rest.is_possible else Hazards(rest - {rest.of("root name")})

    @property
    def is_possible(self) -> bool:
        if self.of("root name") and self.isdisjoint({*_LINKS, "elsewhere"}):
            return False
        return super().is_possible

    @property
    def stops(self) -> bool:
        return any(self.hazards[name].stops for name in self)

    @property
    def awkwardness(self) -> tuple[int, ...]:
        return self.may_refuse, self.stops, not self.can_lose_data, *super().awkwardness

    @property
    def can_lose_data(self) -> bool:
        """Whether deleting through the volume that has the hazards would destroy anything."""
        return self.isdisjoint({*_EMPTY, "read-only", "secret-tmpfs", "subpath-file"})

    @property
    def may_refuse(self) -> bool:
        """Whether an honest refusal is enough, for good.

        Under a bound root each mount has a copy, which only propagation removes. Cutting that
        propagation is how a teardown spares the original of a shared bind, so it may be unable to
        do both.
        """
        return not self.isdisjoint(_COPIED_ROOTS) and not self.isdisjoint(_MOUNTS_ON_MOUNTS)
