"""The public names that scenarios are written with. Nothing here knows who is under test."""

from mountgate.csi.volumes import LIFECYCLES
from mountgate.errors import BystanderTouched, DataLoss, SecretLeak, Violation
from mountgate.harness.container import Container
from mountgate.harness.csi.node import CsiNode
from mountgate.harness.csi.pods import CsiPod
from mountgate.harness.csi.publication import Publication
from mountgate.harness.csi.target import Target
from mountgate.harness.csi.volume import CsiVolume
from mountgate.harness.csi.walk import CsiWalk
from mountgate.harness.cycles import Cycles
from mountgate.harness.dead_node import DeadNode
from mountgate.harness.dead_nodes import DeadNodes
from mountgate.harness.declaration import Declaration, case, scenario, variants
from mountgate.harness.manifests import (
    KINDS,
    OBJECT_KINDS,
    Volume,
    config_map,
    manifest,
    objects,
    secret,
)
from mountgate.harness.node import Node
from mountgate.harness.orphan_nodes import OrphanNodes
from mountgate.harness.pod import Pod
from mountgate.harness.teardown_result import TeardownResult
from mountgate.harness.updates import Updates
from mountgate.harness.walk import Walk
from mountgate.sandbox.roots import Layout
from mountgate.sandbox.tripwire import Kill

Site = DeadNode
"""The name that `DeadNode` was released under."""

__all__ = [
    "KINDS",
    "LIFECYCLES",
    "OBJECT_KINDS",
    "BystanderTouched",
    "Container",
    "CsiNode",
    "CsiPod",
    "CsiVolume",
    "CsiWalk",
    "Cycles",
    "DataLoss",
    "DeadNode",
    "DeadNodes",
    "Declaration",
    "Kill",
    "Layout",
    "Node",
    "OrphanNodes",
    "Pod",
    "Publication",
    "SecretLeak",
    "Site",
    "Target",
    "TeardownResult",
    "Updates",
    "Violation",
    "Volume",
    "Walk",
    "case",
    "config_map",
    "manifest",
    "objects",
    "scenario",
    "secret",
    "variants",
]
