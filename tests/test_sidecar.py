"""--csi-sidecar-cmd, as the maintainer of a plugin like gcs-fuse uses it."""

import pytest

from tests import sidecar_plugin
from tests.commandline import PYTHON
from tests.test_csi import ONE_POD, PASSWORD, judged

PLUGIN = f"{PYTHON} {sidecar_plugin.__file__} plugin"
SIDECAR = f"{PYTHON} {sidecar_plugin.__file__} sidecar /var/lib/buckets/$VOLUME_ID"

pytestmark = pytest.mark.shares


def result_of(mountgate, sidecar, *options, plugin=PLUGIN, select=ONE_POD):
    run = judged(mountgate, plugin, "--csi-sidecar-cmd", sidecar, *options, select=select)
    (result,) = run.results.values()
    return result


@pytest.mark.parametrize("manner", ["", "mounts-late"])
def test_plugin_with_a_sidecar_is_accepted(mountgate, manner):
    select = (
        "comes-and-goes or pods-outlive-the-plugin/persistent-killed or (reboot and persistent)"
    )
    run = judged(
        mountgate, f"{PLUGIN} {manner}", "--csi-sidecar-cmd", f"exec {SIDECAR}", select=select
    )

    assert run.status == 0, run.text
    assert len(run.ids("passed")) >= 4


def test_sidecar_gets_its_variables_and_its_output_is_shown(mountgate):
    sidecar = (
        'touch $SIDECAR_DIR/mark && ls -1 "$POD_DIR/volumes/kubernetes.io~empty-dir/sidecar"; '
        'echo "$POD_NAMESPACE/$POD_NAME $POD_UID $VOLUME_NAME ${TARGET_PATH#$POD_DIR}"; exit 7'
    )
    result = result_of(mountgate, sidecar)

    assert "the sidecar exited with status 7 instead of serving the volume" in result["message"]
    assert "--- sidecar.log\nmark\nvolume-1\n" in result["output"]
    assert (
        "default/app 00000000-0000-4000-8000-000000000001 volume-1 "
        "/volumes/kubernetes.io~csi/volume-1/mount"
    ) in result["output"]


@pytest.mark.parametrize(
    ("manner", "message"),
    [("", "did not serve the volume in 3 s"), ("mounts-late", "nothing is mounted on the target")],
)
def test_sidecar_that_never_serves_times_out(mountgate, manner, message):
    result = result_of(mountgate, "sleep 600", "--timeout", 3, plugin=f"{PLUGIN} {manner}")

    assert (result["outcome"], result["harm"]) == ("failed", [])
    assert message in result["message"]


def test_pod_reads_a_dead_mount_once_its_sidecar_has_died(mountgate, tmp_path):
    (tmp_path / "test_death.py").write_text("""
import signal
from mountgate.harness import scenario, variants
from mountgate.node.shares import daemons

@scenario(profile="csi", level="core")
@variants(lifecycle=["persistent"])
def test_sidecar(csi, lifecycle):
    "A republish does not mend the mount."
    pod = csi.run(csi.use(csi.volume()))
    pod.publication.write_data()
    csi.sandbox.call(daemons.send, csi.sandbox.call(daemons.find), signal.SIGKILL)
    assert pod.publication.publish().ok
    pod.assert_sees_volume()
""")
    result = result_of(mountgate, f"exec {SIDECAR}", "--scenarios", ".", select="death/sidecar")

    assert (result["harm"], result["unseen"]) == ([], "")
    assert result["message"].startswith("The volume's mount is dead: it answers ENOTCONN")


def test_secret_that_the_sidecar_prints_is_a_leak(mountgate):
    result = result_of(mountgate, f"VERBOSE=1 {SIDECAR}")

    assert result["harm"] == ["secret-leak"]
    assert result["message"].startswith("A secret is in the sidecar's log.")
    assert PASSWORD not in result["output"]


def test_sidecar_runs_from_the_first_look_until_before_the_unpublish(mountgate, tmp_path):
    (tmp_path / "test_life.py").write_text("""
from mountgate.harness import scenario, variants
from mountgate.node.observe import processes

@scenario(profile="csi", level="core")
@variants(lifecycle=["inline"])
def test_sidecar(csi, lifecycle):
    "It starts and ends with its pod, and so does what it has started."
    def sleepers():
        call = csi.sandbox.call
        lines = [call(processes.command_line, pid) for pid in call(processes.pids)]
        return sum("sleep 601" in line for line in lines)

    use = csi.use(csi.volume()).attempt_set_up()
    assert sleepers() == 0
    use.assert_published()
    use.republish()
    assert sleepers() == 1
    use.request_for("unpublish")
    assert sleepers() == 0 and use.is_dead()
""")
    sidecar = f"setsid sleep 601 & exec {SIDECAR}"
    result = result_of(mountgate, sidecar, "--scenarios", ".", select="life/sidecar")

    assert result["outcome"] == "passed", result


@pytest.mark.parametrize(
    "setup",
    ["true", "mkdir -p $POD/volumes/kubernetes.io~empty-dir/sidecar"],
    ids=["fails", "hangs"],
)
def test_plugin_without_its_sidecar_is_told_of_the_option(mountgate, setup):
    pod = "POD=$KUBELET_ROOT/pods/00000000-0000-4000-8000-000000000001"

    run = judged(mountgate, f"{pod}; {setup}; {PLUGIN}", "--timeout", 3)

    assert run.status != 0
    assert "Start that with --csi-sidecar-cmd." in run.stdout


def test_sidecar_is_refused_beside_the_real_kubelet(mountgate, tmp_path):
    for name in ("kubelet", "kube-apiserver", "etcd"):
        (tmp_path / name).symlink_to("/bin/false")

    run = mountgate("check", "--csi-cmd", PLUGIN, "--csi-sidecar-cmd", SIDECAR, "--kubelet", ".")

    assert run.status == 2
    assert "--csi-sidecar-cmd cannot be combined with the real kubelet." in run.stderr
