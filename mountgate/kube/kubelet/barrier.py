"""Tell when the kubelet has done a whole sync of a pod, from its log at -v 4.

A change to a pod makes the kubelet refresh that pod's volumes, in these steps:

    SyncLoop UPDATE                           it has the change
    Waiting for volumes to attach and mount   it has asked for the refresh
    Starting operationExecutor.MountVolume    one volume's refresh begins
    MountVolume.SetUp succeeded (or failed)   and ends

"All volumes are attached and mounted" is no use: it comes before the refresh. The log only says
when to look. What is judged is always what the kernel shows.
"""

import re
import sys
import time
from collections.abc import Collection
from pathlib import Path

_FAILING = (
    "FindPluginBySpec|NodeAffinity check|NewMounter initialization|MountOptionSupport check"
    "|MountDevice|SetUp|SetUpDevice|MapPodDevice|MapBlockVolume"
)
"""The steps whose failure ends a refresh. The wait for an attachment is retried until it works."""
_VOLUME = re.compile(
    rf"(Starting operationExecutor\.MountVolume|(?:SetUp|MapPodDevice) succeeded"
    rf"|(?:{_FAILING}) failed) for volume (\S+) \(UniqueName"
)
_STATUS_SECONDS = 1
"""How long a status may go unseen, if the log does not mention it."""
_CHANGE = re.compile(r"SyncLoop \(?(ADD|UPDATE)")
_REMOVAL = re.compile(r"SyncLoop \(?REMOVE")
_HOUSEKEEPING = re.compile(r"SyncLoop \(housekeeping\)(?! end)")


class Progress:
    """How far the kubelet has got with one pod."""

    def __init__(
        self,
        namespace: str,
        name: str,
        uid: str,
        volumes: Collection[str],
        *,
        mounts_any: bool = True,
    ) -> None:
        """`volumes` are those that get refreshed. Unless it `mounts_any`, it waits for none."""
        # Before 1.21 a pod is name_namespace(uid) in the log; later it is namespace/name.
        self._mention = re.compile(rf"{uid}|(?<![\w.-]){namespace}/{re.escape(name)}(?![\w.-])")
        self._uid = uid
        self._volumes, self._mounts_any = volumes, mounts_any
        self.failures: dict[str, str] = {}
        """Why each volume's last refresh failed, if it did."""
        self._under_way: set[str] = set()
        self.begin(changed=True)
        self._is_new = True

    def begin(self, changed: bool, is_blocked: bool = False) -> None:
        """Start to follow a new cycle. `changed` says that some object has, since the last.

        A pod that waits for a volume `is_blocked`: it asks for nothing, and only that is retried.
        """
        self._is_new = False
        self._filled: set[str] = set()
        self._has_change = False
        self._status_due = 0.0
        # The kubelet retries a failed volume by itself, and may be too busy with it to ask anew.
        self._has_asked = bool(self._volumes) and self.failures.keys() == {*self._volumes}
        self._has_asked |= is_blocked or not self._mounts_any
        self._backing_off = set() if changed else set(self.failures)
        self._started: set[str] = set()
        self._waiting = {name for name in self._volumes if name in self.failures or not is_blocked}
        self.must_ask_again = False
        """A refresh that began too early to count has ended, and taken the request with it."""

    @property
    def is_done(self) -> bool:
        # The kubelet may fill a new pod's volume before it has asked for that. If it then waits
        # for another volume, it never asks again. That first filling is as fresh as any.
        excused = self._filled if self._is_new and self.failures else set()
        return self._has_change and self._has_asked and self._waiting <= excused

    def take_news_of_status(self) -> bool:
        """Tell whether the pod's status is worth asking for. To ask at every look is costly."""
        if is_due := time.monotonic() >= self._status_due:
            self._status_due = time.monotonic() + _STATUS_SECONDS
        return is_due

    def __str__(self) -> str:
        if not self._has_change or not self._has_asked:
            return "begin a sync" if self._has_change else "notice the pod"
        return f"refresh volume {min(self._waiting, default='')}"

    def read(self, line: str) -> None:
        if not self._mention.search(line):
            return
        if line.startswith(("E", "W")):
            print(line[:600], file=sys.stderr, flush=True)  # Evidence, should the scenario fail.
        if "Status for pod" in line:
            self._status_due = 0.0
        elif _CHANGE.search(line):
            self._has_change = True
        elif "Waiting for volumes to attach and mount" in line:
            self._has_asked |= self._has_change
        # Another pod's volume may fail for a Secret that has this pod's name.
        elif self._uid in line and (match := _VOLUME.search(line)):
            self._step(match[2], match[1], reason=line.rpartition(") : ")[2])

    def _step(self, volume: str, step: str, reason: str) -> None:
        if step.startswith("Starting"):
            # This is also logged when a refresh is under way, which may have read older objects.
            is_fresh = volume not in self._under_way or volume in self.failures
            self._under_way.add(volume)
            if is_fresh and self._has_change and self._has_asked:
                self._started.add(volume)
                # Retries come ever more rarely. With nothing new to try, none is waited for.
                self._waiting -= self._backing_off & {volume}
            return
        self._under_way.discard(volume)
        if step.endswith("failed"):
            self.failures[volume] = reason
        else:
            self.failures.pop(volume, None)
            self._filled.add(volume)
        self._waiting -= self._started & {volume}
        self.must_ask_again |= self._has_change and self._has_asked and volume in self._waiting


class Log:
    def __init__(self, path: Path) -> None:
        path.touch()
        self._file = path.open("rb")
        self._partial = b""
        self.starts = 0
        self.housekeepings = 0
        self.round_of_last_removal = 0

    def catch_up(self, pods: Collection[Progress]) -> None:
        whole, _, self._partial = (self._partial + self._file.read()).rpartition(b"\n")
        # Quoting differs from version to version.
        for line in whole.translate(None, b'"\\').decode(errors="replace").splitlines():
            self.starts += "Starting kubelet main sync loop" in line
            self.housekeepings += bool(_HOUSEKEEPING.search(line))
            if _REMOVAL.search(line):
                self.round_of_last_removal = self.housekeepings
            for pod in pods:
                pod.read(line)
