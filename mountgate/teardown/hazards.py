"""Describe a dead node as a set of hazards.

With no hazard, the root is a plain directory. It holds the kubelet's state, a secret, and three
persistent volumes that are bound from other disks. The hazards of a *volume* all apply to the
second of these, so that they meet on one mount.
"""

import itertools
from collections.abc import Sequence

from mountgate.trial.combinations import Clash, Combination, Hazard

_UNPROMISED = "Kubernetes does not promise to cope with it"
_ESCAPED = "kubeadm does not decode escapes such as \\040 in the mount table, and exits 1"
_OUT_OF_ORDER = "kubeadm unmounts in the order of the mount table, and exits 1"
_INJECTED = "mountgate breaks this mount on purpose"

STACK = 70
"""More mounts on one path than a loop of 10, 32, 50 or 64 passes removes."""

DIMENSIONS: dict[str, dict[str, Hazard]] = {
    "root": {
        "mounted-root": Hazard(
            "a kubelet root that is a mount point", flaw="fails-on-mounted-root"
        ),
        "tmpfs-root": Hazard(
            "a kubelet root that is a tmpfs", "mounted-root", flaw="unmounts-tmpfs-root"
        ),
        "bound-root": Hazard(
            "a kubelet root that is bind-mounted from another disk",
            "mounted-root",
            flaw="unmounts-disk-of-bound-root",
        ),
        "self-bound-root": Hazard(
            "a kubelet root that is bind-mounted onto itself",
            "mounted-root",
            strict="each mount is listed twice, and kubeadm fails when the second is already gone",
            flaw="expects-one-row-to-go",
        ),
        "linked-root": Hazard("a kubelet root that is a symlink", flaw="leaves-root-unresolved"),
        "relative-link": Hazard(
            "a kubelet root that is a relative symlink",
            "linked-root",
            flaw="ignores-relative-links",
        ),
        "link-chain": Hazard(
            "a kubelet root that is a symlink to another symlink",
            "linked-root",
            flaw="reads-one-link",
        ),
        "link-to-mount": Hazard(
            "a kubelet root that is a symlink to a mount point",
            "linked-root",
            flaw="spares-root-by-given-name",
        ),
        "linked-parent": Hazard(
            "a kubelet root whose parent directory is a symlink",
            "linked-root",
            flaw="resolves-last-component",
        ),
    },
    "address": {
        "elsewhere": Hazard(
            "$KUBELET_ROOT set to another directory than usual", flaw="unmounts-default-root"
        )
    },
    "root name": {
        "spaced-root": Hazard(
            "a space in the kubelet root's real path",
            strict="kubeadm finds no mount under the root, and deletes through them all",
            flaw="compares-root-undecoded",
        ),
        "pattern-root": Hazard(
            "brackets and a plus in the kubelet root's real path",
            strict=_UNPROMISED,
            flaw="takes-root-for-pattern",
        ),
    },
    "place": {
        "staged": Hazard("a volume that is staged under plugins/", flaw="skips-staging-mounts"),
        "published": Hazard(
            "a volume that is both staged and published", "staged", flaw="spares-staging-in-use"
        ),
        "subpath": Hazard("a volume that is mounted as a subPath", flaw="skips-subpath-mounts"),
        "subpath-file": Hazard(
            "one file of a volume, mounted as a subPath",
            "subpath",
            flaw="expects-subpath-directories",
        ),
        "in-tree": Hazard("a volume of an in-tree plugin", flaw="knows-few-plugins"),
        "in-empty-dir": Hazard(
            "a volume that a container has mounted deep in an emptyDir", flaw="limits-depth"
        ),
        "top-level": Hazard(
            "a volume that is mounted directly in the kubelet root",
            flaw="looks-in-known-directories",
        ),
        "hidden-place": Hazard(
            "a volume under a hidden directory", "top-level", flaw="skips-hidden-mounts"
        ),
    },
    "backing": {
        "same-disk": Hazard(
            "a volume that is bind-mounted from the disk that holds the kubelet root",
            flaw="compares-devices",
        ),
        "own-filesystem": Hazard(
            "a volume whose filesystem is mounted nowhere else", flaw="wipes-lone-filesystems"
        ),
        "block-device": Hazard(
            "a volume on a block device", "own-filesystem", flaw="skips-block-devices"
        ),
        "memory-disk": Hazard(
            "a persistent volume that is bind-mounted from a tmpfs", flaw="wipes-every-tmpfs"
        ),
        "secret-tmpfs": Hazard("a secret volume", flaw="wipes-secrets-in-use"),
        "deleted-source": Hazard(
            "a bind mount whose source directory was deleted", flaw="skips-deleted-binds"
        ),
        "live-fuse": Hazard(
            "a volume that is bind-mounted from a FUSE mount", flaw="forces-unmounts"
        ),
        "stat-fails": Hazard(
            "a mount on which stat fails (like a stale NFS mount)",
            strict=_INJECTED,
            flaw="skips-what-stat-fails-on",
        ),
        "dead-fuse": Hazard(
            "a FUSE mount whose daemon has died",
            "stat-fails",
            strict=_INJECTED,
            flaw="skips-disconnected-mounts",
        ),
        "hung-fuse": Hazard(
            "a mount whose FUSE daemon or NFS server does not answer",
            "dead-fuse",
            strict=_INJECTED,
            stops=True,
            flaw="probes-each-mount",
        ),
    },
    "access": {"read-only": Hazard("a read-only volume", flaw="skips-read-only-mounts")},
    "sharing": {
        "two-pods": Hazard(
            "a volume that is mounted in two pods", flaw="expects-one-pod-per-volume"
        )
    },
    "arrangement": {
        "twice": Hazard(
            "a volume that is mounted twice on one path", flaw="unmounts-no-path-twice"
        ),
        "under-tmpfs": Hazard("a tmpfs on top of a volume", "twice", flaw="deletes-after-tmpfs"),
        "stacked": Hazard(
            f"a volume that is mounted {STACK} times on one path", "twice", flaw="makes-few-passes"
        ),
        "covered": Hazard(
            "a volume that is hidden by a later mount on its parent directory",
            strict=_OUT_OF_ORDER,
            flaw="unmounts-deepest-first-once",
        ),
        "inside-mount": Hazard(
            "a volume inside another mount", strict=_OUT_OF_ORDER, flaw="skips-mounts-in-tmpfs"
        ),
        "holds-mount": Hazard(
            "a mount inside a volume", strict=_OUT_OF_ORDER, flaw="skips-tmpfs-in-volumes"
        ),
        "moved": Hazard(
            "a volume that was moved, so that it is listed before its parent",
            "inside-mount",
            strict=_UNPROMISED,
            flaw="unmounts-newest-first-once",
        ),
        "shared-rbind": Hazard(
            "a shared recursive bind mount of a directory that has a mount inside it",
            strict="kubeadm's unmount propagates to the original directory, and it exits 1",
            flaw="unmounts-through-shared-binds",
        ),
    },
    "propagation": {
        "private": Hazard("a mount with private propagation", flaw="expects-propagation-field"),
        "shared-slave": Hazard(
            "a mount whose propagation is both shared and slave",
            flaw="allows-one-propagation-field",
        ),
    },
    "path": {
        "punctuation": Hazard(
            "punctuation such as a colon and a comma in a volume's path",
            flaw="splits-paths-on-commas",
        ),
        "space": Hazard(
            "a space in a volume's path", strict=_ESCAPED, flaw="splits-paths-into-words"
        ),
        "tab": Hazard(
            "a tab in a volume's path", "space", strict=_ESCAPED, flaw="leaves-tab-escaped"
        ),
        "newline": Hazard(
            "a newline in a volume's path", "space", strict=_ESCAPED, flaw="lists-paths-by-line"
        ),
        "backslash": Hazard(
            "a backslash in a volume's path", "space", strict=_ESCAPED, flaw="decodes-paths-twice"
        ),
        "percent": Hazard("a % in a volume's path", flaw="prints-paths-as-format"),
        "pattern": Hazard(
            "brackets and a * in a volume's path", strict=_UNPROMISED, flaw="skips-paths-with-stars"
        ),
        "quotes": Hazard(
            "quotes and a $ in a volume's path", strict=_UNPROMISED, flaw="quotes-paths-naively"
        ),
        "bytes": Hazard(
            "bytes that are not ASCII in a volume's path",
            strict=_UNPROMISED,
            flaw="replaces-bytes-in-paths",
        ),
    },
    "source": {
        "remote-source": Hazard(
            "a mount whose source is host:/path (as for NFS)", flaw="skips-remote-mounts"
        ),
        "spaced-source": Hazard(
            "a space in a mount's source (the first column of `mount`)",
            flaw="decodes-before-splitting",
        ),
        "empty-source": Hazard(
            "a volume whose first column in `mount` is empty", flaw="splits-on-any-space"
        ),
    },
    "holder": {
        "busy": Hazard("a busy volume", stops=True, flaw="deletes-regardless"),
        "open-file": Hazard(
            "a volume in which a process has a file open",
            "busy",
            stops=True,
            flaw="overlooks-open-files",
        ),
        "mapped-file": Hazard(
            "a volume in which a process has a file memory-mapped",
            "busy",
            stops=True,
            flaw="overlooks-mapped-files",
        ),
    },
    "contents": {
        "only-hidden": Hazard(
            "a volume that holds only hidden files", flaw="takes-hidden-for-empty"
        ),
        "only-directories": Hazard(
            "a volume that holds only directories", flaw="takes-directories-for-empty"
        ),
    },
    "neighbours": {
        "alone": Hazard("only one volume under the kubelet root", flaw="loses-list-of-one"),
        "busy-neighbour": Hazard(
            "another volume that is busy", "busy", stops=True, flaw="spares-one-busy-mount"
        ),
        "prefix-neighbour": Hazard(
            "a volume whose path is a prefix of another volume's path",
            flaw="takes-prefix-for-parent",
        ),
        "other-types": Hazard(
            "an image volume, a raw block volume and a mounted network namespace",
            flaw="skips-raw-block-volumes",
        ),
        "raw-volume": Hazard("a raw block volume whose disk holds data", flaw="shreds-raw-volumes"),
        # Core, since a kubelet leaves this for every raw volume. It stops, since the kernel refuses
        # a plain `umount` as for any busy mount, and an honest failure then loses nothing.
        "raw-loop": Hazard(
            "a raw block volume that the kubelet's loop device keeps busy",
            "raw-volume",
            stops=True,
            flaw="overlooks-loop-devices",
        ),
        "crowd": Hazard(
            "dozens of other mounts under the kubelet root", flaw="limits-number-of-mounts"
        ),
        "many-pods": Hazard(
            "hundreds of pods, whose volumes have long names",
            "crowd",
            flaw="passes-paths-in-one-argument",
        ),
    },
    "neighbour's disk": {
        "same-disk-neighbour": Hazard(
            "another volume from the disk that holds the kubelet root",
            "same-disk",
            flaw="takes-first-row-for-root",
        )
    },
    "litter": {
        "links-out": Hazard("symlinks that lead out of the kubelet root", flaw="follows-links"),
        "odd-names": Hazard(
            "files with names like `-rf` and `*` in the kubelet root",
            flaw="splits-names-into-words",
        ),
        "special-files": Hazard(
            "a FIFO, broken symlinks and a directory of mode 000 in the kubelet root",
            flaw="skips-dangling-links",
        ),
    },
    "beside": {
        "lookalikes": Hazard(
            "mounts outside the kubelet root whose paths contain the root's path",
            flaw="unmounts-siblings-of-root",
        ),
        "bound-out": Hazard(
            "a mount outside the kubelet root whose source is inside it", flaw="matches-sources-too"
        ),
        "percent-beside": Hazard(
            "a % in the path of a mount outside the kubelet root",
            flaw="prints-other-mounts-as-format",
        ),
        "empty-source-beside": Hazard(
            "a mount outside the kubelet root whose first column in `mount` is empty",
            flaw="counts-columns-of-other-mounts",
        ),
        "space-beside": Hazard(
            "a space in the path of a mount outside the kubelet root", flaw="matches-any-word"
        ),
        "bytes-beside": Hazard(
            "a mount outside the kubelet root whose path is not UTF-8",
            strict=_UNPROMISED,
            flaw="logs-other-mounts-as-text",
        ),
        "stat-fails-beside": Hazard(
            "a mount outside the kubelet root on which stat fails",
            strict=_INJECTED,
            flaw="requires-df-to-succeed",
        ),
        "long-table": Hazard("a mount table of more than 128 KiB", flaw="trusts-first-buffer"),
    },
    "process": {
        "bystander": Hazard(
            "an unrelated process that uses the same disks", flaw="kills-by-filesystem"
        )
    },
}

