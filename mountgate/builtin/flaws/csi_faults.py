"""Mistakes of a CSI plugin that show only in the middle of a call, or when one is cut short."""

import hashlib
from pathlib import Path

from mountgate.builtin.reference.csi import DATA, CsiPlugin
from mountgate.csi.messages import NodePublishVolume
from mountgate.kernel import mounts


def _record(path: str) -> Path:
    DATA.mkdir(exist_ok=True)
    return DATA / hashlib.sha256(path.encode()).hexdigest()[:16]


class TrustsItsRecords(CsiPlugin):
    """Notes each CSI mount and unmount on the disk before it makes it, and believes the note."""

    def is_mounted(self, path: str) -> bool:
        return _record(path).exists()

    def attach(self, source: Path, path: str) -> None:
        _record(path).touch()
        super().attach(source, path)

    def republish(self, request: NodePublishVolume) -> None:
        pass

    def detach(self, path: str) -> None:
        if self.is_mounted(path):
            _record(path).unlink()
            CsiPlugin().detach(path)


class RecordsAfterMounting(TrustsItsRecords):
    """Notes a CSI mount after it has made it, and unmounts only what is noted."""

    def attach(self, source: Path, path: str) -> None:
        mounts.bind(source, path)
        _record(path).touch()


class FillsAfterMounting(CsiPlugin):
    """Takes a mounted CSI target for a filled one (secrets-store-csi-driver#1051)."""

    def fill(self, request: NodePublishVolume, directory: Path) -> None:
        self._request = request

    def attach(self, source: Path, path: str) -> None:
        super().attach(source, path)
        if request := vars(self).pop("_request", None):
            super().fill(request, Path(path))


class ProtectsAfterMounting(CsiPlugin):
    """Makes a CSI target read-only in a second step, which a retry does not make up for."""

    def restrict(self, path: Path, flags: int) -> None:
        self._flags = flags

    def attach(self, source: Path, path: str) -> None:
        super().attach(source, path)
        super().restrict(Path(path), vars(self).pop("_flags", 0))

    def republish(self, request: NodePublishVolume) -> None:
        pass


class RewritesOnRepublish(CsiPlugin):
    """Deletes the files of an inline CSI volume before it writes them again."""

    def republish(self, request: NodePublishVolume) -> None:
        for name in request.secrets:
            Path(request.target_path, name).unlink()
        self.fill(request, Path(request.target_path))
