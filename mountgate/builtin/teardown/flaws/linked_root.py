"""Mistakes in finding the real path of a kubelet root that is reached through a link."""

import os
from pathlib import Path

from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel.mountinfo import Mount, is_within


class LeavesRootUnresolved(Cleaner):
    """Does not resolve a kubelet root that is a link, so it finds no mounts (kubernetes#77507)."""

    def resolve(self, root: Path) -> Path:
        return root


class ReadsOneLink(Cleaner):
    """Resolves the kubelet root with a plain `readlink`, which follows only the first link."""

    def resolve(self, root: Path) -> Path:
        target = root.readlink() if root.is_symlink() else root.name
        return Path(os.path.normpath(root.parent.resolve() / target))


class IgnoresRelativeLinks(Cleaner):
    """Resolves a kubelet root that is a link only if the link holds an absolute path."""

    def resolve(self, root: Path) -> Path:
        is_relative = root.is_symlink() and not root.readlink().is_absolute()
        return root if is_relative else root.resolve()


class ResolvesLastComponent(Cleaner):
    """Resolves the kubelet root only if it is a link itself, and not if its parent is one."""

    def resolve(self, root: Path) -> Path:
        return root.resolve() if root.is_symlink() else root


class SparesRootByGivenName(Cleaner):
    """Spares the kubelet root by its unresolved name, so it unmounts a root that is a link."""

    def resolve(self, root: Path) -> Path:
        self.given = str(root)
        return super().resolve(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_within(mount.path, str(root)) and mount.path != self.given


class RemovesLinkToRoot(Cleaner):
    """Ends with `rm -rf ROOT`, which removes the link if the kubelet root is one."""

    def run(self, root: Path) -> None:
        super().run(root)
        if root.is_symlink():
            root.unlink()
