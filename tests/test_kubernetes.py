"""Real Kubernetes, from conda-forge. These need root, containerd, runc and busybox."""

import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from mountgate import programs
from mountgate.kube.kubelet import conda, releases
from mountgate.kube.kubelet.settings import SYSCTLS
from mountgate.node.kernel import mountinfo
from tests.commandline import (
    COMMAND,
    CONTROL,
    EVERY_TENTH_ROW,
    ONE_VOLUME_KIND,
    TOP,
    Mountgate,
    after,
    cgroups_of,
    processes_with,
    wait_until,
)

pytestmark = pytest.mark.kubernetes

ONE_POD = "inner-volume-survives-syncs/native"
# One volume kind, a tenth of each table, and few of those that change links or restart the kubelet.
# MOUNTGATE_EVERY_SCENARIO=1 runs all.
SPAN = (
    f"{EVERY_TENTH_ROW} and {ONE_VOLUME_KIND}"
    " and (safe/in-empty-dir or hazard/linked-root or finishes/stale-handle or volumes-return"
    " or relative-directory-update or absolute-file-sync or not (orphans/ or reboot/ or links/))"
)


def host_state():
    firewall = programs.find("iptables-save")
    return {
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in SYSCTLS},
        "cgroups outside every node": sorted(
            path
            for path, _, _ in os.walk("/sys/fs/cgroup")
            if "k8s" in path and "mountgate" not in path
        ),
        "mounts": mountinfo.read(),
        "firewall": firewall
        and [
            line
            for line in subprocess.check_output([firewall]).splitlines()
            if line.startswith(b"-")
        ],
    }


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    mountgate = Mountgate(tmp_path_factory.mktemp("newest"))
    selection = [
        "-k",
        "" if os.environ.get("MOUNTGATE_EVERY_SCENARIO") else SPAN,
        "--level",
        "strict",
    ]
    selection += ["--baseline", "kubernetes-1.34.3"]
    before = host_state()
    mark, ours, cgroups = str(uuid.uuid4()), set(), set()
    options = ["--kubernetes", "1.34.3", "--timeout", 90, *selection]
    with ThreadPoolExecutor() as pool:
        real = pool.submit(mountgate.check, *options, env=os.environ | {"MOUNTGATE_TEST": mark})
        while wait([real], timeout=1).not_done:
            ours.update(processes_with(f"MOUNTGATE_TEST={mark}"))
            cgroups.update(cgroups_of(ours))
    left = {cgroup: os.path.exists(cgroup) for cgroup in cgroups | {*cgroups_of(ours)}}
    return (
        real.result(),
        mountgate.check("--sut", "kubernetes-1.34", "-n", 2, *selection),
        before,
        host_state(),
        left,
    )


def test_newest_release_does_what_its_baseline_says(newest):
    real, *_ = newest
    listed = Mountgate(TOP)("list", "-k", "not csi").stdout
    families = {line.split("/")[0] for line in listed.splitlines()}

    assert real.status == 0, real.text
    assert not real.ids("expected-failure", level="core")
    assert "The baseline excuses lost data" in real.report["reason"]
    assert {id.split("/")[0] for id in real.results} == families


def test_newest_release_is_rejected_without_its_baseline(mountgate):
    run = mountgate.check("--kubernetes", "1.34.3", "-k", "root-with-space")

    assert run.status == 1
    assert "DATA WAS LOST" in run.report["reason"]


def test_model_equals_the_release_outcome_for_outcome(newest):
    real, model = (
        {id: (r["outcome"], r["harm"]) for id, r in run.results.items()} for run in newest[:2]
    )

    # Only a built-in can be sent a change of mode, and recursiveReadOnly needs containerd 2.
    for id in [id for id in real if id.startswith(("payloads", "host-path/recursive"))]:
        if real[id][0] == "unsupported":
            del model[id], real[id]

    assert real
    assert model == real


def test_host_is_unchanged(newest):
    real, _, before, after, is_cgroup_left = newest

    assert real.results
    assert after == before
    assert {*is_cgroup_left.values()} == {False}


def test_old_kubeadm_does_what_its_baseline_says(mountgate):
    options = [
        "--kubernetes",
        "1.17.5",
        "-k",
        "teardown and not combined",
        "--level",
        "strict",
        "-n",
        2,
    ]
    run = mountgate.check(*options, "--baseline", "kubernetes-1.17.5")

    assert run.status == 0, run.text
    assert run.ids("passed")
    assert (
        "root itself was unmounted"
        in run.results["too-much/root-without-pods-stays/mount"]["message"]
    )


