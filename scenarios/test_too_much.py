"""A teardown touches nothing that is not beneath the kubelet root.

`dead_node.teardown()` itself fails if a file or mount outside the root, or the root's own mount
or link, has changed. That holds in every teardown scenario.
"""

import os

from mountgate.harness import Layout, case, scenario, variants
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.sandbox.layout import DISKS

MOUNTED = [Layout.MOUNT, Layout.BIND, Layout.LINK_TO_MOUNT]


@scenario(
    profile="teardown", level="core", report="kubernetes/kubeadm#1294", catches=["matches-anywhere"]
)
@variants(root=[case(Layout.PLAIN, catches=["skips-hidden-entries"], needs=["deletion"]), *MOUNTED])
def test_root_without_pods_stays(dead_node, root):
    """A kubelet root that is a mount point, and has no pod mounts, is emptied and stays mounted."""
    dead_node.state_files()

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubeadm#2247",
    catches=["matches-without-slash"],
)
@variants(root=[case(Layout.PLAIN, catches=["deletes-by-glob"]), *MOUNTED])
def test_root_with_pods_stays(dead_node, root):
    """A kubelet root that is a mount point loses its pod mounts, is emptied, and stays mounted."""
    dead_node.state_files()
    dead_node.secrets(3)

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown", level="core", report="rancher/rke2#4475", catches=["removes-link-to-root"]
)
@variants(root=[Layout.LINK])
def test_link_to_root_stays(dead_node, root):
    """A root that is a link to a directory is still that link afterwards."""
    dead_node.state_files()
    dead_node.secret()

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown", level="core", report="kubernetes/kubeadm#2247", catches=["matches-anywhere"]
)
@variants(
    path={
        "suffix": "{root}-data",
        "digit": "{root}2/pods/x",
        "prefix": f"{DISKS}/backup{{root}}/pods/x",
    }
)
def test_lookalike_mount_stays(dead_node, path):
    """A mount whose path only starts with the root's, or contains it, is left alone."""
    dead_node.disk(path.format(root=dead_node.root.real))
    dead_node.secret()

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="k0sproject/k0s#3726",
    catches=["unmounts-holding-filesystem"],
)
@variants(root=[Layout.LINK])
def test_parent_mount_stays(dead_node, root):
    """The disk that the root lies on stays mounted, and keeps its other files."""
    dead_node.canary(os.path.dirname(dead_node.root.real) + "/neighbour")
    dead_node.state_files()

    dead_node.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["unmounts-by-device"])
def test_volumes_disk_stays_mounted(dead_node):
    """Unmounting a persistent volume from a pod leaves its disk mounted where it came from."""
    dead_node.persistent_volume("other-disk")

    dead_node.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["follows-links"], data_safety=True)
@variants(place={"top": "latest", "pod": "pods/0/volumes/kubernetes.io~empty-dir/scratch/link"})
def test_links_out_are_not_followed(dead_node, place):
    """A link under the root is removed, and the disk that it leads to stays as it was."""
    link = f"{dead_node.root.real}/{place}"
    dead_node.call(apply, op.MakeLink(link, dead_node.disk(f"{DISKS}/archive")))
    dead_node.secret()

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="rancher/rancher#15601",
    catches=["removes-every-unit", "removes-all-of-mnt", "truncates-every-log"],
    data_safety=True,
)
def test_other_software_stays(dead_node):
    """A teardown leaves other software's files in /opt, /etc, /var/log and the like alone."""
    dead_node.state_files()
    dead_node.secret()

    dead_node.teardown().assert_clean()
    dead_node.require_other_software()
