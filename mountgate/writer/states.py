"""Look at one state of a volume: as its container's user, and as strangers would."""

import contextlib
import errno
import io
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.identity import Identity, root_of
from mountgate.node.observe import files
from mountgate.node.secrets.needles import Needles, telltale
from mountgate.pods import payloads
from mountgate.pods.payloads import File, Payload

_STRANGER = 1500
_LARGEST_FILE = 2 << 20
_MOST_SEARCHED = 128 << 10
_OVERTAKEN = (FileNotFoundError, NotADirectoryError, PermissionError)
"""Another thread of the writer has been faster. Any other error would leave a stranger blind."""


def _open(path: str) -> io.FileIO:
    return io.FileIO(path, opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK))


def _find(path: str) -> File | str | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return "a dangling link" if os.path.islink(path) else None
    except OSError as error:
        return f"unreadable ({errno.errorcode[error.errno or 0]})"
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return "a directory" if stat.S_ISDIR(status.st_mode) else "a special file"
        data = os.read(descriptor, min(status.st_size + 1, _LARGEST_FILE))
        return File(data, stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)
    finally:
        os.close(descriptor)


def regular_files(directory: str) -> Iterator[str]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for entry in list(os.scandir(directory)):
            if entry.is_dir(follow_symlinks=False):
                yield from regular_files(entry.path)
            elif not entry.is_symlink():
                yield entry.path


@dataclass
class Stranger:
    """A user who may not read some values. It keeps open whatever it could once open."""

    title: str
    identity: Identity
    forbidden: Needles
    _opened: dict[tuple[int, int], tuple[str, io.FileIO]] = field(default_factory=dict)
    _finding: str | None = None

    def try_opening(self, paths: Iterable[str]) -> None:
        with self.identity.borrowed():
            for path in paths:
                if os.access(path, os.R_OK, effective_ids=True):
                    with contextlib.suppress(*_OVERTAKEN):
                        status = os.lstat(path)
                        inode = (status.st_dev, status.st_ino)
                        if stat.S_ISREG(status.st_mode) and inode not in self._opened:
                            self._opened[inode] = (path, _open(path))

    def finding(self, inodes: Collection[int] | None, paths: Collection[str]) -> str | None:
        """Read the open files again: all, or else those with these inodes or paths."""
        for (_, inode), (path, file) in self._opened.items():
            if not self._finding and (inodes is None or inode in inodes or path in paths):
                with contextlib.suppress(OSError):
                    if self.forbidden.are_in(os.pread(file.fileno(), _MOST_SEARCHED, 0)):
                        self._finding = (
                            f"{self.title} has opened {path}, and reads the secret from it"
                        )
        return self._finding


def strangers_to(old: Payload, new: Payload, *, with_root_group: bool) -> list[Stranger]:
    """Return those who may not read some value of a secret."""
    kinds = [("a stranger", _STRANGER, payloads.OTHERS_READ)]
    if with_root_group:
        is_theirs = all(file.group == 0 for file in (old | new).values())
        bits = payloads.OTHERS_READ | (payloads.GROUP_READS if is_theirs else 0)
        kinds.append(("a stranger in group 0", 0, bits))
    return [
        Stranger(title, Identity(_STRANGER, group), forbidden)
        for title, group, bits in kinds
        if (forbidden := Needles(map(telltale, payloads.withheld(bits, old, new))))
    ]


@dataclass(frozen=True)
class View:
    """A volume as one container has it. Each look returns a clause for each kind of anomaly."""

    pid: int
    user: Identity
    directory: str
    nested: Mapping[str, bytes]
    """The files of a volume that is mounted inside it, by path in it."""
    mount_point: str | None

    def at_rest(self, payload: Payload, replaced: Needles) -> dict[str, str]:
        with root_of(self.pid):
            with self.user.borrowed():
                found = self.found({*files.visible(self.directory), *payload} - {*self.nested})
                anomalies = self.judged(payloads.faults_at_rest(payload, found))
            if not anomalies and (copies := files.containing(self.directory, replaced)):
                anomalies["secret-leak"] = f"a secret that should be gone is still in {copies[0]}"
        return self.with_lost_mount(anomalies)

    def stamps(self, payload: Payload) -> dict[str, tuple[int, int]]:
        """Return the inode and the time of each file, and of each link on the way to one."""
        names = {"/".join(p.split("/")[: n + 1]) for p in payload for n in range(p.count("/") + 1)}
        paths = [self.path(name) for name in sorted(names)]
        with root_of(self.pid):
            found = {f"the link {path}": os.lstat(path) for path in paths if os.path.islink(path)}
            found |= {path: os.stat(path) for path in paths if os.path.isfile(path)}
        return {name: (status.st_ino, status.st_mtime_ns) for name, status in found.items()}

    def path(self, name: str) -> str:
        return f"{self.directory}/{name}"

    def found(self, names: Iterable[str]) -> dict[str, File | str]:
        found = ((name, _find(self.path(name))) for name in sorted(names))
        return {name: there for name, there in found if there is not None}

    def judged(self, faults: Iterable[tuple[str, str]]) -> dict[str, str]:
        anomalies = {}
        for name, data in self.nested.items():
            if files.content(self.path(name)) != data:
                anomalies["content"] = f"{self.path(name)} of the inner volume cannot be read"
        for name, fault in faults:
            anomalies.setdefault("content", f"{self.path(name)} {fault}")
        return anomalies

    def with_lost_mount(self, anomalies: dict[str, str]) -> dict[str, str]:
        path = self.mount_point and self.path(self.mount_point)
        if path and "content" in anomalies and not mountinfo.read(self.pid).stack(path):
            del anomalies["content"]
            anomalies["bystander"] = f"the container has lost its mount on {path}"
        return anomalies
