"""An inline volume's data goes with its pod, whatever has happened to it before."""

from mountgate.harness import scenario, variants
from mountgate.text import first_of

STRICT = {
    "profile": "csi",
    "level": "strict",
    "evidence": "The kubelet assumes that unpublishing deletes an inline volume, but the "
    "CSI specification does not say so.",
    "catches": ["keeps-inline-data"],
}


def _require_own_data(csi):
    csi.require_writable()
    use, other = (csi.use(csi.volume()).set_up() for _ in range(2))
    (data,) = use.write_data().data.values()
    csi.require(not other.files_holding(data), "inline volumes that pods do not share")
    return use


def _assert_deleted(csi, written):
    copies = csi.copies_of(*written)
    assert not copies, f"The deleted pod's data is still in {first_of(copies)}."


def _fail_once(csi, use):
    with csi.busy(use.real_target):
        use.unpublish()


@scenario(**STRICT)
@variants(
    lifecycle=["inline"],
    history={
        "plain": lambda csi, use: None,
        "unmounted": lambda csi, use: csi.unmount(use.real_target),
        "busy": _fail_once,
        "restarted": lambda csi, use: csi.restart_plugin(),
        "rebooted": lambda csi, use: csi.reboot(),
    },
)
def test_data_goes_with_its_pod(csi, lifecycle, history):
    """What a pod has written to an inline volume that no other pod shares is deleted with it."""
    use = _require_own_data(csi)
    written = list(use.data.values())
    history(csi, use)

    use.tear_down()

    _assert_deleted(csi, written)


@scenario(**STRICT, needs=["stepping"])
@variants(lifecycle=["inline"])
def test_data_goes_after_a_kill(csi, lifecycle):
    """An inline volume's data is deleted even if the plugin is killed during the first
    unpublish."""
    for use in csi.interrupted(_require_own_data(csi).volume, "unpublish", "kill"):
        use.tear_down()

        _assert_deleted(csi, use.data.values())
