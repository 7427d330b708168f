"""A CSI plugin that is killed, or whose system call fails, at each step of each call."""

import contextlib

from mountgate.errors import Unsupported
from mountgate.harness import LIFECYCLES, case, scenario, variants

STEPPED = {
    "profile": "csi",
    "level": "strict",
    "needs": ["stepping"],
    "evidence": "mountgate causes this fault on purpose.",
}
FAULTS = ["kill", "EIO"]


def _used_once(csi):
    """Return a volume that has data to lose, and how many mounts one publish puts on a target."""
    use = csi.use(csi.volume()).set_up().write_data()
    height = len(use.mounts())
    use.tear_down()
    return use.volume, height


def _retry_once(use, call):
    """After a final error the kubelet forgets a call that was cut short, and would not undo it."""
    if call == "stage" and use.volume.staged == "unconfirmed":
        use.stage()
        if use.volume.staged == "no":
            use.assert_unstaged()
    elif call == "publish" and use.published == "unconfirmed":
        use.publish()
        if use.published == "no":
            use.assert_unpublished()


@scenario(**STEPPED, catches=["trusts-its-records"])
@variants(lifecycle=["persistent"], call=["stage", "unstage"], fault=FAULTS)
def test_staging_recovers(csi, lifecycle, call, fault):
    """Whichever system call of a stage or unstage is interrupted, a retry that says OK has done the
    work."""
    csi.require(csi.example.is_staged, "staging")
    volume, _ = _used_once(csi)

    for use in csi.interrupted(volume, call, fault):
        if call == "stage":
            _retry_once(use, call)
            use.set_up()
        use.tear_down()


@scenario(**STEPPED, catches=["trusts-its-records"])
@variants(
    lifecycle={
        "inline": case(
            "inline",
            catches=["trusts-its-records", "fills-after-mounting"],
            report="kubernetes-sigs/secrets-store-csi-driver#1051",
        ),
        "persistent": "persistent",
    },
    fault=[case("kill", catches=["trusts-its-records", "refuses-once-after-crash"]), "EIO"],
)
def test_publish_recovers(csi, lifecycle, fault):
    """Whichever system call of a publish is interrupted, a retry that says OK leaves the volume
    filled, and mounted once. One that is refused leaves nothing."""
    volume, height = _used_once(csi)

    for use in csi.interrupted(volume, "publish", fault):
        _retry_once(use, "publish")
        use.set_up().assert_at_most(height)
        use.tear_down()


@scenario(**STEPPED, catches=["protects-after-mounting"])
@variants(lifecycle=LIFECYCLES)
def test_readonly_recovers(csi, lifecycle):
    """Whichever system call of a `readonly` publish fails, a retry that says OK leaves the target
    read-only."""
    volume, _ = _used_once(csi)
    clean = csi.use(volume, read_only=True).set_up()
    csi.require("ro" in csi.options(clean), "a read-only target")
    clean.tear_down()

    for use in csi.interrupted(volume, "publish", "ENOSPC", read_only=True):
        assert "ro" in csi.options(use.set_up()), "The plugin said OK, and the target is writable."
        use.tear_down()


@scenario(**STEPPED, catches=["records-after-mounting"])
@variants(lifecycle=["persistent"], fault=FAULTS)
def test_abandoned_stage_leaves_nothing(csi, lifecycle, fault):
    """If a pod is deleted after its stage was interrupted at any point, no mount is left."""
    csi.require(csi.example.is_staged, "staging")
    volume, _ = _used_once(csi)

    for use in csi.interrupted(volume, "stage", fault):
        use.tear_down()


@scenario(**STEPPED, catches=["records-after-mounting"])
@variants(lifecycle=LIFECYCLES, fault=FAULTS)
def test_abandoned_publish_leaves_nothing(csi, lifecycle, fault):
    """If a pod is deleted after its publish was interrupted at any point, nothing is left."""
    volume, _ = _used_once(csi)

    for use in csi.interrupted(volume, "publish", fault):
        use.tear_down()


@scenario(**STEPPED, catches=["trusts-its-records"])
@variants(lifecycle=LIFECYCLES, fault=FAULTS)
def test_unpublish_recovers(csi, lifecycle, fault):
    """Whichever system call of an unpublish is interrupted, no data is lost, and a retry that says
    OK has unmounted the target."""
    volume, _ = _used_once(csi)

    for use in csi.interrupted(volume, "unpublish", fault):
        use.tear_down()


@scenario(**STEPPED, catches=["rewrites-on-republish"])
@variants(lifecycle=["inline"])
def test_republish_hides_no_file(csi, lifecycle):
    """Each file can be read throughout a republish, with the same secrets or with new ones."""
    use = csi.use(csi.volume()).set_up()
    csi.assert_readable_throughout(use, use.republish)

    with contextlib.suppress(Unsupported), csi.unless_refused("taking a further secret"):
        use = csi.use(csi.volume_with_secret("secret-1-before-it-is-rotated")).attempt_set_up()
        csi.assert_readable_throughout(use, lambda: use.rotate("1-before", "2-after"))


@scenario(**STEPPED, catches=["rewrites-on-republish"])
@variants(lifecycle=["inline"], fault=FAULTS)
def test_republish_recovers(csi, lifecycle, fault):
    """A running pod keeps its mount and its files, wherever a republish is interrupted."""
    for use in csi.interrupted(csi.volume(), "republish", fault):
        use.assert_published()
        use.republish()
        use.tear_down()
