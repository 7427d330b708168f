"""Stand-ins for the directories and files that root in a user namespace could not change.

An overlay cannot copy up what belongs to an id that is not mapped, as the real root is not. So the
server makes twins that are its own, and every node's overlays stack them above the host's files.
"""

import collections
import contextlib
import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.sandbox.host import HostSurvey
from mountgate.node.sandbox.layout import LOGS

_DEPTHS = {
    "/etc": 6,
    "/opt": 2,
    "/srv": 2,
    "/usr": 2,
    "/usr/lib/systemd": 2,
    "/usr/local": 3,
    "/var": 4,
}
"""How many levels of directories get twins. Beneath any other directory of / it is one."""
_WITH_FILES = ("/etc", LOGS)
_MOST_ENTRIES = 20_000
_LARGEST_COPY = 256 << 10


def _unmapped_ids() -> tuple[int, int]:
    """Return the user and the group that stat shows for one that is not mapped."""
    user, group = (int(Path(f"/proc/sys/fs/overflow{id}").read_text()) for id in ("uid", "gid"))
    return user, group


def _entries(host: HostSurvey) -> Iterator[os.DirEntry[str]]:
    """Yield what may need a twin, the shallowest first."""
    pending = collections.deque([("/", 2), *((path, 1) for path in host.carried)])
    while pending:
        directory, depth = pending.popleft()
        with_files = any(is_within(directory, tree) for tree in _WITH_FILES)
        with contextlib.suppress(OSError), os.scandir(directory) as listing:
            for entry in listing:
                if host.omits(entry.path):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    yield entry
                    if levels := _DEPTHS.get(entry.path, depth - 1):
                        pending.append((entry.path, levels))
                elif with_files and entry.is_file(follow_symlinks=False):
                    yield entry


class StandIns:
    def __init__(self, host: HostSurvey, place: str) -> None:
        self._twins, self._whiteouts = f"{place}/twins", f"{place}/whiteouts"
        os.makedirs(self._twins)
        user, group = _unmapped_ids()
        for entry in itertools.islice(_entries(host), _MOST_ENTRIES):
            with contextlib.suppress(OSError):  # It has gone meanwhile.
                status = entry.stat(follow_symlinks=False)
                if status.st_uid == user or status.st_gid == group:
                    if stat.S_ISDIR(status.st_mode):
                        self._directory(entry.path)
                    else:
                        self._file(entry.path, status)

    def layers(self, directory: str) -> list[str]:
        """Return the layers to stack above one of the host's directories, the highest first."""
        layers = (self._twins + directory, self._whiteouts + directory)
        return [layer for layer in layers if os.path.isdir(layer)]

    def _directory(self, path: str) -> None:
        if os.path.isdir(twin := self._twins + path):
            return
        self._directory(parent := os.path.dirname(path))
        os.mkdir(twin)
        os.chmod(twin, stat.S_IMODE(os.stat(path).st_mode))
        if not os.access(path, os.X_OK):
            # Each look-up in it would fail in the host's layer. A whiteout ends the search above.
            os.makedirs(self._whiteouts + parent, exist_ok=True)
            os.mknod(self._whiteouts + path, stat.S_IFCHR, 0)

    def _file(self, path: str, status: os.stat_result) -> None:
        """A log starts empty, as does a file that this user may not read."""
        content = b""
        if os.access(path, os.R_OK) and not is_within(path, LOGS):
            if status.st_size > _LARGEST_COPY:
                return
            content = Path(path).read_bytes()
        self._directory(os.path.dirname(path))
        with open(twin := self._twins + path, "wb", buffering=0) as file:
            file.write(content)
        os.chmod(twin, stat.S_IMODE(status.st_mode))
        os.utime(twin, ns=(status.st_atime_ns, status.st_mtime_ns))
