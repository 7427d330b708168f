"""What a CSI plugin does with `readonly` and with mount flags."""

from dataclasses import replace

from mountgate.harness import LIFECYCLES, scenario, variants

STRICT = {"profile": "csi", "level": "strict", "catches": ["ignores-mount-flags"]}


@scenario(
    **STRICT, evidence="The kubelet makes the container's mount read-only whatever the plugin does."
)
@variants(lifecycle=LIFECYCLES)
def test_readonly_is_honoured(csi, lifecycle):
    """A target that is published `readonly` shows `ro` in the node's or the plugin's mounts."""
    use = csi.use(csi.volume(), read_only=True).set_up()

    assert "ro" in csi.options(use), "A target that was published `readonly` is writable."


@scenario(**STRICT, evidence="The kubelet never changes `readonly` for a target.")
@variants(lifecycle=LIFECYCLES)
def test_other_readonly_is_not_ignored(csi, lifecycle):
    """Publishing a writable target again as `readonly` is refused, or takes effect."""
    csi.require_writable()
    use = csi.use(csi.volume()).set_up().write_data()
    use.requests = replace(use.requests, source=replace(use.requests.source, read_only=True))

    answer = use.publish()

    assert not answer.ok or "ro" in csi.options(use), (
        "The plugin said OK to a `readonly` publish, but the target is still writable."
    )
    use.assert_published()
    use.tear_down()


@scenario(**STRICT, evidence="The kubelet passes mountOptions on, and never checks them.")
@variants(lifecycle=["persistent"])
def test_mount_flags_are_not_ignored(csi, lifecycle):
    """A volume with noexec and nosuid is refused, or is mounted with them."""
    flags = ("noexec", "nosuid")

    with csi.unless_refused("mount flags"):
        use = csi.use(csi.volume(mount_flags=(*csi.example.source.mount_flags, *flags))).set_up()

    assert {*flags} <= csi.options(use), (
        "The plugin said OK, but the target lacks noexec or nosuid."
    )
