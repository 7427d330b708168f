"""The calls that a kubelet repeats, or makes when it has lost track."""

import posixpath
from dataclasses import replace

from mountgate.csi import registration
from mountgate.csi import sources_of_rules as why
from mountgate.harness import LIFECYCLES, Layout, Violation, case, scenario, variants

CORE = {"profile": "csi", "level": "core"}
STRICT = {"profile": "csi", "level": "strict"}


@scenario(
    **CORE,
    evidence=why.IDENTITY,
    catches=["has-no-node-id", "has-invalid-name", "has-invalid-topology"],
)
def test_kubelet_would_register_it(csi):
    """The plugin's name, node id and topology are ones that the kubelet accepts."""
    found = [*registration.objections(csi.plugin.name, csi.plugin.node_info)]

    assert not found, f"The kubelet would refuse to register the plugin. {' '.join(found)}"


@scenario(**CORE, evidence=why.IDEMPOTENT, catches=["stacks-mounts"])
@variants(lifecycle=["persistent"])
def test_stage_is_repeatable(csi, lifecycle):
    """A restarted kubelet stages a volume that is in use again, and that changes nothing."""
    csi.require(csi.example.is_staged, "staging")
    use = csi.use(csi.volume()).set_up().write_data()
    before = csi.node.mounts()

    use.volume.staged = "uncertain"
    use.set_up().republish()

    assert len(csi.node.mounts()) == len(before), "The second NodeStageVolume has added a mount."
    use.tear_down()


@scenario(**CORE, evidence=why.IDEMPOTENT, catches=["fails-when-not-mounted"])
@variants(lifecycle=LIFECYCLES)
def test_clean_up_is_repeatable(csi, lifecycle):
    """A repeated unpublish or unstage answers OK, or NOT_FOUND for an inline volume."""
    use = csi.use(csi.volume()).set_up().write_data()
    use.tear_down()

    use.doubt().tear_down()


@scenario(
    **STRICT,
    evidence="The kubelet retries for ever on NOT_FOUND, but the CSI specification asks "
    "for both that answer and OK.",
    report="kubernetes/kubernetes#90752",
    catches=["forgets-unpublished-volumes"],
)
@variants(lifecycle=["inline"])
def test_second_unpublish_says_ok(csi, lifecycle):
    """Unpublishing an inline volume again is OK, although the volume no longer exists."""
    use = csi.use(csi.volume()).set_up()
    use.tear_down()

    assert (answer := use.unpublish()).ok, f"The second {answer}."


@scenario(**CORE, evidence=why.IDEMPOTENT, catches=["fails-when-not-mounted"])
@variants(lifecycle=LIFECYCLES)
def test_unpublish_needs_no_publish(csi, lifecycle):
    """Unpublishing a target that was never published succeeds, and affects no other pod."""
    volume = csi.volume()
    other = csi.use(volume).set_up().write_data()

    csi.use(volume).doubt().withdraw()

    other.assert_published()


@scenario(**CORE, evidence=why.UNDONE, catches=["remembers-mounts-in-memory"])
@variants(lifecycle=LIFECYCLES)
def test_unpublish_survives_a_restart(csi, lifecycle):
    """A new plugin process unpublishes and unstages what the one before it has set up."""
    use = csi.use(csi.volume()).set_up().write_data()

    csi.restart_plugin()

    use.tear_down()


@scenario(
    **CORE,
    evidence="The kubelet never unstages a volume that has another mount, so that the CSI "
    "specification's NodeUnstageVolume could never undo the stage.",
    catches=["mounts-staging-twice"],
)
@variants(lifecycle=["persistent"])
def test_staged_volume_has_no_other_mount(csi, lifecycle):
    """Once its pods are gone, a staged volume is mounted nowhere else on the node."""
    csi.require(csi.example.is_staged, "staging")
    use = csi.use(csi.volume()).set_up()

    use.withdraw()

    use.assert_kubelet_would_unstage()


