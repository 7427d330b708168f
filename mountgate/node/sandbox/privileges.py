"""Become root in a user namespace, or tell the user why that cannot be done."""

import errno
import getpass
import os
import platform
import re
import shutil
from pathlib import Path

from mountgate import programs
from mountgate.errors import SetupError
from mountgate.node.kernel import probes

_SUBORDINATE_IDS = 65536
_HIGHEST_FS_GROUP = 2**31 - 1
_CAP_SETGID_AND_SETUID = 1 << 6 | 1 << 7
_CAP_SYS_ADMIN = 1 << 21
_CAP_SYS_RESOURCE = 1 << 24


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


def _is_root_with(capabilities: int) -> bool:
    (effective,) = re.findall(rb"^CapEff:\s+(\w+)", Path("/proc/self/status").read_bytes(), re.M)
    return os.geteuid() == 0 and not capabilities & ~int(effective, 16)


def may_exceed_limits() -> bool:
    return _is_root_with(_CAP_SYS_RESOURCE)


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
    if _is_root_with(_CAP_SETGID_AND_SETUID):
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


def how_to_get_devices() -> str:
    """Return the remedy for a device that may not be made or opened. Call it inside the node."""
    if probes.has_every_id():
        return "Root may not use devices here. In a container, start it with --privileged."
    return "Run it with sudo."


def how_to_get_ids() -> str:
    """Return the remedy for a user or a group that is not mapped."""
    remedy = "Run it with sudo, or give this user a range in /etc/subuid and /etc/subgid."
    return f"{remedy} {programs.remedy(['newuidmap']) or ''}".rstrip()


def has_no_user_namespaces(error: OSError) -> bool:
    """Tell whether one was refused because the kernel has none, or they are switched off."""
    return error.errno == errno.EINVAL or _sysctl("user.max_user_namespaces") == "0"


def is_refusal(error: BaseException) -> bool:
    """Tell a lack of privileges from a file of the host's that may not be read.

    A security module refuses a mount with EACCES, and a sandbox's first are on / and in /proc.
    """
    if not isinstance(error, PermissionError):
        return False
    path = str(error.filename or "/")
    return error.errno == errno.EPERM or path == "/" or path.startswith("/proc/")


def refusal(error: BaseException) -> str:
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
    if _is_root_with(_CAP_SYS_ADMIN):
        remedy = (
            "You are root and have CAP_SYS_ADMIN, so a seccomp filter, a security module or an "
            "outer user namespace forbids it. In a container, start it with --privileged."
        )
    elif os.geteuid() == 0:
        remedy = "You are root, but lack CAP_SYS_ADMIN. In a container, start it with --privileged."
    elif os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        remedy += "\nIn a container, also start it with --privileged."
    return f"mountgate may not make mount namespaces here ({error}).\n{remedy}"
