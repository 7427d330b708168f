"""The public names that scenarios are written with. Nothing here knows who is under test."""

from mountgate.csi.cloud.disk import Disk
from mountgate.csi.disks.table import Disks
from mountgate.csi.node import CsiNode
from mountgate.csi.pods import CsiPod
from mountgate.csi.publication import Publication
from mountgate.csi.shares.outage import Outage
from mountgate.csi.shares.table import Shares
from mountgate.csi.source import LIFECYCLES
from mountgate.csi.target import Target
from mountgate.csi.volume import CsiVolume
from mountgate.csi.walk import CsiWalk
from mountgate.errors import BystanderTouched, DataLoss, SecretLeak, Violation
from mountgate.mounts.orphan_nodes import OrphanNodes
from mountgate.mounts.walk import Walk
from mountgate.node.planting.roots import Layout
from mountgate.node.sandbox.tripwire import Kill
from mountgate.pods.container import Container
from mountgate.pods.cycles import Cycles
from mountgate.pods.manifests import (
    KINDS,
    OBJECT_KINDS,
    Volume,
    config_map,
    manifest,
    objects,
    secret,
)
from mountgate.pods.node import Node
from mountgate.pods.pod import Pod
from mountgate.teardown.dead_node import DeadNode
from mountgate.teardown.dead_nodes import DeadNodes
from mountgate.teardown.result import TeardownResult
from mountgate.trial.declaration import Declaration, case, scenario, variants
from mountgate.writer.updates import Updates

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
    "Disk",
    "Disks",
    "Kill",
    "Layout",
    "Node",
    "OrphanNodes",
    "Outage",
    "Pod",
    "Publication",
    "SecretLeak",
    "Shares",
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