@scenario(**CORE, evidence=why.UNDONE, catches=["keeps-scratch-mounted"])
@variants(lifecycle=LIFECYCLES)
def test_pods_leave_no_mounts(csi, cycles, lifecycle):
    """The plugin does not gain a mount for each pod that has come and gone."""
    volume = csi.volume()
    csi.use(volume).set_up().tear_down()
    before = csi.own_mounts()

    for _ in cycles.at_least(3):
        csi.use(volume).set_up().tear_down()

    if len(now := csi.own_mounts()) - len(before) >= cycles.count:
        raise Violation(
            f"The plugin has {len(now) - len(before)} more mounts after {cycles.count} pods.",
            mounts=[f"+ {mount}" for mount in now if mount not in tuple(before)],
        )


@scenario(
    **CORE, evidence=why.OWN_TARGET, catches=["cleans-pod-directory", "unpublishes-every-target"]
)
@variants(lifecycle=LIFECYCLES)
def test_volumes_of_one_pod_go_one_by_one(csi, lifecycle):
    """Unpublishing one of a pod's volumes leaves its other volumes alone, of whatever kind."""
    one, other = csi.distinct_volumes(2)
    first = csi.use(one).set_up().write_data()
    second = csi.use(other, beside=first).set_up().write_data()

    first.tear_down()

    second.assert_published()
    second.withdraw()
    csi.use(other).set_up().tear_down()


@scenario(**CORE, evidence=why.LEAK, catches=["shares-one-directory"])
@variants(lifecycle=["persistent"])
def test_volumes_are_separate(csi, lifecycle):
    """What a pod writes to one persistent volume is not in another."""
    csi.require_writable()
    first, second = (csi.use(volume).set_up().write_data() for volume in csi.distinct_volumes(2))

    strays = csi.node.files(*(f"{second.real_target}/{name}" for name in first.data))

    assert not strays, "A file that was written to one volume is in another."


@scenario(**CORE, evidence=why.PUBLISHED, catches=["trusts-its-records"])
@variants(lifecycle=LIFECYCLES)
def test_volume_returns_after_a_reboot(csi, lifecycle):
    """After a reboot, publish mounts and fills a volume again, and unpublish cleans it up."""
    kept, deleted = (csi.use(volume).set_up().write_data() for volume in csi.some_volumes(2))

    csi.reboot()

    kept.set_up()
    deleted.tear_down()
    kept.assert_published()
    kept.tear_down()


def _unusable(source):
    """Yield requests that a plugin may refuse, each at another point of its work."""
    yield replace(source, fs_type="no-such-type")
    yield replace(source, secrets={})
    yield replace(source, read_only=not source.read_only)
    if source.handle:
        yield replace(source, mount_flags=("no-such-flag",))


def _misdescribed(source):
    """Yield requests that the specification forbids, but that a mistyped volume causes."""
    yield replace(source, attributes={})
    for key in sorted(source.attributes)[:8]:
        yield replace(source, attributes=source.attributes | {key: "no-such-thing"})


@scenario(
    **STRICT,
    evidence="The kubelet does not unpublish after a final error, but the CSI specification does "
    "not say what a failed publish may leave.",
    catches=["validates-after-mounting"],
)
@variants(lifecycle=LIFECYCLES)
def test_refused_publish_leaves_nothing(csi, lifecycle):
    """A refused publish leaves no mount and no file, since the kubelet will not unpublish it."""
    volume = csi.volume()
    csi.use(volume).set_up().write_data().withdraw()
    sources, refusals = [*_unusable(volume.source), *_misdescribed(volume.source)], 0
    if handle := volume.source.handle:
        sources.append(replace(volume.source, handle=f"{handle}0"))

    for source in sources:
        use = csi.use(volume)
        use.requests = replace(use.requests, source=source)
        if use.publish().ok:
            use.assert_mounted()
        if use.published == "no":
            refusals += 1
            use.withdraw()
        else:
            use.abandon()

    csi.require(refusals, "a request that the plugin refuses")


