"""Mistakes in the order of the unmounts, and in how many are tried."""

import os
from pathlib import Path

from mountgate.builtin.payload import OperationError
from mountgate.builtin.teardown.reference import Cleaner


class UnmountsNothing(Cleaner):
    """Has no unmount step (origin#19141)."""

    def unmount_all(self, root: Path) -> None:
        pass


class UnmountsEachPathOnce(Cleaner):
    """Unmounts each path once, so of several mounts on one path only the top one goes."""

    def unmount_all(self, root: Path) -> None:
        for path in sorted(set(self.selection(root)), reverse=True):
            self.unmount(path)


class UnmountsNoPathTwice(Cleaner):
    """Repeats its passes, but skips each path that it has already unmounted."""

    done: frozenset[str] = frozenset()

    def unmount(self, path: str) -> bool:
        if path in self.done or not super().unmount(path):
            return False
        self.done |= {path}
        return True


class UnmountsInTableOrder(Cleaner):
    """Unmounts once in the mount table's order, so it tries a parent before its child."""

    def unmount_all(self, root: Path) -> None:
        for path in self.selection(root):
            self.unmount(path)


class UnmountsNewestFirstOnce(Cleaner):
    """Unmounts once from the end of the mount table, where a moved mount precedes its parent."""

    def unmount_all(self, root: Path) -> None:
        for path in reversed(self.selection(root)):
            self.unmount(path)


class UnmountsDeepestFirstOnce(Cleaner):
    """Unmounts once, deepest path first, and so misses a mount that another one covers."""

    def unmount_all(self, root: Path) -> None:
        for path in sorted(self.selection(root), reverse=True):
            self.unmount(path)


class MakesFewPasses(Cleaner):
    """Unmounts each path once in a pass, and stops after 64 passes."""

    def unmount_all(self, root: Path) -> None:
        for _ in range(64):
            for path in dict.fromkeys(reversed(self.selection(root))):
                self.unmount(path)


class LosesListOfOne(Cleaner):
    """Skips a lone mount: `wc -l` counts 0 for a list of one line with no final newline."""

    def unmount_all(self, root: Path) -> None:
        if "\n" in "\n".join(self.selection(root)):
            super().unmount_all(root)


class LimitsNumberOfMounts(Cleaner):
    """Unmounts nothing if there are more than 32 paths, which is all that its array holds."""

    def unmount_all(self, root: Path) -> None:
        if len({*self.selection(root)}) <= 32:
            super().unmount_all(root)


class PassesPathsInOneArgument(Cleaner):
    """Passes all paths to `sh -c` as one argument, which fails above Linux's limit of 128 KiB."""

    def unmount_all(self, root: Path) -> None:
        words = ["sh", "-c", ":", " ".join(self.selection(root))]
        os.waitpid(os.posix_spawn("/bin/sh", words, {}), 0)
        super().unmount_all(root)


class ExpectsOneRowToGo(Cleaner):
    """Gives up if one unmount removes two rows of the mount table, as it does in a shared root."""

    def unmount(self, path: str) -> bool:
        before = len(self.table().stack(path))
        done = super().unmount(path)
        if before - len(self.table().stack(path)) > 1:
            raise OperationError("something else is unmounting too")
        return done
