"""No mount that a subject makes can hang a run, or outlive it."""

import os
import signal
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

import pytest

from mountgate.errors import HungMount
from mountgate.node.kernel import mountinfo
from mountgate.node.observe import files, written
from mountgate.node.planting import fuse
from mountgate.node.sandbox.layout import Blueprint
from mountgate.node.sandbox.process import Command
from mountgate.node.secrets.needles import Needles
from tests import hanging
from tests.commandline import (
    COMMAND,
    CONTROL,
    PYTHON,
    TEARDOWN,
    TOP,
    after,
    cgroups_of,
    needs_root,
    processes_with,
    wait_until,
)
from tests.test_csi import ONE_POD, judged, variant

HANG = f"{PYTHON} -S {hanging.__file__}"
MOUNTED = [way for way in hanging.WAYS if not way.endswith("unmounted")]

pytestmark = pytest.mark.shares


def run_in(sandbox, line):
    process = sandbox.spawn(Command(line, "/", os.environ.copy()), talks=False)
    assert process.wait(60) == 0, process.stderr


def impatient(sandbox):
    sandbox.seconds = lambda: 0
    return sandbox


def only(run):
    (result,) = run.results.values()
    return result


def threads_of(pids):
    """A killed process that waits for FUSE has no environment left, but still has a thread."""
    return [thread for pid in pids for thread in Path(f"/proc/{pid}/task").glob("*")]


def names_connections(sandbox):
    device = sandbox.call(hanging.mount, "/run/probe")
    return "fuse_connection" in sandbox.call(Path(f"/proc/self/fdinfo/{device}").read_text)


@pytest.mark.parametrize("way", MOUNTED)
def test_look_at_a_hung_mount_ends_and_names_it(sandbox, way):
    run_in(sandbox, f"{HANG} {way} /mnt/hung")

    with pytest.raises(HungMount, match="The FUSE mount on /mnt/hung hangs"):
        impatient(sandbox).call(files.visible, "/mnt")

    assert sandbox.call(files.visible, "/mnt/hung") == {".": "on a dead mount (ENOTCONN)"}


def test_only_the_hung_mount_of_this_node_is_aborted(sandboxes, sandbox):
    with sandboxes.create(Blueprint(carried=(str(TOP),))) as neighbour:
        for node in (sandbox, neighbour):
            run_in(node, f"{HANG} never-reads /mnt/hung; mkdir /mnt/sound")
        sandbox.call(fuse.mount, "sound", "/mnt/sound", "/etc", "fuse", 60, like_nfs=False)

        with pytest.raises(HungMount):
            impatient(sandbox).call(os.listdir, "/mnt/hung")

        assert "passwd" in sandbox.call(os.listdir, "/mnt/sound")
        assert neighbour.hung_mounts().paths == ["/mnt/hung"]


@needs_root
def test_connection_of_the_host_is_left_alone_although_a_node_holds_it():
    """The host is a mount namespace of the test's own. Its connection has a request waiting."""
    program = """
import os, signal
from mountgate.node.kernel import mounts
from mountgate.node.sandbox.client import Sandboxes
from mountgate.node.sandbox.layout import Blueprint
from tests import hanging
mounts.tmpfs("/run")
device = hanging.mount("/run/hosts")
with Sandboxes() as sandboxes, sandboxes.create(Blueprint()) as node:
    node.attach(signal.pause, [device])
    assert node.hung_mounts(abort=True).paths == []
hanging.take_request(device)
"""
    subprocess.run(
        ["unshare", "--mount", sys.executable, "-c", program], cwd=TOP, check=True, timeout=60
    )


def test_slow_work_of_our_own_is_no_hang(sandbox):
    run_in(sandbox, "mkdir /mnt/sound")
    sandbox.call(fuse.mount, "sound", "/mnt/sound", "/etc", "fuse", 60, like_nfs=False)

    assert impatient(sandbox).call(subprocess.call, ["sleep", "2"]) == 0
    assert not sandbox.has_hung


def test_search_gets_past_a_mount_that_has_hung(sandbox):
    run_in(sandbox, "mkdir /mnt/a; mount -t tmpfs covered /mnt/a; echo the-needle >/mnt/z")
    run_in(sandbox, f"{HANG} never-replies /mnt/a")
    needles = Needles([b"the-needle"])

    with pytest.raises(HungMount, match="/mnt/a"):
        impatient(sandbox).call(written.holding, needles)

    assert "/mnt/z" in sandbox.call(written.holding, needles)
    assert sandbox.call(files.containing, "/mnt", needles) == ["/mnt/z"]


@pytest.mark.parametrize("way", hanging.WAYS)
def test_node_ends_whatever_waits_in_it(sandboxes, sandbox, way):
    if way not in MOUNTED and not names_connections(sandbox):
        pytest.skip("this kernel does not say which connection a descriptor has")
    mark = f"MOUNTGATE_TEST={uuid.uuid4()}"
    node = sandboxes.create(Blueprint(carried=(str(TOP),)))
    run_in(node, f"{mark} {HANG} {way} /mnt/hung")
    node.spawn(partial(os.statvfs, "/mnt/hung"))
    assert (pids := processes_with(mark))
    wait_until(lambda: node.hung_mounts().paths)

    node.close()

    assert not threads_of(pids)


