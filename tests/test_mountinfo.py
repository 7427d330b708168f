import os

from hypothesis import given, settings
from hypothesis import strategies as st

from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.sandbox.layout import Blueprint
from tests import inside

PIECES = [
    b" ",
    b"\t",
    b"\n",
    b"\\",
    b"\\040",
    b"-",
    b" - ",
    b"#",
    b",",
    b"\r",
    b"\xff",
    b"\xc2\xa0",
]
NAMES = (
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), min_size=1, max_size=8)
    .map(lambda pieces: os.fsdecode(b"".join(pieces).replace(b"/", b"").replace(b"\0", b"")))
    .filter(lambda name: name not in ("", ".", ".."))
)


def test_parser_decodes_what_the_kernel_escaped(sandboxes):
    with sandboxes.create(Blueprint()) as sandbox:

        @settings(derandomize=True, database=None, deadline=None, max_examples=200)
        @given(name=NAMES, source=NAMES)
        def holds(name, source):
            base, (mounted, bound) = sandbox.call(inside.mount_and_list, name, source)
            assert (mounted.path, mounted.source) == (f"{base}/{name}", source)
            assert (bound.root, bound.fstype, bound.deleted) == (f"/{name}", "tmpfs", False)

        holds()


def test_stack_is_bottom_first_and_the_top_holds_paths(sandbox):
    sandbox.call(mounts.tmpfs, "/run/stack")
    sandbox.call(mounts.disk, "/run/stack")
    table = mountinfo.MountTable(reversed(sandbox.call(mountinfo.read)))

    assert [mount.fstype for mount in table.stack("/run/stack")] == ["tmpfs", "ramfs"]
    assert table.holding("/run/stack/a/b").fstype == "ramfs"
    assert table.holding("/run/stacked").path == "/run"


def test_deleted_source_is_flagged(sandbox):
    sandbox.call(mounts.make_mount_point, "/run/source", directory=False)
    sandbox.call(mounts.bind, "/run/source", "/run/target")
    sandbox.call(os.unlink, "/run/source")

    (mount,) = sandbox.call(mountinfo.read).stack("/run/target")
    assert (mount.root, mount.deleted) == ("/source", True)


def test_propagation_is_read(sandbox):
    sandbox.call(mounts.tmpfs, "/run/master")
    for name, kind in {"slave": syscalls.MS_SLAVE, "private": syscalls.MS_PRIVATE}.items():
        sandbox.call(mounts.bind, "/run/master", f"/run/{name}")
        sandbox.call(mounts.set_propagation, f"/run/{name}", kind)
    table = sandbox.call(mountinfo.read)

    (shared,) = table.holding("/run/master").propagation
    assert table.holding("/run/slave").propagation == (shared.replace("shared:", "master:"),)
    assert table.holding("/run/private").propagation == ()
