"""What the reference CSI plugins share: one call at a time, a log, and who they are."""

import contextlib
import os

import msgspec

from mountgate.csi import messages
from mountgate.csi.messages import Message, Refusal, Request
from mountgate.node.kernel import mountinfo, syscalls

NAME = "reference.mountgate.test"
FLAGS = {"noexec": syscalls.MS_NOEXEC, "nosuid": syscalls.MS_NOSUID, "nodev": syscalls.MS_NODEV}


class Service:
    """Has one method for each call: `node_publish_volume` answers NodePublishVolume."""

    def start(self) -> None:
        import threading  # Not at the top, where it would slow the forks of every other node.

        self.lock: contextlib.AbstractContextManager[object] = threading.Lock()

    def answer(self, request: Request, method: str) -> Message:
        self.log(request)
        try:
            with self.lock:
                return getattr(self, method)(request) or Message()
        except OSError as error:
            raise Refusal("INTERNAL", str(error)) from None

    def log(self, request: Request) -> None:
        fields = msgspec.to_builtins(request)
        if "secrets" in fields:
            fields["secrets"] = sorted(fields["secrets"])
        fields.get("volume_context", {}).pop("csi.storage.k8s.io/serviceAccount.tokens", None)
        os.write(2, msgspec.json.encode({type(request).__name__: fields}) + b"\n")

    def get_plugin_info(self, request: messages.GetPluginInfo) -> Message:
        return messages.PluginInfo(NAME, "1")

    def probe(self, request: messages.Probe) -> Message:
        return messages.Readiness()

    def node_get_info(self, request: messages.NodeGetInfo) -> Message:
        return messages.NodeInfo("localhost")

    def is_mounted(self, path: str) -> bool:
        return bool(mountinfo.read().stack(path))


class ServiceWithController(Service):
    """It creates its own volumes."""

    def get_plugin_capabilities(self, request: messages.GetPluginCapabilities) -> Message:
        return messages.Capabilities.of(messages.CONTROLLER_SERVICE)

    def controller_get_capabilities(self, request: messages.ControllerGetCapabilities) -> Message:
        return messages.Capabilities.of(messages.CREATES_VOLUMES)
