"""Fill a directory with what a volume, or a kubelet root, really holds."""

import contextlib
import os
import stat
from collections.abc import Iterable

from mountgate.node.planting.faults import write_files

FILE = ".journal"

_LONG_AGO = (1_500_000_000, 1_500_000_000)
_LIKE_LITTER = (
    *("server.log", "write.lock", "upload.tmp", "vol_data.json", "config.yaml", "pki/kubelet.key"),
    "pods/0/volumes/kubernetes.io~secret/token/token",
)
"""Names that a teardown might take for its own, as on a volume that holds a node's backup."""


def _files(directory: str, names: Iterable[str]) -> None:
    write_files({f"{directory}/{name}": f"{name}, the only copy\n".encode() for name in names})


def database(directory: str) -> None:
    """Plant every kind of entry that an application cannot do without."""
    _files(directory, ("rows.db", ".journal", "archive/2018.db"))
    os.chmod(f"{directory}/rows.db", 0o600)
    os.utime(f"{directory}/archive/2018.db", _LONG_AGO)
    os.symlink("rows.db", f"{directory}/current")
    os.mkdir(f"{directory}/snapshots", 0o700)


def volume(directory: str, hazard: str) -> None:
    """Fill the volume that has the hazards. Unless it holds only directories, it has FILE."""
    match hazard:
        case "only-hidden":
            _files(directory, [FILE])
        case "only-directories":
            os.makedirs(f"{directory}/mail/new")
        case _:
            database(directory)
            with contextlib.suppress(OSError):  # A user namespace may have no second id.
                os.chown(f"{directory}/rows.db", 999, 999)
            _files(directory, _LIKE_LITTER)
            write_files({f"{directory}/ready": b""})
            os.symlink("/mnt/not-mounted-here", f"{directory}/wal")
            os.mknod(f"{directory}/server.sock", stat.S_IFSOCK | 0o600)


def kubelet_state(root: str, pod: str) -> None:
    """Plant what a kubelet leaves besides mounts."""
    names = ("config.yaml", ".kubelet-lock", "pki/kubelet.key", "plugins_registry/.keep")
    state = {f"{root}/{name}": b"state\n" for name in names}
    absent = {path: data for path, data in state.items() if not os.path.lexists(path)}
    write_files(absent | {f"{pod}/etc-hosts": b"::1 localhost\n"})
    os.makedirs(f"{root}/device-plugins", exist_ok=True)
    if not os.path.lexists(socket := f"{root}/device-plugins/kubelet.sock"):
        os.mknod(socket, stat.S_IFSOCK | 0o600)


def odd_names(directory: str) -> None:
    names = ("-rf", "..data_tmp", "two words", "line\nbreak", "*", "it's")
    write_files({f"{directory}/{name}": b"state\n" for name in names})


def special_files(directory: str) -> None:
    write_files({f"{directory}/locked/file": b"state\n"})
    os.chmod(f"{directory}/locked", 0)
    os.mkfifo(f"{directory}/fifo")
    os.symlink("loop", f"{directory}/loop")
    os.symlink("/no/such/file", f"{directory}/dangling")


def links_out(directory: str, name: str, database: str) -> None:
    os.makedirs(directory, exist_ok=True)
    os.symlink(database, f"{directory}/{name}")
    os.symlink(f"{database}/rows.db", f"{directory}/{name}.log")
    os.symlink(os.path.relpath(f"{database}/archive", directory), f"{directory}/{name}-archive")
