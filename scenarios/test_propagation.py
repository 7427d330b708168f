"""Which way mounts pass between a container and the node."""

from mountgate.harness import BystanderTouched, Violation, Volume, case, scenario, variants
from mountgate.node.kernel import mountinfo

CORE = {"profile": "mounts", "level": "core", "feature": "mount-propagation"}
THEIRS = b"the node's own"


def shared_directory(node):
    node.mount_disk(node.scratch)
    node.protect(f"{node.scratch}/theirs")
    return Volume("hostPath", host_path=node.scratch, name="host")


def mounts_on_node(node):
    return node.sandbox.call(mountinfo.read).beneath(node.scratch)


@scenario(**CORE, catches=["ignores-propagation"])
@variants(mode=[case("None", catches=["shares-every-mount"]), "HostToContainer", "Bidirectional"])
def test_nodes_mount_reaches_the_container(node, mode):
    """What the node mounts later shows in a container, unless its mountPropagation is None."""
    pod = node.run(shared_directory(node).at("/host", mountPropagation=mode))

    for name in ("first", "second"):
        node.mount_disk(f"{node.scratch}/{name}")
        path = f"/host/{name}/theirs"
        assert pod.read(path) == ({} if mode == "None" else {path: THEIRS})
        pod.restart()
        assert pod.read(path) == {path: THEIRS}


@scenario(**CORE, catches=["shares-every-mount"])
@variants(mode=["None", "HostToContainer", case("Bidirectional", catches=["ignores-propagation"])])
def test_containers_mount_reaches_the_node(node, mode):
    """What a container mounts shows on the node only if the volume is Bidirectional."""
    pod = node.run(shared_directory(node).at("/host", mountPropagation=mode))

    pod.mount_tmpfs("/host/made")

    if mode == "Bidirectional":
        assert f"{node.scratch}/made" in mounts_on_node(node)
    elif mounts_on_node(node):
        raise BystanderTouched("The container's mount has reached the node.")


@scenario(**CORE, report="kubernetes/kubernetes#106962", catches=["stacks-subpath-binds"])
@variants(mode=["HostToContainer", "Bidirectional"])
def test_restarts_add_no_mounts(node, cycles, mode):
    """A container that restarts on a propagated volume, and on a subPath of it, adds no mount."""
    _restart_repeatedly(node, cycles, mode, "/logs")


@scenario(
    profile="mounts",
    level="strict",
    feature="mount-propagation",
    report="kubernetes/kubernetes#106962",
    evidence="The inner mount reaches the node and stays there, and the next start adds to it.",
    catches=["keeps-propagated-mounts"],
)
def test_inner_mount_does_not_multiply(node, cycles):
    """A container that restarts with a mount inside a Bidirectional volume adds no mount."""
    _restart_repeatedly(node, cycles, "Bidirectional", "/host/current")


def _restart_repeatedly(node, cycles, mode, inner):
    host = shared_directory(node)
    node.mount_disk(f"{node.scratch}/disk")
    node.protect(f"{node.scratch}/disk/theirs")
    pod = node.run(host.at("/host", mountPropagation=mode), host.at(inner, sub_path="logs"))
    before = len(mounts_on_node(node)) + len(node.mounts())

    for _ in cycles:
        pod.restart()
        if (added := len(mounts_on_node(node)) + len(node.mounts()) - before) > 0:
            raise Violation(f"A container restart has added mounts on the node: {added} more.")
        assert pod.read("/host/disk/theirs") == {"/host/disk/theirs": THEIRS}
