"""Teardowns that delete too much or too little, once everything is unmounted."""

import os
import shutil
from pathlib import Path

from mountgate.builtin.teardown.reference import Cleaner


class FollowsLinks(Cleaner):
    """Follows a link to a directory while it deletes, and empties that directory."""

    def delete(self, path: Path) -> None:
        if path.is_dir():
            self.empty(path)
        super().delete(path)


class DeletesByGlob(Cleaner):
    """Runs `rm -rf ROOT*`, which also empties /var/lib/kubelet-data and the like."""

    def empty(self, root: Path) -> None:
        for match in root.parent.glob(f"{root.name}*"):
            super().empty(match)


class SkipsHiddenEntries(Cleaner):
    """Runs `rm -rf ROOT/*`, which leaves names with a leading dot."""

    def delete(self, path: Path) -> None:
        if not path.name.startswith("."):
            super().delete(path)


class SplitsNamesIntoWords(Cleaner):
    """Deletes with `for name in $(ls -A)`, which leaves names that have a space."""

    def empty(self, root: Path) -> None:
        for word in " ".join(os.listdir(root)).split():
            self.delete(root / word)


class SkipsDanglingLinks(Cleaner):
    """Deletes an entry only if `test -e` succeeds, which leaves dangling links."""

    def delete(self, path: Path) -> None:
        if os.path.exists(path):
            super().delete(path)


class RemovesEveryUnit(Cleaner):
    """Removes /etc/systemd/system/$NAME*.service while $NAME is empty."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        for unit in Path("/etc/systemd/system").glob("*.service"):
            unit.unlink()


class RemovesAllOfMnt(Cleaner):
    """Removes all of /mnt, where local persistent volumes are often kept."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        shutil.rmtree("/mnt", ignore_errors=True)


class TruncatesEveryLog(Cleaner):
    """Empties /var/log/*.log, and not only the cluster's own logs."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        for log in Path("/var/log").glob("*.log"):
            log.write_bytes(b"")
