"""Look at one state of a volume: as its container's user, and as strangers would."""

import contextlib
import io
import os
import stat
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.identity import Identity
from mountgate.node.observe import container, files, tree
from mountgate.node.observe.files import RegularFile
from mountgate.node.secrets.needles import Needles, telltale
from mountgate.pods import payloads
from mountgate.pods.payloads import Payload

_STRANGER = 1500
_MOST_SEARCHED = 128 << 10


@dataclass
class Stranger:
    """A user who may not read some values. It keeps open whatever it could once open."""

    title: str
    identity: Identity
    forbidden: Needles
    _opened: dict[tuple[int, int], io.FileIO] = field(default_factory=dict)
    _by_inode_or_path: dict[int | str, list[io.FileIO]] = field(default_factory=dict)
    _searched: dict[io.FileIO, bytes] = field(default_factory=dict)
    _finding: str | None = None

    def try_opening(self, paths: Collection[str]) -> None:
        if not paths:
            return
        with self.identity.borrowed():
            for path in paths:
                if os.access(path, os.R_OK, effective_ids=True):
                    # Another thread of the writer may be faster. Any other error must be heard.
                    with contextlib.suppress(*tree.GONE, PermissionError):
                        self._keep_open(path, os.lstat(path))

    def _keep_open(self, path: str, status: os.stat_result) -> None:
        if stat.S_ISREG(status.st_mode) and (status.st_dev, status.st_ino) not in self._opened:
            file = io.FileIO(path, opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK))
            self._opened[status.st_dev, status.st_ino] = file
            for key in (status.st_ino, path):
                self._by_inode_or_path.setdefault(key, []).append(file)

    def finding(self, inodes: Collection[int] | None, paths: Collection[str]) -> str | None:
        """Read the open files again: all, or else those with these inodes or paths."""
        keys: list[int | str] = [*(inodes or ()), *paths]
        chosen = (file for key in keys for file in self._by_inode_or_path.get(key, ()))
        for file in self._opened.values() if inodes is None else chosen:
            with contextlib.suppress(OSError):
                data = os.pread(file.fileno(), _MOST_SEARCHED, 0)
                if not self._finding and data != self._searched.get(file):
                    self._searched[file] = data
                    if self.forbidden.are_in(data):
                        self._finding = f"{self.title} has opened {file.name}, and reads the secret"
        return self._finding


def strangers_to(old: Payload, new: Payload, *, with_root_group: bool) -> list[Stranger]:
    """Return those who may not read some value of a secret."""
    kinds = [("an unrelated user", _STRANGER, payloads.OTHERS_READ)]
    if with_root_group:
        is_theirs = all(file.group == 0 for file in (old | new).values())
        bits = payloads.OTHERS_READ | (payloads.GROUP_READS if is_theirs else 0)
        kinds.append(("an unrelated user in group 0", 0, bits))
    return [
        Stranger(title, Identity(_STRANGER, group), forbidden)
        for title, group, bits in kinds
        if (forbidden := Needles(map(telltale, payloads.withheld(bits, old, new))))
    ]


@dataclass(frozen=True)
class VolumeView:
    """A volume as one container has it. Each look returns a clause for each kind of anomaly."""

    pid: int
    user: Identity
    directory: str
    nested: Mapping[str, bytes]
    """The files of a volume that is mounted inside it, by path in it."""
    mount_point: str | None

    def at_rest(self, payload: Payload, replaced: Needles) -> dict[str, str]:
        with container.entered(self.pid):
            with self.user.borrowed():
                shown = files.shown_within(self.directory)
                shown |= self.found(payload.keys() - shown.keys())
                found = {name: each for name, each in shown.items() if name not in self.nested}
                anomalies = self.judged(payloads.faults_at_rest(payload, found))
            if not anomalies and (copies := files.containing(self.directory, replaced)):
                anomalies["secret-leak"] = (
                    f"the old value of a secret can still be read in {copies[0]}"
                )
        return self.with_lost_mount(anomalies)

    def stamps(self, payload: Payload) -> dict[str, tuple[int, int]]:
        """Return the inode and the time of each file, and of each link on the way to one."""
        names = {"/".join(p.split("/")[: n + 1]) for p in payload for n in range(p.count("/") + 1)}
        paths = [self.path(name) for name in sorted(names)]
        with container.entered(self.pid):
            found = {f"the link {path}": os.lstat(path) for path in paths if os.path.islink(path)}
            found |= {path: os.stat(path) for path in paths if os.path.isfile(path)}
        return {name: (status.st_ino, status.st_mtime_ns) for name, status in found.items()}

    def path(self, name: str) -> str:
        return f"{self.directory}/{name}"

    def found(self, names: Iterable[str]) -> dict[str, RegularFile | files.NotAFile]:
        found = ((name, files.opened(self.path(name))) for name in sorted(names))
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
