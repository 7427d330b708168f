"""The operations that fill a directory with what a volume, or a kubelet root, really holds."""

import hashlib
import json
import os

from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation

FILE = ".journal"
TOKEN = b"token-7f3a91c4-of-a-service-account"
"""What a planted secret volume holds. A teardown must not copy or print it."""
CSI_DRIVER = "disk.csi.example.com"

_LONG_AGO = 1_500_000_000
_LIKE_LITTER = (
    *("server.log", "write.lock", "upload.tmp", "vol_data.json", "config.yaml", "pki/kubelet.key"),
    "pods/0/volumes/kubernetes.io~secret/token/token",
)
"""Names that a teardown might take for the kubelet's, as on a volume with a node's backup."""


def _file(directory: str, name: str, mode: int = 0o644) -> Operation:
    return op.WriteFile(f"{directory}/{name}", f"{name}, the only copy\n".encode(), mode)


def database(directory: str) -> list[Operation]:
    """Every kind of entry that an application cannot do without."""
    return [
        _file(directory, "rows.db", 0o600),
        _file(directory, FILE),
        _file(directory, "archive/2018.db"),
        op.SetAttributes(f"{directory}/archive/2018.db", time=_LONG_AGO),
        op.MakeLink(f"{directory}/current", "rows.db"),
        op.MakeDirectory(f"{directory}/snapshots", 0o700),
    ]


def volume(directory: str, hazard: str) -> list[Operation]:
    """The contents of the volume that has the hazards. If it has any file, it has FILE."""
    if hazard == "only-hidden":
        return [_file(directory, FILE)]
    if hazard == "only-directories":
        return [op.MakeDirectory(f"{directory}/mail/new")]
    return [
        *database(directory),
        op.SetAttributes(f"{directory}/rows.db", owner=999),
        *(_file(directory, name) for name in _LIKE_LITTER),
        op.WriteFile(f"{directory}/ready", b""),
        op.MakeLink(f"{directory}/wal", "/mnt/not-mounted-here"),
        op.MakeSpecialFile(f"{directory}/server.sock", "socket", 0o600),
    ]


def secret(path: str) -> list[Operation]:
    return [op.tmpfs(path), op.WriteFile(f"{path}/token", TOKEN + b"\n")]


def csi_record(name: str) -> dict[str, str]:
    attachment = hashlib.sha256(os.fsencode(f"{name}{CSI_DRIVER}localhost")).hexdigest()
    return {
        "attachmentID": f"csi-{attachment}",
        "driverName": CSI_DRIVER,
        "nodeName": "localhost",
        "specVolID": name,
        "volumeHandle": name,
        "volumeLifecycleMode": "Persistent",
    }


def volume_data(directory: str, record: dict[str, str]) -> Operation:
    return op.WriteFile(f"{directory}/vol_data.json", json.dumps(record).encode())


def kubelet_state(root: str, pod: str) -> list[Operation]:
    """What a kubelet leaves besides mounts, as far as the root does not have it yet."""
    names = ("config.yaml", ".kubelet-lock", "pki/kubelet.key", "plugins_registry/.keep")
    state: list[op.WriteFile | op.MakeSpecialFile] = [
        *(op.WriteFile(f"{root}/{name}", b"state\n") for name in names),
        op.WriteFile(f"{pod}/etc-hosts", b"::1 localhost\n"),
        op.MakeSpecialFile(f"{root}/device-plugins/kubelet.sock", "socket", 0o600),
    ]
    return [entry for entry in state if not os.path.lexists(entry.path)]


def odd_names(directory: str) -> list[Operation]:
    names = ("-rf", "..data_tmp", "two words", "line\nbreak", "*", "it's")
    return [op.WriteFile(f"{directory}/{name}", b"state\n") for name in names]


def special_files(directory: str) -> list[Operation]:
    return [
        op.WriteFile(f"{directory}/locked/file", b"state\n"),
        op.SetAttributes(f"{directory}/locked", mode=0),
        op.MakeSpecialFile(f"{directory}/fifo", "fifo"),
        op.MakeLink(f"{directory}/loop", "loop"),
        op.MakeLink(f"{directory}/dangling", "/no/such/file"),
    ]


def links_out(directory: str, name: str, database: str) -> list[Operation]:
    archive = os.path.relpath(f"{database}/archive", directory)
    return [
        op.MakeLink(f"{directory}/{name}", database),
        op.MakeLink(f"{directory}/{name}.log", f"{database}/rows.db"),
        op.MakeLink(f"{directory}/{name}-archive", archive),
    ]
