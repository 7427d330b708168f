"""What a plugin needs beside it in the node, such as an API server or a file server."""

from collections.abc import Callable, Mapping

from mountgate.csi.messages import Answer, NodeInfo
from mountgate.csi.requests import Requests
from mountgate.node.supervision.followed_output import FollowedOutput
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool


class Supply:
    """One such thing in one node. It is made before the plugin starts, and outlives a restart."""

    option = ""
    """What the user has passed to get it, such as `--csi-file-server nfs`."""
    protocol = ""
    """`nfs` or `cifs`, if it is a file server."""
    patience = 0.0
    """For so many seconds, a refusal may only mean that the plugin has not heard from it yet."""

    def variables(self) -> Mapping[str, str]:
        """Return what is added to the plugin's environment."""
        return {}

    def logs(self) -> Mapping[str, FollowedOutput]:
        """Return what the user's programs in it print, by their names. No secret may be there."""
        return {}

    def register(self, name: str, node: NodeInfo) -> None:
        """Take note that the plugin has started, and has said who it is."""

    def before(self, call: str, requests: Requests) -> None:
        """Get ready for a `stage`, `publish`, `unpublish` or `unstage`."""

    def after(self, call: str, requests: Requests, answer: Answer) -> None:
        """Do what follows the plugin's answer to that call."""

    def close(self) -> None:
        """Let go of whatever does not end with the node."""


Supplier = Callable[[Pool, Machine], Supply]
