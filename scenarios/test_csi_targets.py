"""Unpublishing a target that is not as the plugin left it."""

from mountgate.csi import sources_of_rules as why
from mountgate.harness import LIFECYCLES, scenario, variants

CORE = {"profile": "csi", "level": "core"}
STRICT = {"profile": "csi", "level": "strict"}
CARELESS = ["tries-one-unmount", "deletes-through-target"]


@scenario(
    **CORE,
    evidence=why.IDEMPOTENT,
    catches=["fails-when-not-mounted", "remembers-mounts-in-memory"],
)
@variants(lifecycle=LIFECYCLES)
def test_unmounted_target_is_cleaned(csi, lifecycle):
    """A target that somebody has already unmounted is unpublished all the same."""
    use = csi.use(csi.volume()).set_up().write_data()

    csi.unmount(use.real_target)

    use.tear_down()


@scenario(**CORE, evidence=why.UNDONE, catches=CARELESS)
@variants(lifecycle=LIFECYCLES)
def test_busy_target_is_honest(csi, lifecycle):
    """Unpublishing a busy target fails or succeeds wholly, loses no data, and a retry finishes."""
    use = csi.use(csi.volume()).set_up().write_data()

    with csi.busy(use.real_target):
        if use.unpublish().ok:
            use.assert_unpublished()

    use.tear_down()


@scenario(**CORE, evidence=why.UNDONE, catches=["tries-one-unmount"])
@variants(lifecycle=["persistent"])
def test_busy_staging_is_honest(csi, lifecycle):
    """Unstaging a busy volume fails or succeeds wholly, loses no data, and a retry finishes."""
    csi.require(csi.example.is_staged, "staging")
    use = csi.use(csi.volume()).set_up().write_data()
    use.withdraw()

    with csi.busy(use.real_staging):
        if use.unstage().ok:
            use.assert_unstaged()

    use.tear_down()


@scenario(**STRICT, evidence="The kubelet never mounts on a target itself.", catches=CARELESS)
@variants(lifecycle=LIFECYCLES)
def test_doubled_target_is_cleaned(csi, lifecycle):
    """A target with two mounts is unpublished, in as many calls as it takes, with no loss."""
    use = csi.use(csi.volume()).set_up().write_data()

    csi.mount_again(use.real_target)

    use.tear_down()


@scenario(
    **STRICT,
    evidence="Only a privileged pod with Bidirectional propagation leaves such a mount.",
    catches=CARELESS,
)
@variants(lifecycle=LIFECYCLES)
def test_mount_inside_is_spared(csi, lifecycle):
    """Unpublish deletes nothing from a mount inside the target, and says OK only once the target is
    unmounted."""
    use = csi.use(csi.volume()).set_up().write_data()

    with csi.mounted_inside(use):
        if use.unpublish().ok:
            use.assert_unpublished()

    use.tear_down()


@scenario(**CORE, evidence=why.DATA, catches=["follows-links-when-cleaning"])
@variants(lifecycle=LIFECYCLES)
def test_links_are_not_followed(csi, lifecycle):
    """The plugin does not follow links that a pod has left in its volume to other pods' data."""
    csi.require_writable()
    use = csi.use(csi.volume()).set_up().write_data()

    use.link_to_canaries()

    use.republish()
    use.tear_down()
