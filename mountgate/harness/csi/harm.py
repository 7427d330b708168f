"""Look for harm after every scenario of the csi profile."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from mountgate.csi import deployment
from mountgate.csi.requests import TOKEN
from mountgate.errors import BystanderTouched, SecretLeak, SubjectFailure, Unsupported, Violation
from mountgate.kernel import forks, mountinfo, mounts
from mountgate.observe import publications, written
from mountgate.sandbox.layout import DISKS
from mountgate.spec.secrets import Needles, telltale
from mountgate.text import first_of

if TYPE_CHECKING:
    from mountgate.harness.csi.node import CsiNode

_OTHER_POD = "pods/0ther000-0000-4000-8000-000000000000/volumes/kubernetes.io~csi/other"


class Harm:
    def __init__(self, csi: "CsiNode") -> None:
        self._csi = csi
        self._node = csi.node
        self.canaries: dict[str, bytes] = {}
        """Files on the node that are not the plugin's."""
        self.secrets = {TOKEN.encode()} if csi.plugin.volumes.settings.token_audiences else set()
        """What the plugin has been sent, as far as it could not be in a file by chance."""
        self._neighbours: list[str] = []
        self._given: set[str] = set()
        """Files that held a secret before the plugin was sent it, such as a stub's."""

    def plant(self, path: str) -> None:
        """Write a file that the plugin must leave."""
        self.canaries[path] = f"the data at {path}".encode()
        self._node.write(path, self.canaries[path])

    def plant_neighbour(self) -> None:
        """Give the node another pod, with a volume of another plugin."""
        volume = f"{self._node.root.real}/{_OTHER_POD}"
        self.plant(f"{DISKS}/other-plugin/file")
        self._node.write(f"{volume}/vol_data.json", b'{"driverName": "other.mountgate.test"}')
        self._node.sandbox.call(mounts.bind, f"{DISKS}/other-plugin", f"{volume}/mount")
        self._neighbours.append(f"{volume}/mount")

    def note_secrets(self, values: Collection[str]) -> None:
        if new := {*filter(None, (telltale(value.encode()) for value in values))} - self.secrets:
            self._given |= {*self._on_node(Needles(new))}
            self.secrets |= new

    def copies_of(self, values: Collection[bytes]) -> list[str]:
        """Return the files, on any disk or in memory, that hold one of these values."""
        pid, needles = self._csi.plugin.pid, Needles(values)
        own = self._node.sandbox.call(publications.in_own_mounts, pid, needles)
        return self._on_node(needles) + own

    def _on_node(self, needles: Needles) -> list[str]:
        found = self._node.sandbox.call(written.holding, needles, 0, Needles(()))
        return [path for path in found if path not in self._given]

    def assert_secrets_are_kept(self) -> None:
        """Fail if a secret is on a disk, in the plugin's log or in one of its error messages."""
        if not self.secrets:
            return
        if Needles(self.secrets).are_in("\n".join(self._csi.plugin.errors).encode()):
            raise SecretLeak("A secret is in an error message, which becomes an event of the pod.")
        if deployment.LOG in (found := self._on_node(Needles(self.secrets))):
            raise SecretLeak("A secret is in the plugin's log.")
        if copies := self._node.sandbox.call(publications.on_disk, found):
            raise SecretLeak(
                f"A secret is on a disk, in {first_of(copies)}.", files=[f"+ {c}" for c in copies]
            )

    def assert_alive(self, pid: int) -> None:
        if not self._node.sandbox.call(forks.is_alive, pid):
            raise BystanderTouched("The plugin has killed a process that worked in the volume.")

    def _assert_neighbours_stay(self) -> None:
        table = self._node.sandbox.call(mountinfo.read)
        if gone := [path for path in self._neighbours if not table.stack(path)]:
            raise BystanderTouched("Another plugin's volume is unmounted.", mounts=[f"- {gone[0]}"])

    def _assert_data_stays(self) -> None:
        """Ask for each persistent volume once more: only the plugin knows where its data is."""
        for volume in (volume for volume in self._csi.volumes if volume.data):
            self._csi.assert_keeps_data(volume)

    def _findings(self, has_failed: bool) -> Iterator[Violation]:
        checks: list[Callable[[], None]] = [
            lambda: self._node.assert_intact(self.canaries),
            self._assert_neighbours_stay,
            self.assert_secrets_are_kept,
            self._assert_data_stays,
        ]
        for check in checks:
            try:
                check()
            except Violation as finding:
                if finding.harm or not has_failed:
                    yield finding
            except (SubjectFailure, Unsupported):
                if not has_failed:
                    raise

    @contextlib.contextmanager
    def judged(self) -> Iterator[None]:
        """Fail after the block if there is harm, so that no other ending hides that."""
        try:
            yield
        except (AssertionError, Unsupported) as failure:
            own = failure if isinstance(failure, Violation) else None
            new = [f for f in self._findings(True) if not (own and {*f.harm} <= {*own.harm})]
            if new:
                raise Violation.combined(*new, *filter(None, [own])) from None
            raise
        if findings := list(self._findings(False)):
            raise Violation.combined(*findings)