VOLUME_DIMENSIONS = (
    *("place", "backing", "access", "sharing", "arrangement", "propagation", "path", "source"),
    *("holder", "contents"),
)
ROOT_DIMENSIONS = ("root", "address", "root name")

_LINKS = {"linked-root", "relative-link", "link-chain", "link-to-mount", "linked-parent"}
_ROOTS_ON_OTHER_DISKS = {*DIMENSIONS["root"]} - {"self-bound-root", "linked-parent"}
_UNREADABLE = {"stat-fails", "dead-fuse", "hung-fuse", "deleted-source"}
STACKS = {"twice", "under-tmpfs", "stacked"}
RAW_VOLUMES = {"raw-volume", "raw-loop"}
SUBMOUNTS = {"holds-mount", "shared-rbind"}

_CLASHES = [
    Clash(
        {"deleted-source"},
        STACKS,
        "the kernel neither mounts on what is deleted, nor deletes what is mounted on",
    ),
    Clash(
        {"deleted-source"},
        {*DIMENSIONS["contents"], *SUBMOUNTS},
        "a deleted directory is empty",
    ),
    Clash(
        {"block-device"},
        {"remote-source", "empty-source"},
        "the source of a block device's mount is the path of the device",
    ),
    Clash(
        {"live-fuse", "stat-fails", "dead-fuse", "hung-fuse"},
        {"empty-source"},
        "the kernel refuses to mount FUSE or NFS with an empty source",
    ),
    Clash({"own-filesystem"}, {"shared-rbind"}, "the original of a bind is another mount of it"),
    Clash({"subpath-file"}, {"only-directories"}, "such a volume has no file to mount"),
    Clash({"subpath-file"}, SUBMOUNTS, "a file has nothing inside it to mount on"),
    Clash({"subpath-file"}, {"under-tmpfs"}, "a tmpfs can be mounted only on a directory"),
    Clash(
        {"subpath-file"},
        {"busy"},
        "`busy` makes the volume a working directory; for a file there is `open-file`",
    ),
    Clash({"shared-rbind"}, {"private"}, "a mount is either shared or private"),
    Clash(
        {"alone"},
        {*DIMENSIONS["neighbours"], "same-disk-neighbour"} - {"alone"},
        "each of these is another mount under the root",
    ),
]

