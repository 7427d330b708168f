"""The two interpreters of planting's operations make the same node."""

import contextlib
import re
import stat
import typing

import pytest

from mountgate.node.planting import interpreter
from mountgate.node.planting import operations as op
from mountgate.run.config import builtin
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import losetup, running
from mountgate.trial.reproducers.planting import Printer
from tests import planted_state
from tests.commandline import needs_root

TOP = "/var/lib/kubelet"
ODD = f'{TOP}/-it\'s "$(a)" %s\\n\n1 é\udcff'
A, B, C, FILE = (f"{TOP}/{name}" for name in ("a", "b", "c", "a/file"))


def fuse(*then):
    return [op.WriteFile(FILE, b"data\n"), op.MountFuse("f", B, "bucket", A, 6, ""), *then]


LISTS = {
    "files": [
        op.MakeDirectory(B, 0o700),
        op.WriteFile(ODD, b"-\0\xff%\\", 0o600),
        op.WriteFile(FILE, b""),
        op.SetAttributes(FILE, 0o640, 999, 1_500_000_000),
        op.MakeLink(f"{C}/link", "-../a b"),
        op.MakeSpecialFile(f"{C}/fifo", "fifo"),
        op.Rename(C, f"{B}/moved"),
        op.WriteFile(f"{C}/gone", b"x\n"),
        op.Remove(C, recursive=True),
    ],
    "mounts": [
        op.disk(A, "//nas/my share", flags=8),
        op.WriteFile(FILE, b"data\n"),
        op.BindMount(FILE, ODD),
        op.MakeReadOnly(ODD),
        op.tmpfs(B, ""),
        op.SetPropagation(B, "private"),
        op.tmpfs(f"{B}/first"),
        op.MoveMount(f"{B}/first", f"{A}/moved"),
        op.Unmount(B),
        op.BindMount(A, C, recursive=True),
        *[op.tmpfs(B)] * 6,
    ],
    "processes": [
        op.WriteFile(FILE, b"data\n"),
        op.HoldOpen("file", FILE, "open-file"),
        op.HoldOpen("directory", A, "working-directory"),
        op.BindDescriptors("stale", B),
        op.EndProcess("stale"),
        op.tmpfs(C),
        op.KeepPeer(C),
        op.SetPropagation(C, "slave"),
    ],
    "live-fuse": fuse(op.HoldOpen("map", f"{B}/file", "mapped-file")),
    "dead-fuse": fuse(op.EndProcess("f")),
    "stale-fuse": fuse(op.BreakFuse("f", "go-stale")),
    "hung-fuse": fuse(op.BreakFuse("f", "hang")),
    "disks": [
        op.MountLoopDisk(A, "/dev/sdb"),
        op.AttachRawDisk("/dev/sdc", b"data\n", ""),
        op.BindMount("/dev/sdc", B),
        op.AttachLoop(B, ""),
        op.DetachLoop(B),
        op.Unmount(B),
    ],
}


def described(sandbox, is_hung):
    """Leave out what only numbers a node's mounts, and the names of its devices."""
    state = sandbox.call(planted_state.everything, is_hung)
    state["mounts"] = [
        ([kind for kind, _ in tags], root, path, fstype, re.sub("^/dev/.*", "", source), *rest)
        for _, _, _, tags, root, (path, fstype, source, *rest) in state["mounts"]
        if path.startswith(TOP)
    ]
    for found in state["files"].values():  # The script's FUSE has no times.
        if isinstance(found, list) and (stat.S_ISDIR(found[0]) or found[-1] == b"data\n"):
            found[2] = None
    return state


@needs_root
@pytest.mark.parametrize("name", LISTS)
def test_script_makes_the_same_node(name):
    subject, is_hung = builtin("reference"), name == "hung-fuse"
    with contextlib.closing(Pool()) as pool:
        with running.bare_node(pool, subject) as sandbox:
            sandbox.call(interpreter.apply, *LISTS[name])
            planted, files = described(sandbox, is_hung), sandbox.call(interpreter.bound_files)
        text = "\n".join(["set -e", *Printer(files).lines(LISTS[name])])
        with running.bare_node(pool, subject) as sandbox:
            sandbox.call(losetup.install)
            path = f"{losetup.DIRECTORY}:{subject.surroundings.environment()['PATH']}"
            ending = running.run(sandbox, subject, text, {"PATH": path})

            assert ending.status == 0, ending.output
            assert described(sandbox, is_hung) == planted


def test_lists_have_every_kind_of_operation():
    assert {type(each) for listed in LISTS.values() for each in listed} == {
        *typing.get_args(op.Operation)
    }
