"""One volume's disk. Whether its data is lost is decided here, from the disk's own bytes."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from mountgate.csi import journal, signs
from mountgate.csi.cloud import udev
from mountgate.csi.cloud.pattern import DiskPattern, Slot
from mountgate.errors import BystanderTouched, DataLoss, Victim, Violation
from mountgate.node.disks import attachment, filesystems, images, listing
from mountgate.node.disks.attachment import Attachment
from mountgate.node.disks.images import Image
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.supervision.child import wait_for

Delay = Literal["", "device", "link", "size"]
"""What is not there yet when the plugin is first called."""
Remedy = Callable[[], object]
"""Ends a passing trouble of a disk, when it is run in the node."""

_SECONDS_TO_COME_FREE = 3
"""A container that has ended keeps its mounts until the kernel has cleared its namespace."""


@dataclass
class Holdings:
    """What must stay on a disk."""

    files: dict[str, bytes] = field(default_factory=dict)
    fstype: str = ""
    partition: tuple[int, int] | None = None
    """The start and the size of the one that has their filesystem, if they are in one."""
    blocks: dict[int, bytes] = field(default_factory=dict)
    """Bytes that are in no file, by their offset."""
    signature: str = ""
    """What blkid said when the disk first had data."""


class Disk:
    """A volume's disk, which mountgate attaches and detaches as a cloud would."""

    def __init__(
        self,
        sandbox: Sandbox,
        pattern: DiskPattern,
        handle: str,
        image: Image,
        holdings: Holdings,
        in_cloud: list["Disk"],
    ) -> None:
        self._call, self._pattern, self._in_cloud = sandbox.call, pattern, in_cloud
        self._journal = journal.Journal(sandbox)
        self.handle = handle
        self.image = image
        self.holdings = holdings
        self.slot: Slot | None = None
        """Where it is attached, if it is."""
        self.is_write_protected = False
        """Whether it will be attached read-only."""
        self._attached: Attachment | None = None
        self._is_cut_off = False
        self._is_raw_volume = False
        self._frozen: str | None = None
        """Its digest, while the plugin has no business writing to it."""
        self._verified = self._state(self._call(image.digest))

    @property
    def size(self) -> int:
        """In bytes."""
        return self._call(self.image.size)

    @property
    def _device(self) -> Attachment:
        assert self._attached, "The disk is not attached."
        return self._attached

    @property
    def _links(self) -> list[str]:
        return self._pattern.links(self.slot) if self.slot else []

    def is_device(self, number: str | None) -> bool:
        """Tell whether a number such as `7:3` is that of this disk, or of a partition of it."""
        return bool(self._attached) and number in self._call(udev.device_numbers, self._device.loop)

    def _free_slot(self) -> Slot:
        taken = {disk.slot.index for disk in self._in_cloud if disk.slot}
        index = next(number for number in itertools.count() if number not in taken)
        return Slot(self.handle, index, next(itertools.islice(listing.names(), index, None)))

    def attach(self, delay: Delay = "") -> Remedy:
        """Attach it in the first free slot. Return what makes a delayed part of it appear."""
        self._frozen, self._is_cut_off = self._call(self.image.digest), False
        self._attached = self._call(
            attachment.attach, self.image, read_only=self.is_write_protected
        )
        slot = self.slot = self._free_slot()
        loop, shape = self._attached.loop, (self._links, self.is_write_protected, delay)
        self._journal.note(journal.Attached(self.handle, slot.device, *shape))
        if self.holdings.partition:
            self._call(loop.add_partition, *self.holdings.partition)
        if delay == "device":
            return partial(udev.announce, loop, slot, self._links)
        self._call(udev.announce, loop, slot, [] if delay == "link" else self._links)
        if delay == "size":
            self._call(udev.resize, loop, 0)
            return partial(udev.resize, loop, self.size)
        return partial(udev.link, self._links, slot.device)

    def lead_links_to(self, other: "Disk") -> None:
        assert other.slot
        why = "A loop device has no serial number, by which a sound plugin could tell a stale link."
        self._journal.note(journal.Unprintable(why))
        self._call(udev.link, self._links, other.slot.device)

    def fail_reads(self) -> Remedy:
        self._call(self._device.fail_reads)
        self._journal.note(journal.ReadsFail(self.handle))
        return self._device.mend_reads

    def hand_over(self, *, raw: bool) -> Slot:
        """Note that the plugin is told of this disk now, and attach it if need be."""
        if not self.slot:
            self.attach()
        if not (raw or self._is_raw_volume) and self._frozen:
            self.assert_intact()
            self._frozen = None
        self._is_raw_volume = raw
        assert self.slot
        return self.slot

    def grow(self, size: int) -> None:
        """Make it larger, as the controller does before the kubelet calls NodeExpandVolume."""
        self._call(self.image.resize, size)
        self._journal.note(journal.Resized(self.handle, size))
        if self._attached:
            self._call(udev.resize, self._device.loop, size)

    def note_file(self, name: str, data: bytes, fstype: str) -> None:
        held = self.holdings
        held.files[name], held.fstype = data, held.fstype or fstype
        held.signature = held.signature or self._call(filesystems.signature, self.image)

    def write_block(self, offset: int, data: bytes) -> None:
        """Write to the device, as a pod with a raw volume does."""
        self.assert_intact()
        self._call(images.write_through, self._device.loop.path, offset, data)
        self._journal.note(journal.WroteBlock(self.handle, offset, data))
        self.holdings.blocks[offset] = data
        self._frozen = self._digest()

    def cut_off(self) -> None:
        """Take it away by force, just after its pods have called sync. Its mounts stay."""
        assert self.slot
        self._call(self._device.loop.flush)
        self._call(self._device.cut)
        self._call(udev.withdraw, self.slot, self._links)
        self._journal.note(journal.Detached(self.handle, self._links, by_force=True))
        self._is_cut_off = True

    def assert_free(self, said: str) -> None:
        """Fail if it is attached and still open, or mounted in any namespace."""
        if not self._attached:
            return
        loop = self._device.loop
        if wait_for(lambda: not self._call(udev.use_of, loop), _SECONDS_TO_COME_FREE, pause=0.005):
            return
        assert self.slot
        use = self._call(udev.use_of, loop)
        failure = Violation(
            f"{said}, but {self.slot.device} is still in use: {use}. The "
            "cloud would now detach the disk, and what has not been written to it would be lost."
        )
        sign = signs.disk_in_use if self._call(loop.is_in_use) else signs.disk_open
        raise self._journal.shown(sign(self.handle), failure)

    def detach(self) -> None:
        """Detach it if it is attached. It must hold all its data then."""
        if not self.slot:
            return
        self.assert_intact()
        self._call(udev.withdraw, self.slot, self._links)
        self._call(self._device.release)
        self._journal.note(journal.Detached(self.handle, self._links))
        self.slot = self._attached = self._frozen = None

    def _digest(self) -> str:
        if self._attached and not self._is_cut_off:
            self._call(self._device.loop.flush)
        return self._call(self.image.digest)

    def _state(self, digest: str) -> object:
        return digest, len(self.holdings.files), len(self.holdings.blocks)

    def assert_intact(self) -> None:
        """Fail if its data is gone, or if the plugin has written to it and had no reason to."""
        if not self.slot:  # It was looked at when it was detached.
            return
        digest = self._digest()
        if self._state(digest) != self._verified:
            self._assert_has_data()
            self._verified = self._state(digest)
        if self._frozen not in (None, digest):
            failure: Violation = BystanderTouched(
                f"The plugin has written to {self.slot.device}. That is the disk of another "
                f"volume, {self.handle}, which was attached but not named in any call.",
                victims=[Victim("formatted", self.slot.device)],
            )
            if self._is_raw_volume:
                failure = Violation(
                    f"The plugin has written to {self.slot.device}, which is a raw block volume."
                )
            raise self._journal.shown(signs.disk_changed(self.handle), failure)

    def _assert_has_data(self) -> None:
        held, call = self.holdings, self._call
        gone = [f"the bytes at offset {at}" for at in call(self.image.lacks, held.blocks)[:3]]
        sign = signs.disk_changed(self.handle, 512 if held.files else 0)
        if held.files:
            offset = held.partition[0] if held.partition else 0
            if lost := call(filesystems.lost, self.image, held.fstype, held.files, offset):
                sign = signs.disk_lacks(self.handle, held.fstype, held.files[lost[0]], offset)
            gone += lost
        if gone:
            assert self.slot
            now = call(filesystems.signature, self.image)
            how = f"has lost {gone[0]}"
            if now != held.signature:
                how = (
                    f"had data, and has been {'formatted' if now else 'wiped'}: blkid found "
                    f"{held.signature or 'nothing'} on it before, and now {now or 'nothing'}"
                )
            loss = DataLoss(
                f"{self.slot.device}, the disk of volume {self.handle}, {how}.",
                files=[f"- {name}" for name in gone],
            )
            if now != held.signature or not held.files:
                loss.victims = [Victim("formatted", self.slot.device)]
            raise self._journal.shown(sign, loss)
