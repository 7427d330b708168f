"""Mistakes of a CSI plugin that show only in the middle of a call, or when one is cut short."""

import contextlib
import hashlib
import time
from pathlib import Path

from mountgate.builtin.csi.reference import DATA, CsiPlugin
from mountgate.csi.messages import NodePublishVolume
from mountgate.node.kernel import mounts


def _record(path: str) -> Path:
    DATA.mkdir(exist_ok=True)
    return DATA / hashlib.sha256(path.encode()).hexdigest()[:16]


class TrustsItsRecords(CsiPlugin):
    """Records each CSI mount and unmount before making it, and trusts the record after a crash."""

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
    """Records a CSI mount after making it, so after a crash in between it never unmounts it."""

    def attach(self, source: Path, path: str) -> None:
        mounts.bind(source, path)
        _record(path).touch()


class FillsAfterMounting(CsiPlugin):
    """Does not fill a CSI target that a crash left mounted (secrets-store-csi-driver#1051)."""

    def fill(self, request: NodePublishVolume, directory: Path) -> None:
        self._request = request

    def attach(self, source: Path, path: str) -> None:
        super().attach(source, path)
        if request := vars(self).pop("_request", None):
            super().fill(request, Path(path))


class ProtectsAfterMounting(CsiPlugin):
    """Makes a CSI target read-only after mounting it, and skips that step on a retry."""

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


class _Unlocked(CsiPlugin):
    def start(self) -> None:
        self.lock = contextlib.nullcontext()


class ChecksThenMounts(_Unlocked):
    """Has no lock, so two CSI calls can both find a target unmounted."""

    def node_publish_volume(self, request: NodePublishVolume) -> None:
        if not request.staging_target_path:
            super().node_publish_volume(request)
        elif not self.is_mounted(request.target_path):
            self.attach(Path(request.staging_target_path), request.target_path)


class SharesCurrentTarget(_Unlocked):
    """Keeps the current CSI target in a field that calls for other volumes overwrite."""

    def validate(self, request: NodePublishVolume) -> None:
        self._current = request.target_path
        super().validate(request)
        time.sleep(0.02)  # Its backend takes a moment, or calls that only race would miss this.

    def attach(self, source: Path, path: str) -> None:
        super().attach(source, path if path.endswith("/globalmount") else self._current)


class SharesCurrentPath(_Unlocked):
    """Keeps the CSI path that it unmounts in a field that calls for other volumes overwrite."""

    def detach(self, path: str) -> None:
        self._current = path
        Path(f"{path}.lock").touch()
        super().detach(self._current)
        Path(f"{path}.lock").unlink()

    def remove(self, target: str) -> None:
        with contextlib.suppress(OSError):
            super().remove(target)
