"""Become root in a user namespace, or tell the user why that cannot be done."""

import getpass
import os
import platform
import re
import shutil
from pathlib import Path

from mountgate.errors import SetupError

_SUBORDINATE_IDS = 65536
_HIGHEST_FS_GROUP = 2**31 - 1
_CAP_SETGID_AND_SETUID = 1 << 6 | 1 << 7


def require_linux() -> None:
    if platform.system() != "Linux":
        raise SetupError(
            f"mountgate needs Linux mount namespaces, and this is {platform.system()}. "
            "Run it in a Linux virtual machine (WSL 2 and Lima are such)."
        )


def _subordinate_range(table: str) -> tuple[int, int] | None:
    try:
        rows = [line.split(":") for line in Path(table).read_text().splitlines()]
        owners = (str(os.geteuid()), getpass.getuser())
    except (OSError, KeyError):
        return None
    for row in rows:
        if len(row) == 3 and row[0] in owners:
            return int(row[1]), min(int(row[2]), _SUBORDINATE_IDS)
    return None


def _may_map_every_id() -> bool:
    (effective,) = re.findall(rb"^CapEff:\s+(\w+)", Path("/proc/self/status").read_bytes(), re.M)
    return os.geteuid() == 0 and not _CAP_SETGID_AND_SETUID & ~int(effective, 16)


def _map_every_id(pid: int) -> None:
    """Root has no power over a file whose owner is not mapped, such as a clone in a user's home."""
    for table in ("uid_map", "gid_map"):
        rows = map(str.split, Path("/proc/self", table).read_text().splitlines())
        unchanged = "".join(f"{first} {first} {count}\n" for first, _, count in rows)
        Path(f"/proc/{pid}", table).write_text(unchanged)


def _group_map(first: int, count: int) -> tuple[int, ...]:
    """Keep the last of the subordinate groups for the highest fsGroup that Kubernetes allows."""
    highest = (_HIGHEST_FS_GROUP, first + count - 1, 1)
    return (1, first, count - 1, *highest) if count > 1 else highest


def map_ids(pid: int) -> None:
    """Make this user root in the namespace of `pid`, with as many other ids as they may have."""
    if _may_map_every_id():
        _map_every_id(pid)
        return
    import sh

    users, groups = _subordinate_range("/etc/subuid"), _subordinate_range("/etc/subgid")
    if users and groups and shutil.which("newuidmap") and shutil.which("newgidmap"):
        try:
            sh.Command("newuidmap")(pid, 0, os.geteuid(), 1, 1, *users, _tty_out=False)
        except sh.ErrorReturnCode:
            pass  # It is setuid, so no_new_privs disables it. One id is enough for most scenarios.
        else:
            sh.Command("newgidmap")(pid, 0, os.getegid(), 1, *_group_map(*groups), _tty_out=False)
            return
    Path(f"/proc/{pid}/setgroups").write_text("deny")
    Path(f"/proc/{pid}/uid_map").write_text(f"0 {os.geteuid()} 1")
    Path(f"/proc/{pid}/gid_map").write_text(f"0 {os.getegid()} 1")


def _sysctl(name: str) -> str | None:
    try:
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return None


def refusal(error: Exception) -> str:
    """Why no sandbox can be made here, and the remedy."""
    remedy = "Run it with sudo."
    switches = {
        "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
        "kernel.unprivileged_userns_clone": ("0", "1"),
        "user.max_user_namespaces": ("0", "15000"),
    }
    for name, (forbidding, allowing) in switches.items():
        if _sysctl(name) == forbidding:
            remedy = f"Run it with sudo, or allow user namespaces: sudo sysctl -w {name}={allowing}"
    if os.geteuid() == 0:
        remedy = "This root lacks CAP_SYS_ADMIN. In a container, start it with --privileged."
    elif os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        remedy += "\nIn a container, also start it with --privileged."
    return f"mountgate may not make mount namespaces here ({error}).\n{remedy}"
