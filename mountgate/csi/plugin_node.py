"""A node with a CSI plugin running in it, as far as one of its volumes needs it."""

import time
from collections.abc import Iterator

from mountgate.csi.clean_publish import CleanPublish
from mountgate.csi.plugin import Plugin
from mountgate.csi.secrets import CsiSecrets
from mountgate.errors import Unsupported
from mountgate.node.planting import unmounting
from mountgate.pods.node import Node
from mountgate.trial.on_trial import NodeOnTrial, reported

_MOST_ERRORS = 5

_STUB_SECONDS = 3
"""For so long, a refusal may only mean that a provider of --setup-cmd is still starting."""


class PluginNode(NodeOnTrial):
    def __init__(self, plugin: Plugin, example: CleanPublish, on_kubelet: bool) -> None:
        super().__init__(plugin.machine)
        self.node = Node(plugin.machine)
        """The node itself, with its files and mounts."""
        self.plugin = plugin
        """Its `call(*requests)` makes any of `mountgate.csi.messages`; `log()` is its output."""
        self.example = example
        """What a clean publish has shown: `files`, `is_writable`, `is_staged`, `is_in_memory`."""
        self.is_on_kubelet = on_kubelet
        self.is_republished = False
        self.secrets = CsiSecrets(plugin)
        has_stubs = plugin.machine.surroundings.setup_cmd is not None
        self.stubs_are_up = time.monotonic() + (_STUB_SECONDS if has_stubs else 0)
        self._offered = plugin.node_capabilities()

    def require(self, condition: object, what: str) -> None:
        """End the scenario as unsupported, for lack of `what`, unless the condition holds."""
        if not condition:
            raise Unsupported(f"It needs {what}.", what)

    def offers(self, capability: int) -> bool:
        """Tell whether NodeGetCapabilities lists this one."""
        return capability in self._offered

    def unmount(self, path: str) -> None:
        """Unmount a path on the node, behind the plugin's back."""
        self.node.sandbox.call(unmounting.unmount_all, path)

    def plant(self, path: str) -> None:
        # A file that the plugin must leave as it is.
        self.node.plant(path, f"the data at {path}".encode())

    @property
    def is_stepped(self) -> bool:
        return self.plugin.stepping is not None

    def apply_rules(self) -> None:
        if self.example.fault:
            raise self.example.fault
        self.require_every_state()

    def evidence(self) -> Iterator[str]:
        yield from self.node.evidence()
        yield from reported(self.plugin.errors[-_MOST_ERRORS:])

    def changed_mounts(self) -> list[str]:
        return self.node.changed_mounts()

    @property
    def secret_values(self) -> list[bytes]:
        return self.node.secret_values

    def container_pids(self) -> dict[str, int]:
        return self.node.container_pids()
