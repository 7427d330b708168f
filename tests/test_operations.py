"""Planting is a list of plain operations: the list alone makes the same node again."""

import ast
import contextlib
import typing

import pytest

from mountgate.node.planting import interpreter, operations
from mountgate.run.config import builtin
from mountgate.teardown.dead_node import DeadNode
from mountgate.teardown.planting.root import plan_for
from mountgate.trial.machine import Machine
from tests import planted_state
from tests.commandline import TOP, needs_root
from tools.extend_table import NODES

ROWS = NODES.rows()
SAMPLES = [
    ("live-fuse", "open-file"),
    ("dead-fuse", "busy"),
    ("hung-fuse", "twice"),
    ("stat-fails", "mapped-file"),
    ("block-device", "spaced-source"),
    ("own-filesystem", "shared-slave"),
    ("moved", "read-only"),
    ("deleted-source", "linked-parent"),
    ("bound-root", "special-files"),
    ("stat-fails-beside", "other-types"),
    ("raw-loop", "in-tree"),
]


def row_with(names):
    return next(row for row in ROWS.values() if row >= {*names} and "many-pods" not in row)


def planted(sandboxes, hazards):
    """Return the operations that have made a dead node, and what it is like."""
    with contextlib.closing(Machine(sandboxes, builtin("reference"), plan_for(hazards))) as machine:
        node = DeadNode(machine)
        node.plant(*hazards)
        state = node.call(planted_state.everything, "hung-fuse" in hazards)
        return node.call(interpreter.applied), state


def replayed(sandboxes, listed, is_hung):
    with sandboxes.create(builtin("reference").blueprint) as sandbox:
        sandbox.call(interpreter.apply, *listed)
        return sandbox.call(planted_state.everything, is_hung)


@needs_root
@pytest.mark.parametrize("names", SAMPLES, ids="+".join)
def test_list_alone_makes_the_same_node(sandboxes, names):
    hazards = row_with(names)
    listed, state = planted(sandboxes, hazards)

    again = replayed(sandboxes, listed, "hung-fuse" in hazards)

    assert again == state
    assert any(path.endswith("/rows.db") for path in state["files"])
    assert state["uses"] or not hazards.of("holder")
    assert all(isinstance(field, str | bytes | int | float | None) for op in listed for field in op)


@needs_root
@pytest.mark.parametrize(
    ("left_out", "differs"),
    [
        (operations.HoldOpen, "uses"),
        (operations.EndProcess, "files"),
        (operations.SetAttributes, "files"),
        (operations.BindMount, "mounts"),
    ],
)
def test_shorter_list_makes_another_node(sandboxes, left_out, differs):
    listed, state = planted(sandboxes, NODES.kind.named("dead-fuse", "busy"))

    shorter = [operation for operation in listed if not isinstance(operation, left_out)]

    assert replayed(sandboxes, shorter, is_hung=False)[differs] != state[differs]


@needs_root
def test_samples_have_every_kind_of_operation(sandboxes):
    kinds = {type(op) for names in SAMPLES for op in planted(sandboxes, row_with(names))[0]}

    # A rename is needed only by a --kubelet-root whose parent lies directly in /, and a loop device
    # is detached only after a teardown.
    others = {operations.Rename, operations.DetachLoop}
    assert {*typing.get_args(operations.Operation)} - kinds == others


PACKAGE = TOP / "mountgate"
PLANTING = [
    *sorted({*PACKAGE.glob("teardown/planting/*.py")} - {PACKAGE / "teardown/planting/proof.py"}),
    *(PACKAGE / f"node/planting/{name}.py" for name in ("faults", "roots")),
    *(PACKAGE / f"teardown/{name}.py" for name in ("dead_node", "orphans/planting")),
    *(PACKAGE / f"{name}.py" for name in ("mounts/specification/host", "pods/disks")),
    *(PACKAGE / f"{name}.py" for name in ("writer/links", "csi/pod_directories")),
]
CAN_CHANGE = {
    "os",
    "shutil",
    "subprocess",
    "mounts",
    "syscalls",
    "forks",
    "users",
    "fuse",
    "devices",
    "raw_disks",
}
ONLY_READ = {
    *("path", "fsencode", "fsdecode", "getcwd", "listdir", "scandir", "walk", "readlink"),
    *("lstat", "statvfs", "urandom", "free_name"),
}
METHODS_OF_PATH = {
    *("mkdir", "rmdir", "unlink", "rename", "touch", "chmod", "open"),
    *("write_bytes", "write_text", "symlink_to", "hardlink_to"),
}


def direct_changes(source):
    """Return the names in this code through which it could change a node without an operation."""
    found = []
    for part in ast.walk(ast.parse(source)):
        match part:
            case ast.Attribute(ast.Name(module), name) if module in CAN_CHANGE:
                found.append(name)
            case ast.ImportFrom(module, names) if module.rpartition(".")[2] in CAN_CHANGE:
                found += [each.name for each in names]
            case ast.Attribute(_, name) if name in METHODS_OF_PATH:
                found.append(name)
            case ast.Name("open"):
                found.append("open")
    return [name for name in found if name not in ONLY_READ and not name.isupper()]


@pytest.mark.parametrize("path", PLANTING, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_planting_changes_a_node_only_through_operations(path):
    assert direct_changes(path.read_text()) == []


@pytest.mark.parametrize(
    "source",
    ["call(os.mkdir, a)", "mounts.bind(a, b)", "Path(a).touch()", "open(a)", "from os import link"],
)
def test_direct_change_would_be_noticed(source):
    assert direct_changes(source)
