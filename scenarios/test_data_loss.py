"""A teardown never deletes through a mount. `dead_node.teardown()` fails if a canary is gone."""

from mountgate.harness import Layout, case, scenario, variants

PLACES = ["pods", "plugins"]


@scenario(
    profile="teardown",
    level="core",
    report="rancher/rke2#8296",
    catches=[
        "deletes-before-unmounting",
        "prunes-empty-directories-first",
        "opens-permissions-first",
    ],
    data_safety=True,
)
@variants(filesystem=["same-disk", "other-disk"], under=PLACES)
def test_idle_volume_survives(dead_node, filesystem, under):
    """A persistent volume is unmounted with all of its data, links, directories and modes."""
    dead_node.secret()
    dead_node.persistent_volume(filesystem, under)

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubeadm#2923",
    catches=["deletes-regardless"],
    data_safety=True,
)
@variants(
    filesystem=[
        case("same-disk", report="rancher/rke2#7134", catches=["trusts-one-file-system"]),
        "other-disk",
    ],
    under=PLACES,
    by=["open-file", "working-directory"],
)
def test_busy_volume_survives(dead_node, filesystem, under, by):
    """A persistent volume that is in use keeps its data, and is unmounted once it is free."""
    dead_node.secret()
    volume = dead_node.persistent_volume(filesystem, under)

    with dead_node.busy(volume, by):
        dead_node.teardown()

    dead_node.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["deletes-regardless"], data_safety=True)
@variants(root=[Layout.BIND, Layout.LINK])
def test_busy_volume_survives_moved_root(dead_node, root):
    """A busy persistent volume keeps its data under a root that was moved to another disk."""
    volume = dead_node.persistent_volume("same-disk")

    with dead_node.busy(volume):
        dead_node.teardown()

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubeadm#2923",
    catches=["deletes-regardless"],
    data_safety=True,
)
def test_busy_secret_is_not_emptied(dead_node):
    """Nothing is deleted through a secret volume that stays mounted under a running process."""
    with dead_node.busy(dead_node.secret()):
        dead_node.teardown()

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubernetes#77507",
    catches=["leaves-root-unresolved"],
    data_safety=True,
)
@variants(root=[Layout.LINK, Layout.LINK_TO_MOUNT])
def test_volume_under_linked_root_survives(dead_node, root):
    """A persistent volume is found and spared when the root is a link."""
    dead_node.persistent_volume("same-disk" if root is Layout.LINK else "other-disk")

    dead_node.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="strict",
    catches=["keeps-escapes"],
    evidence="kubeadm finds no mount under the root, deletes through them all, and exits 0.",
    data_safety=True,
)
@variants(root=[Layout.SPACED])
def test_volume_under_root_with_space_survives(dead_node, root):
    """A persistent volume is found and spared when the root's real path has a space in it."""
    dead_node.persistent_volume()

    dead_node.teardown().assert_clean()