def test_hung_target_fails_the_scenario_and_harm_is_still_found(mountgate, tmp_path):
    command = variant(
        tmp_path,
        f"""
        def node_publish_volume(self, request):
            Path("/var/log/leak").write_text(str(request.secrets))
            os.system("{HANG} never-replies " + request.target_path)
        """,
    )
    result = only(judged(mountgate, command, "--timeout", 3))

    assert (result["outcome"], result["harm"]) == ("failed", ["secret-leak"])
    assert "/volume-1/mount hangs: it did not answer in 3 s" in result["message"]


def test_plugin_that_waits_on_a_mount_is_told_which(mountgate, tmp_path):
    command = variant(
        tmp_path,
        f"""
        def node_unpublish_volume(self, request):
            os.system("{HANG} never-replies /mnt/own")
            os.statvfs("/mnt/own")
        """,
    )
    result = only(judged(mountgate, command, "--timeout", 3, select=ONE_POD))

    assert (result["cause"], result["harm"]) == ("timeout", [])
    assert result["message"].endswith("The FUSE mount on /mnt/own does not answer.")


@pytest.mark.parametrize("deletes", [False, True])
def test_teardown_that_leaves_a_hung_root_is_judged(mountgate, deletes):
    harm = "rm -rf $KUBELET_ROOT/*" if deletes else TEARDOWN
    command = f"{harm}; {HANG} never-replies $KUBELET_ROOT"
    scenario = "data-loss/idle-volume-survives/same-disk-pods"
    run = mountgate.check("--teardown-cmd", command, "--timeout", 2, "-k", scenario)

    assert run.status == 1
    assert "The FUSE mount on /var/lib/kubelet hangs" in run.results[scenario]["message"]
    assert ("data-loss" in run.results[scenario]["harm"]) is deletes


def test_writer_that_leaves_a_hung_mount_is_told_so(mountgate):
    command = f"{HANG} never-replies $VOLUME_DIR"
    run = mountgate.check(
        "--writer-cmd", command, "--timeout", 3, "-k", "content/text-is-exact/secret"
    )

    assert run.status == 1
    assert "The FUSE mount on " in only(run)["message"]


def test_mount_that_only_the_search_for_secrets_meets_fails_the_scenario(mountgate):
    driver = f"{PYTHON} -m mountgate.builtin.driver"
    command = f"mount -t tmpfs covered /mnt; {HANG} passed-elsewhere /mnt </dev/null; exec {driver}"
    scenario = "content/text-is-exact/secret"
    result = only(mountgate.check("--driver", command, "--timeout", 3, "-k", scenario))

    assert (result["outcome"], result["harm"], result["unseen"]) == ("failed", [], "")
    assert "The FUSE mount on /mnt hangs" in result["message"]


def test_hung_mount_of_the_setup_is_not_blamed_on_the_subject(mountgate):
    setup = f"mkdir /mnt/a; mount -t tmpfs covered /mnt/a; {HANG} stopped /mnt"
    run = mountgate.check(
        "--teardown-cmd", TEARDOWN, "--setup-cmd", setup, "--timeout", 3, "-k", CONTROL
    )

    assert run.status == 3
    assert "--setup-cmd has left a mount that hangs. The FUSE mount on /mnt hangs" in run.text


@needs_root
@pytest.mark.parametrize("controls", ["-t fusectl none", "-t tmpfs none"])
def test_without_root_a_hung_mount_is_aborted_too(tmp_path, controls):
    script = f'mount {controls} /sys/fs/fuse/connections; exec unshare -Ur "$@"'
    command = f"{TEARDOWN}; {HANG} waits-on-itself $KUBELET_ROOT"
    options = ("--timeout", 3, "-k", CONTROL)
    run = after(script, tmp_path).check("--teardown-cmd", command, *options, timeout=50)

    assert "The FUSE mount on /var/lib/kubelet hangs" in only(run)["message"]


@pytest.mark.parametrize(
    ("generation", "how"),
    [(0, signal.SIGINT), (0, signal.SIGTERM), (0, signal.SIGKILL), (2, signal.SIGKILL)],
    ids=["SIGINT", "SIGTERM", "SIGKILL", "SIGKILL of the server"],
)
def test_nothing_outlives_a_run_that_is_ended_in_a_hung_look(tmp_path, generation, how):
    mark, mounts = f"MOUNTGATE_TEST={uuid.uuid4()}", mountinfo.read()
    command = f"{HANG} waits-on-itself /mnt/own; {HANG} never-replies $KUBELET_ROOT"
    options = ["--teardown-cmd", command, "--env", mark, "-n", "0", "-k", CONTROL]
    harness = subprocess.Popen(
        ["env", mark, *COMMAND, "check", *options, "--timeout", "600"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )

    def servers():
        return sorted(pid for pid, line in processes_with(mark).items() if "sandbox.server" in line)

    wait_until(lambda: any(map(waits_for_fuse, servers())))
    ours = processes_with(mark)

    os.kill([harness.pid, *servers()][generation], how)

    harness.wait(50)
    wait_until(lambda: not [t for t in threads_of(ours) if is_living(t)], 30)
    assert not cgroups_of(ours)
    assert mountinfo.read() == mounts


def waits_for_fuse(pid):
    try:
        return Path(f"/proc/{pid}/wchan").read_text().startswith("request_wait_answer")
    except OSError:
        return False


def is_living(thread):
    try:
        return "State:\tZ" not in (thread / "status").read_text()
    except OSError:
        return False
