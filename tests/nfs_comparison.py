"""Run in a guest: do the same to real NFS mounts and to their stand-ins, and print each answer."""

import errno
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

from mountgate.node.kernel import forks, mountinfo, mounts, probes, syscalls
from mountgate.node.nfs import kernel_server
from mountgate.node.observe import processes
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.sandbox.layout import FUSE_DEVICE, PRIVATE, PROGRAMS
from mountgate.node.shares import server

MOUNT = "/mnt/volume"
SECONDS_FOR_A_SERVER = 30
IDLE_LOOKS, PAUSE = 8, 0.05
"""With no server to wait for, a look hangs once it has been found asleep so many times in a row."""


def _run(*command):
    if subprocess.run(command, capture_output=True).returncode:
        raise OSError(0, "fails")


def _keeps_inner_mount():
    if not mountinfo.read().stack(f"{MOUNT}/inner"):
        raise OSError(0, "detached")


LOOKS = {
    "stat": lambda: os.stat(MOUNT),
    "statfs": lambda: os.statvfs(MOUNT),
    "list": lambda: os.listdir(MOUNT),
    "read": lambda: Path(MOUNT, "file").read_bytes(),
    "unlink": lambda: os.unlink(f"{MOUNT}/other"),
    "mountpoint": lambda: _run("mountpoint", "-q", MOUNT),
    "bind": lambda: syscalls.mount(MOUNT, "/mnt/copy", "", syscalls.MS_BIND),
    "stat of an inner mount": lambda: os.stat(f"{MOUNT}/inner"),
    "the inner mount stays": _keeps_inner_mount,
    "umount(2) of the inner mount": lambda: syscalls.umount(f"{MOUNT}/inner"),
    "umount(8)": lambda: _run("umount", "/mnt/first"),
    "umount(2)": lambda: syscalls.umount("/mnt/second"),
}


def _answer(look, is_hung=False):
    reader, writer = os.pipe()

    def ask():
        os.setsid()
        try:
            look()
            os.write(writer, b"ok")
        except OSError as error:
            os.write(writer, errno.errorcode.get(error.errno, error.strerror).encode())

    pid = forks.fork(ask)
    idle = 0
    while idle < IDLE_LOOKS:
        if select.select([reader], [], [], PAUSE if is_hung else SECONDS_FOR_A_SERVER)[0]:
            return os.read(reader, 100).decode()
        states = map(forks.state_and_session, (each for each in processes.pids() if each >= pid))
        idle = 0 if ("R", pid) in states or forks.state(pid) == "R" else idle + 1
    os.killpg(pid, signal.SIGKILL)
    return "hangs"


def _fill(directory):
    os.makedirs(f"{directory}/inner")
    for name in ("file", "other"):
        Path(directory, name).write_text("data")


def _for_teardowns(fault):
    _fill("/mnt/bucket")
    apply(op.MountFuse("server", MOUNT, "nas:/export", "/mnt/bucket", 600, "", True))
    return lambda: apply(op.BreakFuse("server", fault))


def _for_plugins(fault):
    server.start("nfs")
    _fill(f"{server.DIRECTORY}/nas/export")
    _run("mount", "-t", "nfs", "nas:/export", MOUNT)
    return lambda: server.tell(fault)


def _answers(mount, fault, is_real):
    syscalls.unshare(syscalls.CLONE_NEWNS | syscalls.CLONE_NEWNET)
    _run("ip", "link", "set", "lo", "up")
    for directory in ("/mnt", PRIVATE, os.path.dirname(server.DIRECTORY)):
        mounts.tmpfs(directory)
    for directory in (MOUNT, "/mnt/copy", PROGRAMS):
        os.mkdir(directory)
    os.symlink("/dev/fuse", FUSE_DEVICE)
    if not is_real:
        del os.environ[probes.GUEST_VARIABLE]
    assert kernel_server.is_available() == is_real
    strike = mount(fault)
    for copy in ("/mnt/first", "/mnt/second"):
        mounts.bind(MOUNT, copy)
    mounts.tmpfs(f"{MOUNT}/inner")
    assert {_answer(LOOKS[name]) for name in ("list", "read")} == {"ok"}
    fstype = mountinfo.read().holding(MOUNT).fstype
    strike()
    return {"type": fstype} | {name: _answer(look, fault == "hang") for name, look in LOOKS.items()}


if __name__ == "__main__":
    cases = {
        "teardown, stale": (_for_teardowns, "go-stale"),
        "teardown, hung": (_for_teardowns, "hang"),
        "plugin, stale": (_for_plugins, "go-stale"),
        "plugin, hung": (_for_plugins, "hang"),
    }
    results, sys.stdout = os.fdopen(os.dup(1), "w"), sys.stderr
    os.dup2(2, 1)
    found = {
        name: [forks.in_child(lambda: _answers(*case, is_real)) for is_real in (True, False)]  # noqa: B023
        for name, case in cases.items()
    }
    print(json.dumps(found), file=results, flush=True)
