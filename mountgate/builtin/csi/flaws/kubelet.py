"""Mistakes of a CSI plugin that show only in what the kubelet makes of its answers."""

from pathlib import Path

from mountgate.builtin.csi.reference import CsiPlugin
from mountgate.csi import messages
from mountgate.csi.messages import Message, NodePublishVolume, Refusal


class HasNoNodeId(CsiPlugin):
    """Answers NodeGetInfo with an empty `node_id`, as when a variable for it is not set."""

    def node_get_info(self, request: messages.NodeGetInfo) -> Message:
        return messages.NodeInfo()


class HasInvalidName(CsiPlugin):
    """Has an underscore in its CSI driver name."""

    def get_plugin_info(self, request: messages.GetPluginInfo) -> Message:
        return messages.PluginInfo("reference_plugin", "1")


class HasInvalidTopology(CsiPlugin):
    """Gives a zone with a space in it as the CSI node's topology."""

    def node_get_info(self, request: messages.NodeGetInfo) -> Message:
        return messages.NodeInfo("localhost", 0, messages.Topology({"zone": "West Europe"}))


class MountsStagingTwice(CsiPlugin):
    """Keeps a second mount of each staged CSI volume, so that the kubelet never unstages it."""

    def _second(self, staging: str) -> str:
        return str(Path(staging).parents[4] / "reference" / Path(staging).parent.name)

    def node_stage_volume(self, request: messages.NodeStageVolume) -> None:
        super().node_stage_volume(request)
        if not self.is_mounted(second := self._second(request.staging_target_path)):
            self.attach(Path(request.staging_target_path), second)

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        self.detach(self._second(request.staging_target_path))
        super().node_unstage_volume(request)


class RefusesOnceAfterCrash(CsiPlugin):
    """Answers INTERNAL the first time that it finds a CSI mount which it does not remember."""

    def _meet(self, path: str) -> None:
        known = vars(self).setdefault("_known", set())
        is_strange = path not in known and self.is_mounted(path)
        known.add(path)
        if is_strange:
            raise Refusal("INTERNAL", "something is mounted there already")

    def node_stage_volume(self, request: messages.NodeStageVolume) -> None:
        self._meet(request.staging_target_path)
        super().node_stage_volume(request)

    def node_publish_volume(self, request: NodePublishVolume) -> None:
        self._meet(request.target_path)
        super().node_publish_volume(request)
