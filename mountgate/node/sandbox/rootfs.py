"""A node's root: the mirrored host, with /dev, /proc, /run and /sys of its own."""

import contextlib
import functools
import itertools
import os
import stat

from mountgate.node.kernel import mounts, probes, syscalls
from mountgate.node.kernel.syscalls import MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY
from mountgate.node.sandbox import stubs
from mountgate.node.sandbox.host import HostSurvey
from mountgate.node.sandbox.layout import (
    DISK_LISTS,
    FUSE_DEVICE,
    IMAGE,
    PARTITIONS,
    PRIVATE,
    SHARED_DIRECTORIES,
    STAGE,
    Blueprint,
)
from mountgate.node.sandbox.mirror import Mirror
from mountgate.node.sandbox.stand_ins import StandIns

_ROOT = f"{STAGE}/root"
_SCRATCH = f"{STAGE}/scratch"
_DEVICES = ("full", "null", "random", "tty", "urandom", "zero")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
    "kmsg": "null",
}
_USUAL_LINKS = {"/etc/mtab": "/proc/self/mounts", "/var/run": "/run"}
_FUSE = os.makedev(10, 229)
_HOST_WIDE = ("acpi", "bus", "fs", "irq", "scsi", "sys", "sysrq-trigger")
_DISK_TABLES = {"/proc/partitions": PARTITIONS, "/proc/diskstats": f"{PRIVATE}/diskstats"}
_INERT = MS_NOSUID | MS_NODEV | MS_NOEXEC

_upper_layers: dict[str, str] = {}
_plans = itertools.count()


@functools.cache
def plan(blueprint: Blueprint, rootless: bool) -> Mirror:
    host, stand_ins = HostSurvey(blueprint), None
    # The user may have made a user namespace, as `unshare -Ur` and a rootless container do.
    if rootless or not probes.has_every_id():
        stand_ins = StandIns(host, f"{STAGE}/stand-ins/{next(_plans)}")
    return Mirror(host, _ROOT, _SCRATCH, stand_ins)


def enter(mirror: Mirror) -> None:
    """Build the root in this process's new mount namespace, and move into it."""
    mounts.set_propagation("/", syscalls.MS_PRIVATE, recursive=True)
    mounts.tmpfs(root := _ROOT, "mode=755")
    mounts.tmpfs(_SCRATCH)
    mirror.show_host()
    _make_dev(f"{root}/dev")
    _make_run(root)
    mirror.show_carried()
    _make_proc(f"{root}/proc")
    os.mkdir(f"{root}/sys")
    syscalls.mount("sysfs", f"{root}/sys", "sysfs", _INERT | MS_RDONLY | mounts.atime_flags("/sys"))
    scratch = f"/proc/self/fd/{os.open(_SCRATCH, syscalls.O_PATH)}"
    _upper_layers.update({path: f"{scratch}/{name}" for path, name in mirror.uppers.items()})
    mounts.switch_root(root)
    _add_what_nodes_have()
    _hide_other_disks()
    stubs.install()
    # As systemd leaves it. The peer groups are new, so nothing propagates to the host.
    mounts.set_propagation("/", syscalls.MS_SHARED, recursive=True)


def upper_layers() -> dict[str, str]:
    """Return where this process can read all that has been written to each overlay."""
    return _upper_layers


def _hide_other_disks() -> None:
    for directory in filter(os.path.isdir, DISK_LISTS):
        mounts.tmpfs(directory, "mode=755", source="sysfs")
        _keep_mounted(directory)
    for table, stand_in in _DISK_TABLES.items():
        mounts.make_mount_point(stand_in, directory=False)
        if os.path.exists(table):
            mounts.bind(stand_in, table)
            mounts.make_read_only(table)
            _keep_mounted(table)


def _keep_mounted(cover: str) -> None:
    """Keep it busy, so that `umount -a` cannot uncover what is beneath."""
    os.open(cover, syscalls.O_PATH)


def _add_what_nodes_have() -> None:
    """A host that is a container may lack some of it. As a rule, each call finds it there."""
    for directory in SHARED_DIRECTORIES:
        with contextlib.suppress(OSError):
            os.makedirs(directory)
            if directory.endswith("/tmp"):
                os.chmod(directory, 0o1777)
    for link, target in _USUAL_LINKS.items():
        with contextlib.suppress(OSError):
            os.symlink(target, link)


def _make_dev(dev: str) -> None:
    mounts.tmpfs(dev, "mode=755")
    for name in _DEVICES:
        try:
            os.mknod(f"{dev}/{name}", stat.S_IFCHR, os.stat(f"/dev/{name}").st_rdev)
            os.chmod(f"{dev}/{name}", 0o666)
        except PermissionError:
            mounts.bind(f"/dev/{name}", f"{dev}/{name}")
    _make_fuse_device(f"{dev}/fuse")
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"{dev}/{name}")
    os.mkdir(f"{dev}/shm")
    os.chmod(f"{dev}/shm", 0o1777)
    os.mkdir(f"{dev}/pts")
    syscalls.mount("devpts", f"{dev}/pts", "devpts", options="newinstance,ptmxmode=666")


def _make_run(root: str) -> None:
    mounts.tmpfs(f"{root}/run", "mode=755")
    os.mkdir(f"{root}/run/lock")
    mounts.bind(f"{STAGE}/image", root + IMAGE)
    mounts.make_read_only(root + IMAGE)
    _make_fuse_device(root + FUSE_DEVICE)  # Ours stays, whatever a subject does to /dev.


def _make_fuse_device(path: str) -> None:
    """Everyone may open it, as udev has it on a real node."""
    try:
        os.mknod(path, stat.S_IFCHR, _FUSE)
        os.chmod(path, 0o666)
    except PermissionError:
        if os.access("/dev/fuse", os.R_OK | os.W_OK):
            mounts.bind("/dev/fuse", path)


def mount_proc(directory: str) -> None:
    syscalls.mount("proc", directory, "proc", _INERT | mounts.atime_flags("/proc"))


def _make_proc(proc: str) -> None:
    os.mkdir(proc)
    mount_proc(proc)
    for path in (f"{proc}/{name}" for name in _HOST_WIDE):
        if os.path.exists(path):
            syscalls.mount(path, path, "", syscalls.MS_BIND)
            mounts.make_read_only(path)
            _keep_mounted(path)
