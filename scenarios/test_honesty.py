"""The exit status tells the truth, since scripts go on to wipe or reuse the disk."""

from mountgate.harness import Layout, case, scenario, variants
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply


@scenario(
    profile="teardown",
    level="core",
    report="k0sproject/k0s#3726",
    catches=["fails-on-mounted-root"],
)
@variants(root=[case(Layout.PLAIN, catches=["unmounts-nothing"]), Layout.MOUNT])
def test_success_is_reported(dead_node, root):
    """A teardown that leaves the root clean exits 0."""
    dead_node.state_files()
    dead_node.secret()

    result = dead_node.teardown()
    result.assert_clean()
    result.assert_honest()


@scenario(
    profile="teardown", level="core", report="kubernetes/kubeadm#2923", catches=["hides-errors"]
)
@variants(by={"open-file": "open-file", "working-directory": "busy"})
def test_busy_mount_is_reported(dead_nodes, by):
    """With a busy mount, the exit status is 0 if and only if the root ends up clean."""
    dead_nodes.judge(by)


@scenario(profile="teardown", level="core", catches=["runs-only-once"])
def test_retry_finishes(dead_node):
    """Once a busy mount is free, running the teardown again cleans the root and exits 0."""
    dead_node.state_files()
    with dead_node.busy(dead_node.secret()):
        dead_node.teardown()

    retry = dead_node.teardown()
    retry.assert_clean()
    retry.assert_honest()


@scenario(
    profile="teardown",
    level="strict",
    report="kubernetes/kubeadm#1914",
    catches=["ignores-deletion-errors"],
    evidence="kubeadm prints a warning, and exits 0.",
    needs=["deletion"],
)
@variants(root=[Layout.MOUNT])
def test_undeletable_file_is_reported(dead_node, root):
    """If files stay because the root is read-only, the exit status is not 0."""
    dead_node.state_files()
    dead_node.call(apply, op.MakeReadOnly(dead_node.root.real))

    dead_node.teardown().assert_honest()
