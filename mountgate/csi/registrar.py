"""Introduce a plugin to the real kubelet, as node-driver-registrar does. This runs in the node."""

import os

from mountgate.csi import messages, wire
from mountgate.node.sandbox.layout import CSI_SOCKET


def main(root: str, driver: str) -> None:
    """Serve the kubelet, and print a line when it has decided: its objection, if it has one."""

    def introduce(_: messages.GetInfo) -> messages.Registration:
        return messages.Registration("CSIPlugin", driver, CSI_SOCKET, ["1.0.0"])

    def report(status: messages.NotifyRegistrationStatus) -> messages.Message:
        os.write(1, f"{' '.join(status.error.split())}\n".encode())
        return messages.Message()

    handlers = {messages.GetInfo: introduce, messages.NotifyRegistrationStatus: report}
    wire.serve(f"{root}/plugins_registry/mountgate.sock", handlers)  # type: ignore[arg-type]
