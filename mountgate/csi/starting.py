"""Start a node with a CSI plugin in it, on a kubelet root of any layout."""

import posixpath

from mountgate.csi import deployment
from mountgate.csi.learning import LearnedPublish, LearnedPublishes
from mountgate.csi.node import CsiNode
from mountgate.csi.plugin import running
from mountgate.csi.source import VolumeKind
from mountgate.csi.subject import PluginSubject
from mountgate.errors import Unsupported
from mountgate.node.planting.roots import ODD_NAMES, Layout, RootPlan
from mountgate.node.sandbox.layout import DISKS
from mountgate.trial.trial import Trial

_IN_PLACE = (Layout.PLAIN, Layout.MOUNT, Layout.TMPFS, Layout.BIND, Layout.SELF_BIND)


def _root_plan(root: Layout, example: LearnedPublish) -> RootPlan:
    if root in _IN_PLACE:
        return RootPlan(root)
    if not example.follows_root:
        raise Unsupported(
            "The plugin refuses to publish under another kubelet root.", "following $KUBELET_ROOT"
        )
    if root is Layout.SPACED:
        # A plugin never sees where a link leads, so the space is in the root's own path. And a
        # bind is hardest to tell from a directory when both are on one filesystem.
        disk = example.data_disk or DISKS
        return RootPlan(path=posixpath.join(disk, ODD_NAMES["spaced-root"], "kubelet"))
    return RootPlan(root, path=f"{deployment.LINKS}/lib/kubelet")


def on_trial(trial: Trial, kind: VolumeKind | None, root: Layout) -> CsiNode:
    example = trial.memory.own(LearnedPublishes).of(kind, trial)
    subject, plan = trial.subject, _root_plan(root, example)
    assert isinstance(subject, PluginSubject)
    real = bool(subject.kubelet) and "any-kubelet" in trial.needs
    stepped = "stepping" in trial.needs or trial.seeks_culprit
    starting = running(trial.pool, subject.serving(kind), plan, stepped=stepped, on_kubelet=real)
    plugin = trial.resources.enter_context(starting)
    trial.watch(plugin.machine, plugin.stepping)
    return trial.add(CsiNode(plugin, example, on_kubelet=real))
