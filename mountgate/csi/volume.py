"""A volume of a CSI plugin, and what the provisioner and the attacher do for it."""

from dataclasses import dataclass, field, replace

from mountgate.csi import messages, requests
from mountgate.csi.beliefs import State
from mountgate.csi.cloud.disk import Disk
from mountgate.csi.data import VolumeData
from mountgate.csi.journal import Insisted, Journal
from mountgate.csi.messages import Answer, Map, Message, Request
from mountgate.csi.plugin import Plugin
from mountgate.csi.retries import CallRefused, retried
from mountgate.csi.source import CsiSource

_PROVISIONER = "storage.kubernetes.io/csiProvisionerIdentity"
"""The provisioner adds this to the attributes of each volume that it has had created."""


def _reply(plugin: Plugin, request: Request) -> Message:
    Journal(plugin.machine.sandbox).note(Insisted())
    return retried(lambda: plugin.call(request)[0]).reply


def _on_this_node(plugin: Plugin) -> messages.TopologyRequirement | None:
    if messages.HAS_TOPOLOGY not in plugin.services or not plugin.node_info.segments:
        return None
    here = [messages.Topology(plugin.node_info.segments)]
    return messages.TopologyRequirement(here, here)


@dataclass(eq=False)
class CsiVolume:
    """A volume of the plugin. An inline one is a new volume in each pod."""

    source: CsiSource
    """Its handle, attributes, secrets and mount flags."""
    name: str
    """Its name in a pod."""
    is_attached: bool = False
    """Whether ControllerPublishVolume was called for it."""
    publish_context: Map = field(default_factory=dict)
    """What that call returned."""
    data: VolumeData = field(default_factory=VolumeData)
    """What pods have written to it, if it is persistent."""
    staged: State = "no"
    """Whether the kubelet believes that it is staged."""
    disk: Disk | None = None
    """Its disk, if mountgate plays the cloud."""

    @property
    def written_on(self) -> tuple[str, str] | None:
        """The device and the directory that pods wrote to."""
        return self.data.origin

    def provide(self, plugin: Plugin, offered: frozenset[int], number: int) -> None:
        """Create a persistent volume unless it is static, and attach it if the plugin attaches."""
        capability = requests.capability(self.source, offered)
        if not self.source.handle:
            create = messages.CreateVolume(
                f"pvc-00000000-0000-4000-9000-{number:012}",
                messages.CapacityRange(self.source.capacity),
                [capability],
                self.source.parameters,
                self.source.secrets.get("provisioner", {}),
                accessibility_requirements=_on_this_node(plugin),
            )
            created = _reply(plugin, create)
            if not isinstance(created, messages.Created) or not created.volume.volume_id:
                raise CallRefused(Answer("CreateVolume", "OK", "but with no volume id"))
            attributes = created.volume.volume_context | {_PROVISIONER: f"1-1-{plugin.name}"}
            self.source = replace(
                self.source, handle=created.volume.volume_id, attributes=attributes
            )
        if plugin.attaches:
            attach = messages.ControllerPublishVolume(
                self.source.handle,
                plugin.node_info.node_id,
                capability,
                self.source.secrets.get("controller-publish", {}),
                self.source.attributes,
                self.source.is_attached_read_only
                and messages.ATTACHES_READ_ONLY in plugin.controller_capabilities,
            )
            attached = _reply(plugin, attach)
            assert isinstance(attached, messages.Attached)
            self.is_attached, self.publish_context = True, attached.publish_context
