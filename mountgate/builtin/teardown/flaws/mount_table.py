"""Mistakes in reading the mount table."""

from pathlib import Path

from mountgate.builtin.payload import OperationError
from mountgate.builtin.teardown.flaws.survey import unrelated
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.mountinfo import Mount, MountTable


def _first_buffer() -> MountTable:
    return mountinfo.parse(mountinfo.text_of("self")[: 1 << 16].rpartition(b"\n")[0])


class ReadsOneBuffer(Cleaner):
    """Reads the first 64 KiB of the mount table, and only once."""

    def unmount_all(self, root: Path) -> None:
        for mount in reversed(_first_buffer().beneath(root)):
            self.unmount(mount.path)


class TrustsFirstBuffer(Cleaner):
    """Unmounts nothing unless the mount table's first 64 KiB show a mount in the kubelet root."""

    def unmount_all(self, root: Path) -> None:
        if _first_buffer().beneath(root):
            super().unmount_all(root)


class StopsAtPercent(Cleaner):
    """Passes the mount table to printf as its format, so the table ends at a %."""

    def table(self) -> MountTable:
        return mountinfo.parse(mountinfo.text_of("self").partition(b"%")[0].rpartition(b"\n")[0])


class SplitsOnAnySpace(Cleaner):
    """Misses a mount whose source is empty, since its columns shift (kubernetes#66134)."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return bool(mount.source) and super().selects(mount, root)


class ExpectsPropagationField(Cleaner):
    """Counts the mount table's columns, and so misreads a row that has no `shared:N`."""

    misread: frozenset[int] = frozenset()

    def run(self, root: Path) -> None:
        self.misread = frozenset(mount.id for mount in self.table() if not mount.propagation)
        super().run(root)

    def selects(self, mount: Mount, root: Path) -> bool:
        return mount.id not in self.misread and super().selects(mount, root)


class AllowsOnePropagationField(Cleaner):
    """Misreads a row of the mount table that has both `shared:N` and `master:N`."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return len(mount.propagation) < 2 and super().selects(mount, root)


class DecodesBeforeSplitting(Cleaner):
    """Decodes a row of /proc/mounts before it splits it, so a source's space shifts the path."""

    def selects(self, mount: Mount, root: Path) -> bool:
        return " " not in mount.source and super().selects(mount, root)


class PrintsOtherMountsAsFormat(Cleaner):
    """Logs unrelated mounts as printf's format under `set -e`, and so fails on a % in one."""

    def unmount_all(self, root: Path) -> None:
        if any("%" in mount.path for mount in unrelated(self.table(), root)):
            raise OperationError("printf: invalid directive")
        super().unmount_all(root)


class CountsColumnsOfOtherMounts(Cleaner):
    """Gives up if an unrelated mount has an empty source, since its row seems to lack a column."""

    def unmount_all(self, root: Path) -> None:
        if not all(mount.source for mount in unrelated(self.table(), root)):
            raise OperationError("wrong number of fields in the mount table")
        super().unmount_all(root)


class LogsOtherMountsAsText(Cleaner):
    """Logs the mounts that it will leave alone, and fails on a path that is not UTF-8."""

    def unmount_all(self, root: Path) -> None:
        try:
            "".join(mount.path for mount in unrelated(self.table(), root)).encode()
        except UnicodeEncodeError as error:
            raise OperationError(error.reason) from None
        super().unmount_all(root)
