"""--teardown-scope uninstall, --teardown-dir, --keep, and a root that is elsewhere."""

import pytest

from tests.commandline import CONTROL, TEARDOWN

IDLE = "idle-volume-survives/same-disk-pods"
LINKED = "link-to-root-stays"


@pytest.fixture
def judge(mountgate):
    return lambda command, selection, *more: mountgate.check(
        "--teardown-cmd", command, "-k", selection, *more
    )


def test_uninstaller_may_remove_the_link_but_must_clean_what_it_led_to(judge):
    uninstall = ["--teardown-scope", "uninstall"]
    thorough = f"{TEARDOWN} && rm -rf $KUBELET_ROOT"
    only_the_link = f"[ -L $KUBELET_ROOT ] || {TEARDOWN}; rm -rf $KUBELET_ROOT"

    assert judge(thorough, LINKED).status == 1
    assert judge(thorough, LINKED, *uninstall).status == 0
    assert "Mounts are left" in judge(only_the_link, LINKED, *uninstall).stdout


def test_volumes_are_planted_in_each_teardown_directory(judge):
    directories = ["--teardown-dir", "/run/k3s", "--teardown-dir", "/var/lib/rancher"]
    sound = f"for d in $KUBELET_ROOT /run/k3s /var/lib/rancher; do KUBELET_ROOT=$d {TEARDOWN}; done"

    assert judge(sound, IDLE, *directories).status == 0
    assert "Mounts are left on /run/k3s/" in judge(TEARDOWN, IDLE, *directories).stdout
    assert "DATA WAS LOST" in judge(f"{TEARDOWN}; rm -rf /run/k3s", IDLE, *directories).stdout


def test_teardown_directory_may_hold_the_root(judge):
    options = ["--kubelet-root", "/var/lib/k0s/kubelet"]
    whole = f"{TEARDOWN} && KUBELET_ROOT=/var/lib/k0s {TEARDOWN}"
    selection = f"{IDLE} or root-with-pods or link-to-root"

    assert judge(whole, CONTROL, *options).status == 1
    run = judge(whole, selection, *options, "--teardown-dir", "/var/lib/k0s")
    assert run.status == 0, run.text


@pytest.mark.parametrize(
    ("afterwards", "harm"),
    [
        (":", []),
        ("echo more >>/var/lib/state/own.log", []),
        ("rm -rf --one-file-system /var/lib/state", ["data-loss"]),
        ("rm /var/lib/state/own.log", ["data-loss"]),
        ("find /var/lib/state -path '*disk/*' -delete", ["data-loss"]),
        ("umount /var/lib/state/mountgate-disk", ["bystander"]),
        ("umount /var/lib/state/own", ["bystander"]),
        ("umount /run/own", []),
    ],
)
def test_kept_state_must_stay(judge, afterwards, harm):
    setup = "for d in /run/own /var/lib/state/own; do mkdir -p $d; mount -t tmpfs none $d; done"
    setup += "; touch /var/lib/state/own.log"

    run = judge(
        f"{TEARDOWN}; {afterwards}", CONTROL, "--keep", "/var/lib/state", "--setup-cmd", setup
    )

    assert (run.status, run.results[CONTROL]["harm"]) == (len(harm), harm)


def test_kept_path_may_lie_in_the_root(judge):
    keep = ["--keep", "/var/lib/kubelet/plugins/mine"]
    pods_only = f"KUBELET_ROOT=$KUBELET_ROOT/pods {TEARDOWN} && rmdir $KUBELET_ROOT/pods"

    assert judge(pods_only, CONTROL, *keep).status == 0
    assert "DATA WAS LOST" in judge(TEARDOWN, CONTROL, *keep).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--keep", "relative"], "absolute path"),
        (["--keep", "/proc/sys"], "not a disk"),
        (["--keep", "/var/lib/kubelet"], "is to be cleaned"),
        (["--teardown-dir", "/run"], "which a node needs"),
        (["--teardown-dir", "/var/lib/kubelet/pods"], "outside the kubelet root"),
    ],
)
def test_wrong_paths(mountgate, options, cause):
    run = mountgate("check", *options)

    assert run.status == 2
    assert cause in run.stderr


ELSEWHERE = "mounted-root-elsewhere"


def test_command_that_ignores_the_variable_is_not_blamed(judge):
    run = judge(f"KUBELET_ROOT=/var/lib/kubelet {TEARDOWN}", ELSEWHERE, "--level", "strict")

    assert (run.status, run.ids("passed")) == (0, {CONTROL})
    assert "your command does not read $KUBELET_ROOT" in run.report["reason"]


def test_command_that_follows_it_in_part_is_judged_in_full(judge):
    partly = f"KUBELET_ROOT=/var/lib/kubelet {TEARDOWN}; rm -rf $KUBELET_ROOT/pods"

    assert judge(partly, ELSEWHERE, "--level", "strict").status == 1


def test_sysctl_writes_nothing_and_still_reads(judge):
    script = "sysctl -w net.ipv4.ip_forward=1 && sysctl net.ipv4.ip_default_ttl && exit 9"

    output = judge(script, CONTROL).results[CONTROL]["output"]

    assert "sysctl -w net.ipv4.ip_forward=1 (no-op)" in output
    assert "net.ipv4.ip_default_ttl = 64" in output
    assert "status 9" in output