@pytest.mark.parametrize("version", ["1.15.4", "1.20.3", "1.21.0"])
def test_old_kubelet_runs_a_pod(mountgate, version):
    """Their API servers each take other flags."""
    run = mountgate.check("--kubernetes", version, "-k", ONE_POD, "--timeout", 90)

    assert (run.status, len(run.ids("passed"))) == (0, 1), run.text


@pytest.mark.parametrize(("version", "status"), [("1.17.5", 1), ("1.34.3", 0)])
def test_kubeadm_as_a_teardown_command(mountgate, version, status):
    path = f"{releases.install(version)}:{os.environ['PATH']}"
    run = mountgate.check(
        "--teardown-cmd", "kubeadm reset -f", "-k", "too-much", env=os.environ | {"PATH": path}
    )

    assert run.status == status


def own_build(directory, kubelet):
    real = releases.install("1.34.3")
    for name in ("kube-apiserver", "etcd"):
        (directory / name).symlink_to(real / name)
    (directory / "kubelet").write_text(f"#!/bin/sh\n{kubelet.format(real=real / 'kubelet')}\n")
    (directory / "kubelet").chmod(0o755)
    return directory


def test_barrier_that_cannot_be_established_is_an_error(mountgate, tmp_path):
    quiet = own_build(tmp_path, 'exec {real} "$@" --v=2')
    run = mountgate.check("--kubelet", quiet, "-k", ONE_POD, "--timeout", 25)

    (result,) = run.results.values()
    assert (run.status, result["outcome"]) == (3, "error")
    assert "Timed out waiting for the kubelet to begin a sync" in result["message"]
    assert "--- kubelet.log" in result["output"]


def test_own_build_runs_where_resolv_conf_dangles(mountgate, tmp_path):
    """As it does in the node of every host with systemd-resolved."""
    build = own_build(tmp_path, 'exec {real} "$@"')
    dangle = "ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf"

    run = mountgate.check("--kubelet", build, "--setup-cmd", dangle, "-k", ONE_POD, "--timeout", 90)

    assert (run.status, len(run.ids("passed"))) == (0, 1), run.text


ABORT = "echo 'fatal error: concurrent map writes' >&2; seq 1000 >&2; exit 2"


def test_kubelet_that_dies_once_as_it_starts_is_started_again(mountgate, tmp_path):
    once = f'[ "$1" = --version ] || ! mkdir /run/died || {{{{ {ABORT}; }}}}'
    build = own_build(tmp_path, f'{once}\nexec {{real}} "$@"')

    run = mountgate.check("--kubelet", build, "-k", ONE_POD, "--timeout", 90)

    assert (run.status, len(run.ids("passed"))) == (0, 1), run.text


def test_kubelet_that_always_dies_is_an_error_with_its_cause(mountgate, tmp_path):
    build = own_build(tmp_path, f'[ "$1" != --version ] || exec {{real}} "$@"\n{ABORT}')

    run = mountgate.check("--kubelet", build, "-k", ONE_POD, "--timeout", 90)

    assert run.status == 3
    assert "status 2 (fatal error: concurrent map writes)" in run.report["reason"]


def test_killed_harness_leaves_no_daemon_or_cgroup(tmp_path):
    mark, before = f"MOUNTGATE_TEST={uuid.uuid4()}", host_state()
    build = own_build(tmp_path, f'export {mark}; exec {{real}} "$@"')
    harness = subprocess.Popen(["env", mark, *COMMAND, "check", "--kubelet", build, "-k", ONE_POD])
    wait_until(lambda: any("--root-dir" in line for line in processes_with(mark).values()))
    ours = processes_with(mark)
    assert cgroups_of(ours)

    harness.kill()
    harness.wait()
    wait_until(lambda: not processes_with(mark) and host_state() == before)
    assert not cgroups_of(ours)


def test_reproduce_uses_what_is_real_and_names_what_is_not(mountgate, tmp_path):
    absent = f"{(tmp_path / 'absent.rpm').as_uri()}#sha256={'0' * 64}"

    run = mountgate.with_report("reproduce", "--real", "--kernel", absent, "--cycles", 1)

    cases = {bug["id"]: bug["cases"] for bug in run.report["bugs"]}
    assert run.status == 0, run.text
    assert {id: (each[0]["subject"], each[0]["parts"]["model"]) for id, each in cases.items()} == {
        "nested-volumes": ("kubelet-1.9 model", ["kubelet-1.9"]),
        "secret-writes": ("kubelet-1.9 model", ["kubelet-1.9"]),
        "stale-subpath": ("kubelet 1.34.3", []),
        "kubeadm-reset": ("kubeadm 1.17.5", []),
        "oc-cluster-down": ("kubelet 1.34.3", ["`oc cluster down`"]),
    }
    assert "Emulated: the EBUSY of a kernel before 3.18." in run.stdout
    assert "No real old kernel could be run" in run.stdout


