"""What scenarios are written with. Nothing here knows who is under test."""

from mountgate.harness.declaration import case, scenario, variants
from mountgate.harness.manifests import KINDS, OBJECT_KINDS, Volume, config_map, manifest, secret
from mountgate.harness.node import Cycles, Node
from mountgate.harness.pod import Container, Pod
from mountgate.harness.site import Site
from mountgate.sandbox.roots import Layout

__all__ = [
    "KINDS",
    "OBJECT_KINDS",
    "Container",
    "Cycles",
    "Layout",
    "Node",
    "Pod",
    "Site",
    "Volume",
    "case",
    "config_map",
    "manifest",
    "scenario",
    "secret",
    "variants",
]