def _refuse_stages(csi, spoil):
    csi.require(csi.example.is_staged, "staging")
    volume = csi.volume()
    csi.use(volume).set_up().write_data().tear_down()
    refusals = 0

    for source in spoil(volume.source):
        use = csi.use(volume)
        use.requests = replace(use.requests, source=source)
        refusals += not use.stage().ok
        use.tear_down()

    csi.require(refusals, "a stage request that the plugin refuses")


@scenario(
    **CORE,
    evidence="Otherwise the volume is detached while it is mounted, and data is lost.",
    report="GoogleCloudPlatform/gcs-fuse-csi-driver#1576",
    catches=["validates-after-staging"],
)
@variants(lifecycle=["persistent"])
def test_refused_stage_leaves_nothing(csi, lifecycle):
    """A refused stage leaves no mount, since the kubelet will not unstage it."""
    _refuse_stages(csi, _unusable)


@scenario(
    **STRICT,
    evidence="The CSI specification forbids a context that is not the volume's own.",
    catches=["validates-after-staging"],
)
@variants(lifecycle=["persistent"])
def test_misdescribed_stage_leaves_nothing(csi, lifecycle):
    """A stage that is refused for a wrong or missing attribute leaves no mount either."""
    _refuse_stages(csi, _misdescribed)


@scenario(**CORE, evidence=why.DISK, report="ceph/ceph-csi#4762", catches=["binds-empty-staging"])
@variants(lifecycle=["persistent"])
def test_publish_needs_the_staging_mount(csi, lifecycle):
    """With the staging mount gone, a publish is refused or still gives the pod its volume."""
    csi.require(csi.example.is_staged, "staging")
    csi.require(csi.example.is_writable or csi.example.files, "a volume that is not empty")
    first = csi.use(csi.volume()).set_up().write_data()
    second = csi.use(first.volume)

    csi.unmount(first.real_staging)
    csi.circumstance = "With the staging mount gone: "

    if second.publish().ok:
        second.assert_published()
    second.tear_down()
    first.tear_down()


@scenario(**CORE, evidence=why.IDEMPOTENT, catches=["stacks-mounts"])
@variants(
    lifecycle=LIFECYCLES,
    root=[
        Layout.MOUNT,
        Layout.BIND,
        Layout.SELF_BIND,
        Layout.LINK,
        case(
            Layout.SPACED,
            level="strict",
            evidence="The kubelet itself does not cope with a space in its root's path.",
            catches=["misses-escaped-targets"],
        ),
    ],
)
def test_any_root_will_do(csi, lifecycle, root):
    """Publish, republish and unpublish work however the kubelet root is laid out."""
    volume = csi.volume()
    csi.use(volume).set_up().write_data().tear_down()

    use = csi.use(volume).set_up()
    use.republish()
    use.tear_down()


@scenario(
    **STRICT,
    evidence="The kubelet removes an empty target itself.",
    report="kubernetes-csi/csi-test#336",
    catches=["keeps-target"],
)
@variants(lifecycle=LIFECYCLES)
def test_target_is_removed(csi, lifecycle):
    """Unpublish deletes the target path, as the specification demands."""
    use = csi.use(csi.volume()).set_up()

    use.until_ok(use.unpublish)

    left = csi.node.entries(posixpath.dirname(use.real_target))
    assert use.real_target not in left, (
        "NodeUnpublishVolume said OK, but did not remove `target_path`."
    )


@scenario(
    **STRICT,
    evidence="Kubernetes has no rule for a socket that a plugin has left behind.",
    catches=["trips-over-old-socket"],
)
def test_old_socket_is_replaced(csi):
    """A plugin that was killed starts again, although its socket is still there."""
    csi.restart_plugin(keep_socket=True)

    csi.use(csi.volume()).set_up()
