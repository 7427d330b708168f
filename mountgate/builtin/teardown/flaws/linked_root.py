"""Mistakes in finding the real path of a kubelet root that is reached through a link."""

import os
from pathlib import Path

from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel.mountinfo import Mount, is_within


class LeavesRootUnresolved(Cleaner):
    """Looks for mounts under a linked root's name, where there are none (kubernetes#77507)."""

    def resolve(self, root: Path) -> Path:
        return root


class ReadsOneLink(Cleaner):
    """Takes the target of the root's own link for its real path, as a plain `readlink` does."""

    def resolve(self, root: Path) -> Path:
        target = root.readlink() if root.is_symlink() else root.name
        return Path(os.path.normpath(root.parent.resolve() / target))


class IgnoresRelativeLinks(Cleaner):
    """Resolves the root only if its link holds an absolute path."""

    def resolve(self, root: Path) -> Path:
        is_relative = root.is_symlink() and not root.readlink().is_absolute()
        return root if is_relative else root.resolve()


class ResolvesLastComponent(Cleaner):
    """Resolves the root only if `test -L` says that it is a link."""

    def resolve(self, root: Path) -> Path:
        return root.resolve() if root.is_symlink() else root


class SparesRootByGivenName(Cleaner):
    """Looks for mounts by the root's real path, but spares the root by the name it was given."""

    def resolve(self, root: Path) -> Path:
        self.given = str(root)
        return super().resolve(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        return is_within(mount.path, str(root)) and mount.path != self.given


class RemovesLinkToRoot(Cleaner):
    """Ends with `rm -rf ROOT`, which for a link removes the link."""

    def run(self, root: Path) -> None:
        super().run(root)
        if root.is_symlink():
            root.unlink()
