"""The simplest case. If a teardown fails it, it may have spared data only by doing nothing."""

from mountgate.harness import scenario


@scenario(
    profile="teardown", level="core", report="openshift/origin#19141", catches=["unmounts-nothing"]
)
def test_idle_tmpfs_is_cleaned(dead_node):
    """A teardown unmounts one idle tmpfs, and empties the kubelet root."""
    dead_node.secret()

    dead_node.teardown().assert_clean()