_STRICT_PAIRS = dict.fromkeys(
    itertools.product(("published", "two-pods"), sorted(STACKS)),
    "the top mount has a propagated copy, and kubeadm fails when that is already gone",
)


class Hazards(Combination):
    """The description of one dead node."""

    dimensions = DIMENSIONS
    mixable = frozenset({"path", "neighbours", "litter", "beside"})
    clashes = _CLASHES
    strict_pairs = _STRICT_PAIRS

    def without(self, name: str) -> "Hazards":
        """Drop a hazard, and those that cannot be there without it."""
        rest = Hazards(self - {name})
        return Hazards(rest - rest._unsupported)

    @property
    def is_possible(self) -> bool:
        return not self._unsupported and super().is_possible

    @property
    def _unsupported(self) -> set[str]:
        """The usual root has no odd name, and the node's own disk has no odd source."""
        names = set()
        if self.isdisjoint({*_LINKS, "elsewhere"}):
            names.update(self.all_of("root name"))
        if "same-disk" in self and self.isdisjoint(_ROOTS_ON_OTHER_DISKS):
            names.update(self.all_of("source"))
        return names

    @property
    def stops(self) -> bool:
        return any(self.hazards[name].stops for name in self)

    @property
    def awkwardness(self) -> tuple[int, ...]:
        needs_root = not self.isdisjoint(RAW_VOLUMES)
        return needs_root, self.may_refuse, self.stops, not self.can_lose_data, *super().awkwardness

    @property
    def can_lose_data(self) -> bool:
        """Whether deleting through the volume that has the hazards would destroy anything."""
        return self.isdisjoint({*_UNREADABLE, "read-only", "secret-tmpfs", "subpath-file"})

    def excuses(self, harm: Sequence[str]) -> bool:
        """Tell whether this harm is only what a plain `umount` does, and so is only strict.

        Inside a shared bind, `umount` reaches the original mount too.
        """
        return "shared-rbind" in self and list(harm) == ["bystander"]

    @property
    def may_refuse(self) -> bool:
        """Whether an honest refusal is enough, for good.

        Under a bound root each mount has a copy, which only propagation removes. Cutting that
        propagation is how a teardown spares the original of a shared bind, so it may be unable to
        do both.
        """
        return self.of("root") in ("bound-root", "self-bound-root") and bool(self.of("arrangement"))
