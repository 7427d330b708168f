"""Judge a plugin on disks that are described by their hazards."""

import functools
from functools import partial

from mountgate.csi import starting, steps
from mountgate.csi.disks.hazards import OPTIONAL, STEP_FAULTS, DiskHazards
from mountgate.csi.disks.life import TIMED, Life
from mountgate.csi.retries import CallRefused
from mountgate.errors import Unsupported
from mountgate.node.planting.roots import Layout
from mountgate.node.stepping.plan import Fault, Interruption
from mountgate.trial.table import Lack, Table
from mountgate.trial.trial import Trial

_MOST_MOMENTS = 10
_MOST_STEPS = 12
_MOST_TROUBLED_STEPS = 3
"""A plugin may poll for a late disk once a second, and each step needs a disk of its own."""
_A_LINK = "a link to each disk, from --csi-disk"
_FEATURES = {**OPTIONAL, "stale-link": _A_LINK}


class Disks(Table[DiskHazards]):
    """Gives a plugin disks, and checks what becomes of their data: the `disks` fixture."""

    def judge(self, *hazards: str) -> None:
        """Take a volume whose disk has these [hazards](hazards.md#disks) from attaching to
        detaching, and fail if data is lost or an OK is untrue.

        After a failure, it finds the fewest of the hazards that still cause it.
        """
        self._judge(DiskHazards.named(*hazards))

    def _act(self, hazards: DiskHazards, trial: Trial) -> None:
        for name in (name for name in hazards if name in OPTIONAL and len(hazards) > 1):
            alone = DiskHazards([name])
            if isinstance(lack := self._outcome(alone, partial(self._act, alone)), Unsupported):
                raise Unsupported(str(lack), lack.feature)
        try:
            _live_through(hazards, trial)
        except CallRefused as refusal:
            if len(hazards) == 1 and (feature := OPTIONAL.get(min(hazards))):
                raise Unsupported(str(refusal), feature) from None
            raise

    def _to_leave_out(self, lack: Lack, hazards: DiskHazards) -> str:
        feature = lack.feature if isinstance(lack, Unsupported) else None
        return next((name for name, its in _FEATURES.items() if its == feature), "")


def _live_through(hazards: DiskHazards, trial: Trial) -> None:
    start = partial(starting.on_trial, trial, "raw" if "raw" in hazards else "disk", Layout.PLAIN)
    csi, other_node = start(), functools.cache(start)
    if hazards.needs:
        csi.require_stepping()
        csi.require_every_state()
    pattern = csi.example.source.disks
    csi.require("stale-link" not in hazards or (pattern and pattern.has_links), _A_LINK)

    def live(moments: dict[str, int], fault: Interruption | None = None) -> Life:
        (life := Life(csi, hazards, moments)).judge(other_node, fault)
        return life

    timed = [name for name in hazards.troubles if name in TIMED]
    if hazards & STEP_FAULTS:
        fault: Fault = "kill" if "kill" in hazards else "EIO"
        moments = dict.fromkeys(timed[:1], 1)
        most = _MOST_TROUBLED_STEPS if hazards.troubles else _MOST_STEPS
        for step in steps.chosen(live(moments).steps, most):
            live(moments, Interruption(fault, step))
    elif timed:
        for name in timed:
            for moment in range(1, _MOST_MOMENTS + 1):
                if not live({name: moment}).has_met_moment:
                    break
    else:
        live({})
