"""The lowest layer of `CsiNode`: all that a publication needs to know of its node."""

import time
from collections.abc import Iterator

from mountgate.csi.clean_publish import CleanPublish
from mountgate.csi.cloud.disk import Disk
from mountgate.csi.journal import Journal
from mountgate.csi.plugin import Plugin
from mountgate.csi.secrets import CsiSecrets
from mountgate.csi.sidecar import Sidecars
from mountgate.csi.watched_node import WatchedNode
from mountgate.errors import Unsupported
from mountgate.node.observe import dead_mounts
from mountgate.node.planting import faults
from mountgate.trial.on_trial import Method, NodeOnTrial, reported

_MOST_ERRORS = 5

_STUB_SECONDS = 3
"""For so long, a refusal may only mean that a provider of --setup-cmd is still starting."""


class NodeWithPlugin(NodeOnTrial):
    def __init__(self, plugin: Plugin, example: CleanPublish, on_kubelet: bool) -> None:
        self.node = WatchedNode(plugin.machine)
        """The node itself, with its files and mounts."""
        super().__init__(plugin.machine)
        self.journal = Journal(self.sandbox)
        self.bystanders: list[tuple[str, ...]] = []
        """The paths of each thing that is planted only to see whether the plugin spares it."""
        self.refusals = plugin.errors
        self.plugin = plugin
        """Its `call(*requests)` makes any of `mountgate.csi.messages`; `log()` is its output."""
        self.example = example
        """What a clean publish has shown: `files`, `is_writable`, `is_staged`, `is_in_memory`."""
        self.is_on_kubelet = on_kubelet
        self.is_republished = False
        self.disks: list[Disk] = []
        self.secrets = CsiSecrets(plugin)
        has_stubs = plugin.machine.surroundings.setup_cmd is not None
        self.stubs_are_up = time.monotonic() + (_STUB_SECONDS if has_stubs else 0)
        self._offered = plugin.node_capabilities()

    @property
    def method(self) -> Method | None:
        # A scenario may also watch an update through `node`, and the report asks only here.
        return self.node.method

    @method.setter
    def method(self, method: Method | None) -> None:
        self.node.method = method

    @property
    def emulated(self) -> bool:
        return self.node.emulated

    @emulated.setter
    def emulated(self, emulated: bool) -> None:
        self.node.emulated = emulated

    def require(self, condition: object, what: str) -> None:
        """End the scenario as unsupported, for lack of `what`, unless the condition holds."""
        if not condition:
            raise Unsupported(f"This scenario needs {what}.", what)

    def offers(self, capability: int) -> bool:
        """Tell whether NodeGetCapabilities lists this one."""
        return capability in self._offered

    def unmount(self, path: str) -> None:
        """Unmount a path on the node, behind the plugin's back."""
        try:
            self.sandbox.call(faults.unmount_all, path)
        except OSError as error:
            # No path leads to a mount inside a volume whose sidecar has ended with its pod.
            is_cut_off = self.plugin.supply(Sidecars) and dead_mounts.is_sign(error)
            self.require(not is_cut_off, "a volume that still answers once its pod has ended")
            raise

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
        yield from reported(self.refusals[-_MOST_ERRORS:])

    def changed_mounts(self) -> list[str]:
        return self.node.changed_mounts()

    @property
    def secret_values(self) -> list[bytes]:
        return self.node.secret_values

    @property
    def users_secrets(self) -> list[bytes]:
        exempt = self.machine.surroundings.not_secret
        return [value for key, value in self.plugin.volumes.secrets if key not in exempt]

    def container_pids(self) -> dict[str, int]:
        return self.node.container_pids()
