"""The libraries of the `csi` extra, which only `wire`, `encoding` and their users import."""

import importlib.util

REMEDY = "pip install grpclib protobuf"


def is_installed() -> bool:
    """Tell whether the libraries of the `csi` extra are there."""
    return all(map(importlib.util.find_spec, ("grpclib", "google", "google.protobuf")))
