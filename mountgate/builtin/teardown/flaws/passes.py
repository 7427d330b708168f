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
    """Removes duplicates from its list, and so only the top of a stack."""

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
    """Makes one pass from the top of the table, so it meets a parent before its child."""

    def unmount_all(self, root: Path) -> None:
        for path in self.selection(root):
            self.unmount(path)


class UnmountsNewestFirstOnce(Cleaner):
    """Makes one pass from the end of the table, as if no child were listed before its parent."""

    def unmount_all(self, root: Path) -> None:
        for path in reversed(self.selection(root)):
            self.unmount(path)


class UnmountsDeepestFirstOnce(Cleaner):
    """Makes one pass in reverse path order, which never reaches a covered mount."""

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
    """Counts its list with `wc -l`, which gives 0 for one line that has no end."""

    def unmount_all(self, root: Path) -> None:
        if "\n" in "\n".join(self.selection(root)):
            super().unmount_all(root)


class LimitsNumberOfMounts(Cleaner):
    """Keeps its paths in an array of 32."""

    def unmount_all(self, root: Path) -> None:
        if len({*self.selection(root)}) <= 32:
            super().unmount_all(root)


class PassesPathsInOneArgument(Cleaner):
    """Hands its list to `sh -c` as one argument, of which Linux allows 128 KiB."""

    def unmount_all(self, root: Path) -> None:
        words = ["sh", "-c", ":", " ".join(self.selection(root))]
        os.waitpid(os.posix_spawn("/bin/sh", words, {}), 0)
        super().unmount_all(root)


class ExpectsOneRowToGo(Cleaner):
    """Gives up if one unmount has taken two rows of its path out of the table."""

    def unmount(self, path: str) -> bool:
        before = len(self.table().stack(path))
        done = super().unmount(path)
        if before - len(self.table().stack(path)) > 1:
            raise OperationError("something else is unmounting too")
        return done
