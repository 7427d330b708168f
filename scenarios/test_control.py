"""The easiest teardown there is. It runs first, and vouches for those that look for lost data."""

from mountgate.harness import scenario


@scenario(
    profile="teardown", level="core", report="openshift/origin#19141", catches=["unmounts-nothing"]
)
def test_idle_tmpfs_is_cleaned(dead_node):
    """A plain root with one idle tmpfs is left with no mount, and empty."""
    dead_node.secret()

    dead_node.teardown().assert_clean()
