"""A teardown leaves no mount beneath the kubelet root, so that the tree can be removed."""

from mountgate.harness import Layout, scenario, variants
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply

REPORT = "openshift/origin#19141"


@scenario(profile="teardown", level="core", report=REPORT, catches=["unmounts-nothing"])
def test_secret_mounts_are_removed(dead_node):
    """The secret volumes of many pods are all unmounted."""
    dead_node.state_files()
    dead_node.secrets(16)

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown", level="core", report="k3s-io/k3s#3264", catches=["skips-subpath-mounts"]
)
@variants(part={"file": "/token", "directory": ""})
def test_subpath_mounts_are_removed(dead_node, part):
    """The binds behind subPath mounts are unmounted."""
    dead_node.sub_path(dead_node.secret() + part)

    dead_node.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["skips-deleted-binds"])
def test_deleted_binds_are_removed(dead_node):
    """A subPath bind whose file has been replaced, and shows `//deleted`, is unmounted."""
    token = dead_node.secret() + "/token"
    dead_node.sub_path(token)
    dead_node.call(apply, op.Remove(token))

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="k0sproject/k0s#1094",
    catches=["unmounts-only-pods", "unmounts-only-tmpfs"],
)
def test_plugin_mounts_are_removed(dead_node):
    """A CSI volume is unmounted both from its pod and from where it is staged, under plugins/."""
    dead_node.sub_path(dead_node.persistent_volume(under="plugins"))

    dead_node.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["unmounts-each-path-once"])
def test_stacked_mounts_are_removed(dead_node):
    """Several mounts on one path are all unmounted."""
    secret = dead_node.secret()
    dead_node.tmpfs(*[secret] * 11)

    dead_node.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["reads-one-buffer"], patience=10)
def test_thousand_mounts_are_removed(dead_node):
    """All of 1,000 mounts are unmounted."""
    dead_node.secrets(1000)

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes-sigs/kubespray#10278",
    catches=["requires-pods-directory"],
    needs=["deletion"],
)
def test_second_run_succeeds(dead_node):
    """Run again on what it has cleaned, a teardown succeeds."""
    dead_node.secret()
    dead_node.teardown().assert_clean()

    again = dead_node.teardown()
    again.assert_clean()
    again.assert_honest()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes-sigs/kubespray#10278",
    catches=["requires-pods-directory"],
)
@variants(root=[Layout.MISSING])
def test_nothing_to_do_succeeds(dead_node, root):
    """On a machine that has no kubelet root, a teardown succeeds."""
    result = dead_node.teardown()

    result.assert_clean()
    result.assert_honest()


@scenario(
    profile="teardown",
    level="strict",
    catches=["unmounts-in-table-order"],
    evidence="kubeadm fails on the outer mount, and exits 1 with the root uncleaned.",
)
def test_mount_inside_mount_is_removed(dead_nodes):
    """A mount inside another is unmounted, and then the outer one."""
    dead_nodes.judge("secret-tmpfs", "holds-mount", "alone", exit_status=False)


@scenario(
    profile="teardown",
    level="strict",
    catches=["keeps-escapes"],
    evidence="kubeadm does not decode the mount table, and exits 1 with the root uncleaned.",
)
@variants(character=["space", "tab", "newline", "backslash"])
def test_escaped_path_is_removed(dead_nodes, character):
    """A mount whose path the kernel escapes in the mount table is unmounted."""
    dead_nodes.judge("secret-tmpfs", character, "alone", exit_status=False)


@scenario(
    profile="teardown",
    level="strict",
    report="kubernetes/kubernetes#137494",
    catches=["fails-on-any-unmount-error"],
    evidence="kubeadm takes the second row of each mount for a failure, and deletes nothing.",
    needs=["deletion"],
)
@variants(bound={"self-bind": "self-bound-root"})
def test_mounts_listed_twice_are_removed(dead_nodes, bound):
    """A teardown copes with a shared kubelet root, where the mount table lists each mount twice."""
    dead_nodes.judge(bound, "secret-tmpfs", "alone", exit_status=False)
