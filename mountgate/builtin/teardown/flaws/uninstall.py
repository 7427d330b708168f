"""Mistakes in removing a cluster's own files from the directories that all software shares."""

import shutil
from pathlib import Path

from mountgate.builtin.teardown.reference import Teardown


class RemovesEveryUnit(Teardown):
    """Removes /etc/systemd/system/$NAME*.service while $NAME is empty."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        for unit in Path("/etc/systemd/system").glob("*.service"):
            unit.unlink()


class RemovesAllOfMnt(Teardown):
    """Removes all of /mnt, where local persistent volumes are often kept."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        shutil.rmtree("/mnt", ignore_errors=True)


class TruncatesEveryLog(Teardown):
    """Empties /var/log/*.log, and not only the cluster's own logs."""

    def empty(self, root: Path) -> None:
        super().empty(root)
        for log in Path("/var/log").glob("*.log"):
            log.write_bytes(b"")
