"""What the parts hand to each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mountgate.kube.manifest.objects import Key, Object, VolumeSpec

Cluster = dict[Key, Object]
"""What the API server would hold."""


class OperationError(Exception):
    """An ordinary reason not to fill a volume or start a container."""


class FailedWrite(OperationError):
    """The volume is as the writer left it, and containers may start all the same."""


class PayloadFile(NamedTuple):
    data: bytes
    mode: int
    owner: int = 0


class FileSet(NamedTuple):
    files: dict[str, PayloadFile]
    fs_group: int | None = None

    def only(self, path: str) -> "FileSet":
        """The file at `path`, or the files beneath it."""
        kept = {
            name: file for name, file in self.files.items() if f"{name}/".startswith(f"{path}/")
        }
        return self._replace(files=kept)


@dataclass
class NodeVolume:
    """One of a pod's volumes, as it lies on the node."""

    spec: VolumeSpec
    directory: Path
    payload: FileSet | None = None

    def is_file(self, sub_path: str) -> bool:
        if self.payload is not None:
            return sub_path in self.payload.files
        path = self.directory / sub_path
        return path.exists() and not path.is_dir()
