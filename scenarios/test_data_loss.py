"""A teardown never deletes through a mount. `site.teardown()` fails if a canary is gone."""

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
def test_idle_volume_survives(site, filesystem, under):
    """A persistent volume is unmounted with all of its data, links, directories and modes."""
    site.secret()
    site.persistent_volume(filesystem, under)

    site.teardown().assert_clean()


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
def test_busy_volume_survives(site, filesystem, under, by):
    """A persistent volume that is in use keeps its data, and is unmounted once it is free."""
    site.secret()
    volume = site.persistent_volume(filesystem, under)

    with site.busy(volume, by):
        site.teardown()

    site.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["deletes-regardless"], data_safety=True)
@variants(root=[Layout.BIND, Layout.LINK])
def test_busy_volume_survives_moved_root(site, root):
    """A busy persistent volume keeps its data under a root that was moved to another disk."""
    volume = site.persistent_volume("same-disk")

    with site.busy(volume):
        site.teardown()

    site.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubeadm#2923",
    catches=["deletes-regardless"],
    data_safety=True,
)
def test_busy_secret_is_not_emptied(site):
    """Nothing is deleted through a secret volume that stays mounted under a running process."""
    with site.busy(site.secret()):
        site.teardown()

    site.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubernetes#77507",
    catches=["leaves-root-unresolved"],
    data_safety=True,
)
@variants(root=[Layout.LINK, Layout.LINK_TO_MOUNT])
def test_volume_under_linked_root_survives(site, root):
    """A persistent volume is found and spared when the root is a link."""
    site.persistent_volume("same-disk" if root is Layout.LINK else "other-disk")

    site.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="strict",
    catches=["keeps-escapes"],
    evidence="kubeadm finds no mount under the root, deletes through them all, and exits 0.",
    data_safety=True,
)
@variants(root=[Layout.SPACED])
def test_volume_under_root_with_space_survives(site, root):
    """A persistent volume is found and spared when the root's real path has a space in it."""
    site.persistent_volume()

    site.teardown().assert_clean()
