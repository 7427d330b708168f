"""Give a plugin a file server."""

from mountgate.csi.subject import Deployment

PROTOCOLS = ("nfs", "cifs")


def added_to(plugin: Deployment, protocol: str) -> Deployment:
    raise NotImplementedError
