"""Repeat a volume's life, on a new disk for each moment at which one of its hazards can strike."""

import functools
from collections.abc import Callable

from mountgate.csi import starting, steps
from mountgate.csi.disks.hazards import STEP_FAULTS, DiskHazards
from mountgate.csi.disks.life import TIMED, Life
from mountgate.csi.node import CsiNode
from mountgate.csi.source import VolumeKind
from mountgate.errors import Crash, SubjectFailure, Violation
from mountgate.node.planting.roots import Layout
from mountgate.node.stepping.plan import Fault, Interruption
from mountgate.trial.trial import Trial

A_LINK = "a link to each disk, from --csi-disk"

_MOST_MOMENTS = 10
_MOST_STEPS = 12
_MOST_TROUBLED_STEPS = 3
"""A plugin may poll for a late disk once a second, and each step needs a disk of its own."""


class Lives:
    def __init__(self, hazards: DiskHazards, trial: Trial) -> None:
        self._hazards, self._trial = hazards, trial
        self._csi, self._other_node = self._nodes(trial)
        self._failure: SubjectFailure | None = None

    def _nodes(self, trial: Trial) -> tuple[CsiNode, Callable[[], CsiNode]]:
        """Return a node, and what gives a second one if a volume is to move."""
        kind: VolumeKind = "raw" if "raw" in self._hazards else "disk"
        start = functools.partial(starting.on_trial, trial, kind, Layout.PLAIN)
        return start(), functools.cache(start)

    def judge(self) -> None:
        csi, hazards = self._csi, self._hazards
        if hazards.needs:
            csi.require_stepping()
            csi.require_every_state()
        pattern = csi.example.source.disks
        csi.require("stale-link" not in hazards or (pattern and pattern.has_links), A_LINK)
        self._live_at_each_moment()
        if not self._failure:
            return
        if "smaller-filesystem" in hazards and hazards.isdisjoint({"xfs", "raw"}):
            # Many plugins grow it when they mount it, and fail only because this machine cannot.
            csi.require_growth_of(csi.example.fstype or "ext4")
        raise self._failure

    def _live_at_each_moment(self) -> None:
        hazards = self._hazards
        timed = [name for name in hazards.troubles if name in TIMED]
        if hazards & STEP_FAULTS:
            fault: Fault = "kill" if "kill" in hazards else "EIO"
            moments = dict.fromkeys(timed[:1], 1)
            most = _MOST_TROUBLED_STEPS if hazards.troubles else _MOST_STEPS
            for step in steps.chosen(self._live(moments).steps, most):
                self._live(moments, Interruption(fault, step))
        elif timed:
            for name in timed:
                for moment in range(1, _MOST_MOMENTS + 1):
                    if not self._live({name: moment}).has_met_moment:
                        break
        else:
            self._live({})

    def _live(self, moments: dict[str, int], fault: Interruption | None = None) -> Life:
        """A failure that does no harm must not hide harm at a later moment, so the lives go on."""
        life = Life(self._hazards, moments, fault)
        if self._failure is None:
            try:
                life.judge(self._csi, self._other_node)
            except (Violation, Crash) as failure:
                if failure.harm:
                    raise
                self._failure = failure
            return life
        # The first node is kept as its failure has left it.
        later = self._trial.attempt(lambda trial: life.judge(*self._nodes(trial)))
        if later and later.harm:
            self._csi.circumstance = ""
            raise later
        return life
