"""The Container Storage Interface, as far as a node needs it.

    messages     the calls and their fields, with no gRPC in sight
    wire         gRPC and protobuf, for a caller and for a server
    volumes      the volumes that a user's Kubernetes YAML describes
    requests     the paths and the requests that the kubelet makes of a volume and a pod
    deployment   a plugin's own mount namespace in a node
    registrar    what introduces a plugin to the real kubelet

Only `wire` and `registrar` need the `csi` extra.
"""

import importlib.util

REMEDY = "pip install grpclib protobuf"


def is_installed() -> bool:
    """Tell whether the libraries of the `csi` extra are there."""
    return all(map(importlib.util.find_spec, ("grpclib", "google"))) and bool(
        importlib.util.find_spec("google.protobuf")
    )
