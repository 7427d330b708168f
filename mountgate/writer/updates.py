"""Judge a writer on updates that are described by their hazards."""

from mountgate.errors import Unsupported
from mountgate.pods.node import Node
from mountgate.trial.table import Lack, Table
from mountgate.trial.trial import Trial
from mountgate.writer.hazards import Update
from mountgate.writer.stepped_volume import SteppedVolume


class Updates(Table[Update]):
    """Updates a volume, and checks what its container sees: the `updates` fixture."""

    def judge(self, *hazards: str) -> None:
        """Make updates that have these [hazards](hazards.md#updates), and fail if a container sees
        anything wrong during or after one.

        After a failure, it finds the fewest of the hazards that still cause it.
        """
        self._judge(Update.named(*hazards))

    def _act(self, hazards: Update, trial: Trial) -> None:
        SteppedVolume(Node.on_trial(trial), hazards).judge()

    def _to_leave_out(self, lack: Lack, hazards: Update) -> str:
        if isinstance(lack, Unsupported) and lack.feature == "fs-group":
            return hazards.of("group")
        return super()._to_leave_out(lack, hazards)
