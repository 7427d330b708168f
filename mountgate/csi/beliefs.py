"""What the kubelet believes of a target or a staging path, after each answer of the plugin."""

from typing import Literal

from mountgate.csi import messages
from mountgate.csi.messages import Answer

State = Literal["no", "unconfirmed", "uncertain", "yes"]
"""Whether it is set up. Unless that is `no`, the kubelet will undo it.

It is `unconfirmed` after an error that leaves the result open, and `uncertain` when a restarted
kubelet has found its directory. A final error makes the kubelet forget only the former.
"""


def after_setting_up(answer: Answer, before: State) -> State:
    if answer.ok:
        return "yes"
    if before in ("no", "unconfirmed"):
        return "unconfirmed" if answer.code in messages.UNCERTAIN else "no"
    return before


def after_undoing(answer: Answer, before: State) -> State:
    """After any error, a pod that wants the volume has it set up again."""
    if answer.ok:
        return "no"
    return "unconfirmed" if before == "yes" else before
