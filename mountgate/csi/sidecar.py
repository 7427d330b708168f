"""--csi-sidecar-cmd: a program that runs in each pod, before its containers."""

from mountgate.csi.subject import Deployment
from mountgate.node.sandbox.process import Command


def added_to(plugin: Deployment, command: Command) -> Deployment:
    raise NotImplementedError
