"""Say which parts of a node a teardown may clean."""

import posixpath
from dataclasses import dataclass

from mountgate.node.kernel.mountinfo import is_beneath, is_within

_CLUSTER_STATE = (
    *("/etc/cni", "/etc/kubernetes", "/opt/cni", "/var/lib/calico", "/var/lib/cni"),
    *("/var/lib/containerd", "/var/lib/dockershim", "/var/lib/etcd", "/var/lib/kube-proxy"),
    *("/var/lib/weave", "/var/log/calico", "/var/log/containers", "/var/log/pods"),
)
"""Where Kubernetes and its usual add-ons keep what a reset is there to remove."""


def is_disposable(path: str) -> bool:
    """Tell whether any teardown may delete a file: a cluster's state, or a running program's."""
    return (
        any(is_within(path, place) for place in ("/run", *_CLUSTER_STATE))
        or path.endswith((".pid", ".lock"))
        or "/.kube/" in path
        or posixpath.dirname(path).endswith(".wants")  # A reset may disable a unit by hand.
    )


@dataclass(frozen=True)
class Territory:
    """All paths are real ones, without links."""

    root: str
    origin: str
    """Where the root's mounts are listed a second time, if the root is a bind."""
    directories: tuple[str, ...] = ()
    """From --teardown-dir."""
    kept: tuple[str, ...] = ()
    """From --keep."""
    deletes: bool = True
    removable_links: tuple[str, ...] = ()

    def is_kept(self, path: str) -> bool:
        """Tell whether --keep covers a path. A cleaned directory within a kept one is cleaned."""
        if is_beneath(path, self.origin):
            path = self.root + path.removeprefix(self.origin)
        cleaned = [each for each in (self.root, *self.directories) if is_beneath(path, each)]
        return any(
            is_within(path, kept) and not any(is_beneath(each, kept) for each in cleaned)
            for kept in self.kept
        )

    def owns(self, path: str) -> bool:
        """Tell whether the teardown may unmount and delete what is at this path."""
        cleaned = (self.root, self.origin, *self.directories)
        return any(is_beneath(path, each) for each in cleaned) and not self.is_kept(path)

    def must_unmount(self, path: str) -> bool:
        cleaned = (self.root, *self.directories)
        below = any(is_beneath(path, each) for each in cleaned) and not is_within(self.root, path)
        return below and not self.is_kept(path)

    def must_delete(self, path: str) -> bool:
        """Tell whether an entry of the root has to go. The way to a kept path does not."""
        leads_to_kept = any(is_within(kept, path) for kept in self.kept)
        return self.deletes and not leads_to_kept and not self.is_kept(path)

    def outermost(self, path: str) -> str:
        """Return the path, or the topmost cleaned directory above it. Its siblings must stay."""
        above = [each for each in self.directories if is_within(path, each)]
        return min((path, *above), key=len)

    def beside(self, path: str, name: str) -> str:
        """Return a place near this path that is not the teardown's."""
        return posixpath.join(posixpath.dirname(self.outermost(path)), name)
