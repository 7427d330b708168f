"""Judge a plugin on disks that are described by their hazards."""

from functools import partial

from mountgate.csi.disks.hazards import OPTIONAL, DiskHazards
from mountgate.csi.disks.lives import A_LINK, Lives
from mountgate.csi.retries import CallRefused
from mountgate.errors import Unsupported
from mountgate.trial.table import Lack, Table
from mountgate.trial.trial import Trial

_FEATURES = {**OPTIONAL, "stale-link": A_LINK}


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
            Lives(hazards, trial).judge()
        except CallRefused as refusal:
            if len(hazards) == 1 and (feature := OPTIONAL.get(min(hazards))):
                raise Unsupported(str(refusal), feature) from None
            raise

    def _to_leave_out(self, lack: Lack, hazards: DiskHazards) -> str:
        feature = lack.feature if isinstance(lack, Unsupported) else None
        return next((name for name, its in _FEATURES.items() if its == feature), "")
