"""Judge a plugin on shares that are described by their hazards."""

from mountgate.csi import starting
from mountgate.csi.shares.hazards import ShareHazards
from mountgate.csi.shares.life import FEATURES, Life
from mountgate.errors import Unsupported
from mountgate.node.planting.roots import Layout
from mountgate.trial.table import Lack, Table
from mountgate.trial.trial import Trial


class Shares(Table[ShareHazards]):
    """Makes a volume's file server or FUSE daemon fail: the `shares` fixture."""

    def judge(self, *hazards: str) -> None:
        """Take a volume with these [hazards](hazards.md#shares) from its first pod to its last,
        and fail if data is lost, an OK is untrue, or the volume cannot be removed.

        After a failure, it finds the fewest of the hazards that still cause it.
        """
        self._judge(ShareHazards.named(*hazards))

    def _act(self, hazards: ShareHazards, trial: Trial) -> None:
        Life(hazards, starting.on_trial(trial, "share", Layout.PLAIN)).judge()

    def _to_leave_out(self, lack: Lack, hazards: ShareHazards) -> str:
        feature = lack.feature if isinstance(lack, Unsupported) else None
        return next((name for name, its in FEATURES.items() if its == feature), "")
