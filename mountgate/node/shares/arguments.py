"""Read the command line that mount(8) gives to mount.nfs or mount.cifs."""

import getopt
import re
from collections.abc import Sequence
from typing import NamedTuple

from mountgate.node.kernel import syscalls
from mountgate.node.shares.filesystem import Ownership

HELPERS = {"nfs": ("nfs", "nfs4"), "cifs": ("cifs", "smb3")}
"""The filesystem types of each protocol."""

_SOURCES = {
    "nfs": (r"(\[[^]/]+\]|[^:/]+):(.*)", "SERVER:/PATH"),
    "cifs": (r"//([^/]+)/+([^/].*)", "//SERVER/SHARE"),
}
_FLAGS = {
    ("ro", "rw"): syscalls.MS_RDONLY,
    ("nosuid", "suid"): syscalls.MS_NOSUID,
    ("nodev", "dev"): syscalls.MS_NODEV,
    ("noexec", "exec"): syscalls.MS_NOEXEC,
    ("noatime", "atime"): syscalls.MS_NOATIME,
    ("nodiratime", "diratime"): syscalls.MS_NODIRATIME,
    ("strictatime", "nostrictatime"): syscalls.MS_STRICTATIME,
}
"""By the option that sets each, and the one that clears it."""


class WantedMount(NamedTuple):
    source: str
    target: str
    directory: str
    """The server's name, and then the path on it."""
    flags: int
    ownership: Ownership | None
    checks_permissions: bool
    credentials: str
    """A file that must be readable, if one is named."""


def parse(protocol: str, arguments: Sequence[str]) -> WantedMount:
    """Raise ValueError for what a real helper would refuse. No message quotes a password."""
    try:
        switches, places = getopt.gnu_getopt([*arguments], "o:t:nrsvw")
    except getopt.GetoptError as error:
        raise ValueError(error.msg) from None
    if len(places) != 2:
        raise ValueError("a share and a mount point are needed")
    words = ",".join({"-o": text, "-r": "ro", "-w": "rw"}.get(name, "") for name, text in switches)
    options = [word.partition("=")[::2] for word in words.split(",")]
    flags = 0
    for name, _ in options:
        for (sets, clears), flag in _FLAGS.items():
            if name in (sets, clears):
                flags = flags | flag if name == sets else flags & ~flag
    source, target = places
    directory, values = _directory(protocol, source), dict(options)
    if protocol == "nfs":
        return WantedMount(source, target, directory, flags, None, True, "")
    credentials = values.get("credentials", values.get("cred", ""))
    return WantedMount(
        source, target, directory, flags, _ownership(values), "noperm" not in values, credentials
    )


def _directory(protocol: str, source: str) -> str:
    pattern, form = _SOURCES[protocol]
    found = re.fullmatch(pattern, source.replace("\\", "/") if protocol == "cifs" else source)
    if not found or ".." in (found[1], *found[2].split("/")):
        raise ValueError(f"{source} is not of the form {form}")
    return f"{found[1].lower()}/{found[2]}"


def _ownership(values: dict[str, str]) -> Ownership:
    def number(name: str, default: str, base: int, limit: int) -> int:
        text = values.get(name, default)
        if not re.fullmatch(f"[0-{base - 1}]+", text) or int(text, base) >= limit:
            raise ValueError(f"bad value for the option {name}")
        return int(text, base)

    ids = (number(name, "0", 10, 2**32 - 1) for name in ("uid", "gid"))
    modes = (number(name, "755", 8, 0o10000) for name in ("file_mode", "dir_mode"))
    return Ownership(*ids, *modes)
