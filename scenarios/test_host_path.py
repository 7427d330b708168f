"""A hostPath's types, its flags, and the mounts beneath it."""

import os
import stat

from mountgate.harness import BystanderTouched, Volume, case, scenario, variants
from mountgate.node.kernel.syscalls import MS_NODEV, MS_NOEXEC, MS_NOSUID

CORE = {"profile": "mounts", "level": "core"}
THEIRS = b"the node's own"


def host_path(path, kind="Directory"):
    return Volume("hostPath", host_path=path, fields={"type": kind})


@scenario(**CORE, catches=["creates-no-host-path"])
@variants(
    kind={
        "directory": "DirectoryOrCreate",
        "file": case(
            "FileOrCreate",
            report="siderolabs/talos#12283",
            catches=["creates-no-host-path", "creates-only-directories"],
        ),
    }
)
def test_missing_path_is_created(node, kind):
    """A type that ends in OrCreate makes what it says: a directory of 0755, or a file of 0644."""
    node.plant(f"{node.scratch}/neighbour", THEIRS)
    pod = node.run(host_path(path := f"{node.scratch}/new", kind).at("/host"))

    wanted = "drwxr-xr-x" if kind == "DirectoryOrCreate" else "-rw-r--r--"
    made = stat.filemode(node.sandbox.call(os.stat, path).st_mode)
    assert made == wanted, f"The node has made {made}, not {wanted}."
    assert "/host" in pod.mounts()


@scenario(**CORE, catches=["truncates-host-file"])
def test_existing_file_is_kept(node, cycles):
    """FileOrCreate leaves a file that exists as it is."""
    node.plant(path := f"{node.scratch}/settings", THEIRS)
    pod = node.run(host_path(path, "FileOrCreate").at("/host"))

    for _ in cycles:
        node.assert_intact({path: THEIRS})
        assert pod.read("/host") == {"/host": THEIRS}
        node.sync()


@scenario(**CORE, catches=["creates-only-directories"])
@variants(
    wrong={
        "missing-directory": ("missing", "Directory"),
        "missing-file": ("missing", "File"),
        "file-for-directory": ("directory/file", "DirectoryOrCreate"),
        "directory-for-file": ("directory", "FileOrCreate"),
        "file-for-socket": ("directory/file", "Socket"),
    }
)
def test_wrong_type_stops_the_pod(node, wrong):
    """A container starts only if its hostPath has the stated type. Otherwise nothing is created."""
    name, kind = wrong
    node.plant(f"{node.scratch}/directory/file", THEIRS)
    node.run(host_path(f"{node.scratch}/directory").at("/host"), name="right-type")
    path = f"/{node.namespace}"  # No other container on the node has a mount there.

    pod = node.offer(host_path(f"{node.scratch}/{name}", kind).at(path))

    started = pod.is_running() or node.has_process_with_mount(path)
    assert not started, "A container started although its hostPath is not of the stated type."
    assert node.entries(node.scratch) == [f"{node.scratch}/directory"], (
        "The node created the missing hostPath."
    )


@scenario(**CORE, catches=["knows-only-files-and-directories"])
def test_socket_is_the_nodes_own(node):
    """A hostPath of type Socket gives the container the node's socket."""
    node.plant(f"{node.scratch}/neighbour", THEIRS)
    node.sandbox.call(os.mknod, path := f"{node.scratch}/agent.sock", stat.S_IFSOCK | 0o600)

    pod = node.run(host_path(path, "Socket").at("/app/agent.sock"))

    inode = node.sandbox.call(os.stat, path).st_ino
    assert pod.status("/app/agent.sock").inode == inode, (
        "The container's /app/agent.sock is not the node's socket."
    )


@scenario(**CORE, needs=["second-id"], catches=["applies-fs-group-to-host-path"])
def test_fs_group_does_not_apply(node):
    """An fsGroup changes no owner and no mode of the node's own files."""
    node.plant(file := f"{node.scratch}/theirs", THEIRS)

    def access():
        found = (node.sandbox.call(os.stat, path) for path in (node.scratch, file))
        return [(each.st_mode, each.st_uid, each.st_gid) for each in found]

    before = access()
    node.run(host_path(node.scratch).at("/host"), user=1000, fs_group=2000)

    if access() != before:
        raise BystanderTouched(
            "The node's own directory has another group or mode.",
            files=[f"! {node.scratch}", f"! {file}"],
        )


@scenario(
    profile="mounts",
    level="strict",
    report="opencontainers/runc#1247",
    evidence="runc's read-only remount clears the flags that it was not given.",
    catches=["remount-drops-flags"],
)
def test_read_only_keeps_the_flags(node):
    """A read-only mount keeps the nosuid, nodev and noexec that its source has on the node."""
    node.mount_disk(node.scratch, MS_NOSUID | MS_NODEV | MS_NOEXEC)
    node.protect(f"{node.scratch}/theirs")

    pod = node.run(host_path(node.scratch).at("/host", read_only=True))

    lost = {"ro", "nosuid", "nodev", "noexec"} - {*pod.mounts().holding("/host").options}
    assert not lost, f"/host lacks {', '.join(sorted(lost))}."


@scenario(**CORE, catches=["leaves-out-submounts"], patience=4)
def test_submounts_come_along(node, cycles):
    """A container sees the mounts beneath its hostPath, and they outlast its pod."""
    node.mount_disk(f"{node.scratch}/disk")
    node.protect(f"{node.scratch}/disk/theirs")
    pod = node.run(host_path(node.scratch).at("/host"))

    for _ in cycles:
        assert pod.files("/host") == {"disk/theirs": THEIRS}
        node.sync()

    pod.delete()
    node.sync()


@scenario(**CORE, feature="recursive-read-only")
@variants(
    setting=[
        case("Enabled", catches=["ignores-recursive-read-only"]),
        case("Disabled", catches=["protects-recursively"]),
    ]
)
def test_recursive_read_only(node, setting):
    """Mounts beneath a read-only hostPath are read-only exactly if recursiveReadOnly is Enabled."""
    node.mount_disk(f"{node.scratch}/disk")
    node.protect(f"{node.scratch}/disk/theirs")

    pod = node.run(host_path(node.scratch).at("/host", read_only=True, recursiveReadOnly=setting))

    outcome = pod.try_creating("/host/disk/mine")
    assert outcome == ("EROFS" if setting == "Enabled" else "accepted"), f"A write: {outcome}."
    assert pod.try_creating("/host/mine") == "EROFS", "The read-only hostPath itself is writable."
