"""A teardown never deletes through a mount. test_honesty.py checks its exit status."""

from mountgate.harness import case, scenario, variants

PLACES = {"pods": [], "plugins": ["staged"]}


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
@variants(filesystem={"same-disk": ["same-disk"], "other-disk": []}, under=PLACES)
def test_idle_volume_survives(dead_nodes, filesystem, under):
    """A persistent volume is unmounted with all of its data, links, directories and modes."""
    dead_nodes.judge(*filesystem, *under, exit_status=False)


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubeadm#2923",
    catches=["deletes-regardless"],
    data_safety=True,
)
@variants(
    filesystem={
        "same-disk": case(
            ["same-disk"], report="rancher/rke2#7134", catches=["trusts-one-file-system"]
        ),
        "other-disk": [],
    },
    under=PLACES,
    by={"open-file": "open-file", "working-directory": "busy"},
)
def test_busy_volume_survives(dead_nodes, filesystem, under, by):
    """A persistent volume that is in use keeps its data, and is unmounted once it is free."""
    dead_nodes.judge(*filesystem, *under, by, exit_status=False)


@scenario(profile="teardown", level="core", catches=["deletes-regardless"], data_safety=True)
@variants(moved={"bind": "bound-root", "link": "linked-root"})
def test_busy_volume_survives_moved_root(dead_nodes, moved):
    """A busy persistent volume keeps its data under a root that was moved to another disk."""
    dead_nodes.judge(moved, "same-disk", "busy", "alone", exit_status=False)


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubeadm#2923",
    catches=["deletes-regardless"],
    data_safety=True,
)
def test_busy_secret_is_not_emptied(dead_nodes):
    """Nothing is deleted through a secret volume that stays mounted under a running process."""
    dead_nodes.judge("secret-tmpfs", "busy", "alone", exit_status=False)


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes/kubernetes#77507",
    catches=["leaves-root-unresolved"],
    data_safety=True,
)
@variants(link={"link": ["linked-root", "same-disk"], "link-to-mount": ["link-to-mount"]})
def test_volume_under_linked_root_survives(dead_nodes, link):
    """A persistent volume is found and spared when the root is a link."""
    dead_nodes.judge(*link, "alone", exit_status=False)


@scenario(
    profile="teardown",
    level="strict",
    catches=["keeps-escapes"],
    evidence="kubeadm misses every mount under the root, deletes the data in them, and exits 0.",
    data_safety=True,
)
@variants(name={"spaced": "spaced-root"})
def test_volume_under_root_with_space_survives(dead_nodes, name):
    """A persistent volume is found and spared when the root's real path has a space in it."""
    dead_nodes.judge("linked-root", name, "alone", exit_status=False)
