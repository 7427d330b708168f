"""Calls that a CSI plugin gets at the same time. It may answer ABORTED, and is asked again."""

from mountgate.csi import sources_of_rules as why
from mountgate.harness import LIFECYCLES, case, scenario, variants

CORE = {
    "profile": "csi",
    "level": "core",
    "evidence": why.CONCURRENT,
    "catches": ["shares-current-target"],
}


def _with_data(csi, volumes):
    for volume in volumes:
        csi.use(volume).set_up().write_data().tear_down()
    return volumes


@scenario(**CORE)
@variants(lifecycle=LIFECYCLES)
def test_many_volumes_at_once(csi, lifecycle):
    """Six volumes that are published at the same time, and then unpublished, are not mixed up."""
    uses = [csi.use(volume) for volume in _with_data(csi, csi.some_volumes(6))]

    csi.at_once("publish", uses)
    csi.at_once("unpublish", uses)

    for use in uses:
        use.tear_down()


@scenario(**CORE, needs=["stepping"])
@variants(
    lifecycle=LIFECYCLES,
    call=["publish", case("unpublish", catches=["shares-current-path"])],
)
def test_call_for_another_pod_overtakes(csi, lifecycle, call):
    """A call that is paused at any point, while one for another pod runs, still does its work."""
    # The kubelet publishes one volume for one pod at a time, but unpublishes it for many.
    volumes = csi.distinct_volumes(2) if call == "publish" else csi.some_volumes(2)
    one, other = _with_data(csi, volumes)

    for pair in csi.overtaken(call, lambda: (csi.use(one), csi.use(other))):
        if call == "publish":
            for use in pair:
                use.set_up().republish()
        for use in pair:
            use.tear_down()


@scenario(
    profile="csi",
    level="strict",
    needs=["stepping"],
    evidence="The kubelet makes one call for a volume at a time, unless it has timed out "
    "or restarted.",
    catches=["checks-then-mounts"],
)
@variants(lifecycle=LIFECYCLES)
def test_same_publish_overtakes(csi, lifecycle):
    """A publish that is paused at any point, while a retry of it runs, mounts the target once."""
    alone = csi.use(csi.volume()).set_up().write_data()
    height = len(alone.mounts())
    alone.tear_down()

    for use, _ in csi.overtaken("publish", lambda: (csi.use(alone.volume),) * 2):
        use.set_up().assert_at_most(height)
        use.tear_down()
