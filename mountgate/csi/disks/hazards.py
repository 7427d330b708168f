"""What can be unusual about a volume's disk. A plain one holds data, and is there at once."""

from mountgate.trial.combinations import Clash, Combination, Hazard

_INJECTED = "mountgate causes this fault on purpose."

_CONTENTS = {
    "blank": Hazard("a blank disk", flaw="formats-with-default-type"),
    "dirty-journal": Hazard("data that is still in the journal", flaw="skips-the-journal"),
    "other-filesystem": Hazard(
        "another filesystem than the one asked for", flaw="formats-other-filesystems"
    ),
    "partitions": Hazard("a partition table", flaw="overlooks-partition-tables"),
    "encrypted": Hazard("a disk that LUKS has encrypted", flaw="formats-unknown-types"),
    "zeroed-superblock": Hazard("a first superblock that is zeroed", flaw="trusts-blkid"),
    "half-formatted": Hazard("a disk whose mkfs did not finish", flaw="ignores-mount-failure"),
    "clone": Hazard("a clone of a disk that is mounted", flaw="mounts-by-uuid"),
    "smaller-filesystem": Hazard(
        "a filesystem that is smaller than its disk", flaw="formats-when-size-differs"
    ),
}
_ARRIVALS = {
    "late": Hazard("a disk that appears late", flaw="remembers-missing-disks"),
    "late-link": Hazard("a link that appears after its device", flaw="guesses-the-newest-disk"),
    "link-after-look": Hazard(
        "a link that appears just after the plugin has looked",
        simpler="late-link",
        flaw="takes-missing-for-blank",
    ),
    "size-zero": Hazard("a disk whose size is 0 at first", flaw="takes-empty-for-blank"),
    "stale-link": Hazard(
        "a stale link that leads to another volume's disk at first",
        strict="Only the disk's serial number in sysfs, or its other mount, gives it away.",
        flaw="trusts-the-link",
    ),
}
_EVENTS = {
    "forced-detach": Hazard("a disk that is detached by force", flaw="needs-disk-to-unstage"),
    "reboot": Hazard("a reboot", flaw="trusts-its-staging-record"),
    "move": Hazard("a move to another node", flaw="keeps-layout-on-node"),
    "kill": Hazard("a kill at each step", strict=_INJECTED, flaw="formats-in-place"),
    "io-error": Hazard(
        "a failed system call at each step", strict=_INJECTED, flaw="formats-when-mount-fails"
    ),
    "killed-program": Hazard(
        "a kill of each program that the plugin runs",
        strict=_INJECTED,
        flaw="takes-failed-blkid-for-blank",
    ),
}
_VOLUMES = {
    "xfs": Hazard("XFS in place of ext4 (or the reverse)", flaw="knows-only-ext4"),
    "raw": Hazard("a raw block volume", flaw="formats-raw-volumes"),
}
_CIRCUMSTANCES = {
    "failing-reads": Hazard("reads that fail for a while", flaw="takes-unreadable-for-blank"),
    "renamed": Hazard("another device name than last time", flaw="caches-device-names"),
    "neighbours": Hazard("other volumes' disks beside it", flaw="formats-every-blank-disk"),
    "read-only": Hazard("a disk that is attached read-only", flaw="skips-journal-if-read-only"),
    "mount-flags": Hazard("mountOptions", flaw="drops-mount-options"),
}

ODD = {*_CONTENTS, "read-only"} - {"blank", "dirty-journal"}
"""A plugin may refuse a disk that has one of these."""
OPTIONAL = {"xfs": "a second filesystem type", "mount-flags": "mount flags"}
"""A plugin that refuses one of these on a plain disk lacks that feature."""
STEP_FAULTS = {"kill", "io-error"}


class DiskHazards(Combination):
    dimensions = {  # noqa: RUF012
        "content": _CONTENTS,
        "arrival": _ARRIVALS,
        "event": _EVENTS,
        "volume": _VOLUMES,
        "circumstances": _CIRCUMSTANCES,
    }
    mixable = frozenset({"circumstances"})
    clashes = (Clash({"raw"}, {"mount-flags"}, "A raw block volume has no mount options."),)
    strict_pairs = {}  # noqa: RUF012

    @property
    def is_odd(self) -> bool:
        """What a raw volume holds is not the plugin's business, so that is never odd."""
        return not self.isdisjoint({"read-only"} if "raw" in self else ODD)

    @property
    def troubles(self) -> list[str]:
        """Its hazards that pass while the plugin is being called, in that order."""
        passing = (*_ARRIVALS, "failing-reads", "killed-program")
        return [name for name in passing if name in self]

    @property
    def needs(self) -> list[str]:
        return ["stepping"] if self.troubles or self & STEP_FAULTS else []

    @property
    def awkwardness(self) -> tuple[int, ...]:
        hiding = len(self & {*ODD, "raw", "blank"})
        return hiding, *super().awkwardness