def test_unknown_version_lists_those_on_offer(mountgate):
    run = mountgate("check", "--kubernetes", "1.3")

    assert run.status == 2
    assert "1.17.5" in run.stderr
    assert "1.34.3" in run.stderr


def test_minor_version_is_the_newest_patch():
    assert releases.resolve("v1.17") == "1.17.5"


@pytest.mark.parametrize("version", ["1.17.5", "1.17"])
def test_cached_version_works_offline(tmp_path, version):
    releases.install("1.17.5")
    offline = Mountgate(tmp_path, ("unshare", "--net", *COMMAND))

    assert offline.check("--kubernetes", version, "-k", CONTROL).status == 0


def test_interrupted_and_concurrent_installs_leave_a_sound_cache(tmp_path):
    environment = os.environ | {"MOUNTGATE_CACHE": str(tmp_path / "cache")}
    command = [*COMMAND, "check", "--kubernetes", "1.17.5", "-k", CONTROL]
    first = subprocess.Popen(command, env=environment)
    wait_until(lambda: any(tmp_path.glob("cache/conda/.*.draft/scratch/*")))
    first.kill()
    first.wait()
    assert not (tmp_path / "cache/conda/kubernetes-1.17.5").exists()

    both = [subprocess.Popen(command, env=environment) for _ in range(2)]

    assert [process.wait() for process in both] == [0, 0]
    assert not list(tmp_path.glob("cache/conda/.*.draft"))


def test_missing_runtime_is_named(tmp_path):
    (tmp_path / "inert").touch()
    hide = f'mount --bind inert {programs.find("containerd")} && exec "$@"'
    without = after(hide, tmp_path)

    run = without.check("--kubernetes", "1.34.3", "-k", ONE_POD)

    assert run.status == 3
    assert "containerd not found. Run: sudo apt-get install --no-remove containerd" in run.stdout


def test_kubelet_too_old_for_containerd_is_told_before_anything_starts(mountgate, tmp_path):
    (tmp_path / "containerd").write_text("#!/bin/sh\necho containerd github.com/containerd v2.1.9")
    (tmp_path / "containerd").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    run = mountgate.check("--kubernetes", "1.17.5", env=environment)

    assert (run.status, run.results) == (3, {})
    assert "1.17.5 cannot work with this host's containerd 2.1" in run.stdout.splitlines()[-1]
    assert "Kubernetes 1.23 and later" in mountgate("doctor", env=environment).stdout
    assert mountgate.check("--kubernetes", "1.17.5", "-k", CONTROL, env=environment).status == 0


def test_oci_runtime_is_what_runs_the_containers(mountgate, tmp_path):
    crun = conda.environment("crun", ["crun"]) / "bin/crun"
    # It spoils the one mount that only the scenario's container has, and not the pod's sandbox.
    (tmp_path / "faulty").write_text(
        f"""#!/bin/sh
        for word; do
            [ ! -f "$word/config.json" ] || sed -i 's|/secrets/more|/other|' "$word/config.json"
        done
        exec {crun} "$@"
        """
    )
    (tmp_path / "faulty").chmod(0o755)
    options = ["-k", ONE_POD, "--timeout", 90]

    sound = mountgate.check("--oci-runtime", crun, *options)
    faulty = mountgate.check("--kubernetes", "1.34.3", "--oci-runtime", "./faulty", *options)

    assert (sound.status, faulty.status) == (0, 1), sound.text + faulty.text
    assert sound.report["implementation"].endswith(" with crun")
    assert f"--oci-runtime {tmp_path}/faulty" in faulty.stdout


def test_replay_finds_the_same_on_the_model_and_the_release(mountgate):
    def findings(*who):
        broken = sorted(
            set(TOP.glob("examples/manifests/*")) - set(TOP.glob("examples/manifests/*.fixed.*"))
        )
        is_whole = os.environ.get("MOUNTGATE_EVERY_SCENARIO")
        chosen = [TOP / "examples/manifests"] if is_whole else broken[::2]
        run = mountgate.with_report("replay", *chosen, "--cycles", 1, "--timeout", 90, *who)
        # Each runtime has its own words for why a container cannot start.
        return [
            each | {"message": each["message"].partition("start: ")[0]}
            for each in run.report["findings"]
        ]

    assert findings("--kubernetes", "1.34.3") == findings() != []
