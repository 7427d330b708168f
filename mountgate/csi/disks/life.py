"""Attach a volume's disk, give it to a pod, let something befall it, and detach it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from mountgate.csi import journal, messages
from mountgate.csi.cloud import contents
from mountgate.csi.cloud.disk import Delay, Disk
from mountgate.csi.disks import rules
from mountgate.csi.disks.hazards import DiskHazards
from mountgate.csi.node import CsiNode
from mountgate.csi.publication import Publication
from mountgate.csi.volume import CsiVolume
from mountgate.node.stepping.cues import Cue
from mountgate.node.stepping.plan import Interruption

_TRIES_OF_AN_ODD_DISK = 3
_DELAYS: dict[str, Delay] = {
    "late": "device",
    "late-link": "link",
    "link-after-look": "link",
    "size-zero": "size",
}
TIMED = {
    "late": "When the disk appeared just as {program} {verb}ed: ",
    "link-after-look": "When the link appeared just as {program} {verb}ed: ",
    "size-zero": "When the disk got its size just as {program} {verb}ed: ",
    "stale-link": "When the link led to another disk until {program} {verb}ed: ",
    "failing-reads": "When reads of the disk failed until {program} {verb}ed: ",
    "killed-program": "When {program} was killed: ",
}
"""The troubles that can end, or strike, as any program of the plugin's starts or ends."""


def _disk_of(volume: CsiVolume) -> Disk:
    assert volume.disk
    return volume.disk


def _call_once(use: Publication) -> bool:
    if use.staging and use.volume.staged != "yes":
        if not use.stage().ok:
            return False
        use.assert_not_staged_on_another_disk()
    return use.published == "yes" or use.publish().ok


class Life:
    """One volume with some hazards. `moments` has the `Cue.moment` of at most one trouble."""

    _csi: CsiNode

    def __init__(
        self, hazards: DiskHazards, moments: Mapping[str, int], fault: Interruption | None
    ) -> None:
        self._hazards, self._moments, self._fault = hazards, moments, fault
        self._cues: list[Cue] = []
        self.steps: list[str] = []
        """Those that the plugin took until the first pod had the volume, if they were traced."""
        self.has_met_moment = False

    def judge(self, csi: CsiNode, other_node: Callable[[], CsiNode]) -> None:
        self._csi = csi
        with self._attached() as volume:
            use = self._use(self._csi, volume)
            if self._hazards.needs:
                work = partial(self._call_while_troubled, use)
                try:
                    trace = csi.through_steps(work, use, "stage and publish", self._fault)
                finally:
                    self._end_troubles()
                self.steps = trace.steps
            self._set_up(use)
            self._after_event(use, other_node).tear_down()
        self._csi.circumstance = ""

    def _changes(self) -> dict[str, Any]:
        source, hazards = self._csi.example.source, self._hazards
        usual = source.fs_type or self._csi.example.fstype
        changes: dict[str, Any] = {}
        if "xfs" in hazards:
            changes["fs_type"] = contents.other_than(usual)
        elif "other-filesystem" in hazards and not source.is_raw:
            changes["fs_type"] = usual
        if "mount-flags" in hazards:
            changes["mount_flags"] = (*source.mount_flags, *rules.FLAGS)
        return changes

    def _use(self, csi: CsiNode, volume: CsiVolume) -> Publication:
        read_only = _disk_of(volume).is_write_protected = "read-only" in self._hazards
        has_group = csi.offers(messages.APPLIES_MOUNT_GROUP) and not read_only
        return csi.use(volume, read_only=read_only, fs_group=rules.GROUP if has_group else None)

    @contextlib.contextmanager
    def _attached(self) -> Iterator[CsiVolume]:
        """Yield the volume, with its troubles begun and with the disks that it has around it."""
        csi, hazards, changes = self._csi, self._hazards, self._changes()
        idle: list[Disk] = []

        def add_idle(content: str) -> None:
            idle.append(disk := _disk_of(csi.volume_on_disk(content, **changes)))
            disk.attach()

        if "neighbours" in hazards:
            add_idle("data")
        in_use = None
        if hazards & {"clone", "stale-link"}:
            in_use = csi.use(csi.volume_on_disk("data", **changes)).set_up()
        if in_use and "clone" in hazards:
            volume = csi.copy_of(in_use.volume)
        else:
            volume = csi.volume_on_disk(hazards.of("content") or "data", **changes)
        if "renamed" in hazards:
            self._set_up(earlier := self._use(csi, volume))
            earlier.tear_down()
            add_idle("data")
        self._begin_troubles(_disk_of(volume), in_use)
        if "neighbours" in hazards:
            add_idle("blank")
        yield volume
        if in_use:
            if "reboot" not in hazards:
                in_use.assert_published()
            in_use.tear_down()
        for disk in idle:
            disk.detach()

    def _begin_troubles(self, disk: Disk, in_use: Publication | None) -> None:
        arrival = self._hazards.of("arrival")
        disk.is_write_protected = "read-only" in self._hazards
        remedies = {arrival: disk.attach(_DELAYS.get(arrival, ""))}
        if in_use and arrival == "stale-link":
            disk.lead_links_to(_disk_of(in_use.volume))
        if "failing-reads" in self._hazards:
            remedies["failing-reads"] = disk.fail_reads()
        self._cues = [
            Cue(remedies.get(name), self._moments.get(name, 0)) for name in self._hazards.troubles
        ]

    def _call_while_troubled(self, use: Publication) -> None:
        """Each refusal ends one trouble. So does waiting, which the stepper notices."""
        stepping = self._csi.plugin.stepping
        assert stepping
        stepping.set_cues(self._cues)
        while not _call_once(use) and stepping.next_cue():
            self._csi.journal.note(journal.Mended())
        if self._cues:  # A trouble may have ended in the middle of the call that was refused.
            _call_once(use)

    def _end_troubles(self) -> None:
        assert self._csi.plugin.stepping
        if met := self._csi.plugin.stepping.end_cues():
            (trouble,), self.has_met_moment = self._moments, True
            when = TIMED[trouble].format(**met._asdict())
            self._csi.circumstance = self._csi.circumstance or when
            cue = "kill" if trouble == "killed-program" else met.verb
            self._csi.journal.note(journal.Cued(met.program, cue))
        self._csi.journal.note(journal.Mended())

    def _set_up(self, use: Publication) -> None:
        """Have the plugin publish it, unless it may refuse and does. The pod then writes to it."""
        _disk_of(use.volume).assert_intact()
        if not self._hazards.is_odd:
            use.attempt_set_up()
        elif not any(_call_once(use) for _ in range(_TRIES_OF_AN_ODD_DISK)):
            return
        rules.assert_as_asked(use)
        if "blank" in self._hazards and "raw" not in self._hazards:
            use.assert_has_size(_disk_of(use.volume).size)
        use.write_data()

    def _after_event(self, use: Publication, other_node: Callable[[], CsiNode]) -> Publication:
        csi, volume = self._csi, use.volume
        match self._hazards.of("event"):
            case "reboot":
                csi.reboot()
                csi.circumstance += "After a reboot: "
            case "forced-detach":
                _disk_of(volume).cut_off()
                csi.circumstance += "After the disk was detached by force: "
                use.tear_down()
                use = self._use(csi, volume)
            case "move":
                use.tear_down()
                csi.circumstance += "After the volume has moved to another node: "
                use = self._use(there := other_node(), there.copy_of(volume, csi))
            case _:
                return use
        self._set_up(use)
        return use
