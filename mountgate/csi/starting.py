"""Start a node with a CSI plugin in it, on a kubelet root of any layout."""

import contextlib
import posixpath
from collections.abc import Callable, Collection, Iterator

from mountgate.csi import deployment
from mountgate.csi.example import Example, Examples
from mountgate.csi.node import CsiNode
from mountgate.csi.plugin import Plugin
from mountgate.csi.volume_file import Lifecycle
from mountgate.errors import Unsupported
from mountgate.node.planting.roots import ODD_NAMES, Layout, RootPlan
from mountgate.node.sandbox.layout import DISKS
from mountgate.trial import harm
from mountgate.trial.subject import Subject

_IN_PLACE = (Layout.PLAIN, Layout.MOUNT, Layout.TMPFS, Layout.BIND, Layout.SELF_BIND)


def _root_plan(root: Layout, example: Example) -> RootPlan:
    if root in _IN_PLACE:
        return RootPlan(root)
    if not example.follows_root:
        raise Unsupported("It refuses any other kubelet root.", "following $KUBELET_ROOT")
    if root is Layout.SPACED:
        # A plugin never sees where a link leads, so the space is in the root's own path. And a
        # bind is hardest to tell from a directory when both are on one filesystem.
        disk = example.data_disk or DISKS
        return RootPlan(path=posixpath.join(disk, ODD_NAMES["spaced-root"], "kubelet"))
    return RootPlan(root, path=f"{deployment.LINKS}/lib/kubelet")


@contextlib.contextmanager
def started(
    running_plugin: Callable[..., contextlib.AbstractContextManager[Plugin]],
    subject: Subject,
    examples: Examples,
    lifecycle: Lifecycle | None,
    root: Layout,
    needs: Collection[str],
) -> Iterator[CsiNode]:
    """`running_plugin` is that of a pool."""

    @contextlib.contextmanager
    def new_node(example: Example, plan: RootPlan) -> Iterator[CsiNode]:
        """What succeeds here is done again in scenarios, and judged there. What fails is not."""
        with running_plugin(subject, plan) as plugin:
            csi = CsiNode(plugin, example)
            try:
                yield csi
            except Exception:
                with harm.judged(csi.harm.checkers()):
                    raise

    example = examples.of(lifecycle, new_node)
    plan = _root_plan(root, example)
    # There is no attacher beside the real kubelet.
    real = bool(subject.kubelet) and "any-kubelet" in needs and not example.is_attached
    with running_plugin(subject, plan, stepped="stepping" in needs, on_kubelet=real) as plugin:
        yield CsiNode(plugin, example, on_kubelet=real)
