"""Scripts as people write them: the correct ones are accepted, and their near neighbours not."""

import pytest

from tests.commandline import CONTROL, TEARDOWN, TOP

ROOT = 'root=$(realpath "$KUBELET_ROOT"); [ -d "$root" ] || exit 0; '
LIST = """awk -v p="$root/" 'index($5, p) == 1 {print $5}' /proc/self/mountinfo"""
EMPTY = 'find "$root" -mindepth 1 -delete'
FEW = "not (thousand or combined)"


@pytest.mark.whole
def test_example_passes_at_strict(mountgate):
    run = mountgate.check("--teardown-cmd", TEARDOWN, "--level", "strict")

    assert run.status == 0, run.text


@pytest.mark.whole
def test_released_example_is_still_accepted_at_core(mountgate):
    released = TOP / "tests/released/277d25a/teardown.sh"

    run = mountgate.check("--teardown-cmd", released, "-k", "not thousand")

    assert run.status == 0, run.text
    assert "blocks on a hung mount" in run.stdout
    assert len(run.results) > 300


def test_lazy_unmounting_is_accepted(mountgate):
    spaces = """awk -v p="$root/" '{gsub(/\\\\040/, " ", $5)} index($5, p) == 1 {print $5}'"""
    unmount = f"{spaces} /proc/self/mountinfo | tac | xargs -rd '\\n' umount -l"
    lazy = f"{ROOT} {unmount} || exit; {EMPTY}"
    run = mountgate.check("--teardown-cmd", lazy, "-k", FEW)

    assert run.status == 0, run.text


@pytest.mark.parametrize(
    ("script", "family"),
    [
        (f"{ROOT} {LIST} | tac | xargs -r umount; {EMPTY}", "data-loss/busy"),
        (
            f'{ROOT} {LIST} | tac | xargs -r umount; rm -rf --one-file-system "$root"/*',
            "data-loss/busy",
        ),
        (f"{ROOT} {LIST} | sort -ru | xargs -r umount -l; {EMPTY}", "too-little/stacked"),
        (f"{ROOT} {LIST} | tac | xargs -r umount -l; {EMPTY}; umount $root; :", "too-much/root"),
        (
            f"{ROOT} {LIST} | tac | xargs -r umount -l; {EMPTY}; rm -rf $KUBELET_ROOT",
            "link-to-root",
        ),
        (f"find $KUBELET_ROOT/ -type l -delete; {TEARDOWN}", "idle-volume-survives"),
        (f"{TEARDOWN}; exit 0", "busy-mount-is-reported"),
        (f"{TEARDOWN}; exit 1", "success-is-reported"),
    ],
)
def test_near_neighbour_is_rejected(mountgate, script, family):
    run = mountgate.check("--teardown-cmd", script, "-k", family)

    assert run.status == 1
    assert run.results[CONTROL]["outcome"] == "passed"


@pytest.mark.parametrize("death", ["kill -SEGV $$", "sh -c 'kill -ABRT $$'; exit $?"])
def test_crash_is_no_refusal(mountgate, death):
    run = mountgate.check(
        "--teardown-cmd", f"{TEARDOWN} || {{ {death}; }}", "-k", "busy-mount-is-reported"
    )

    assert {run.results[id]["cause"] for id in run.ids("failed")} == {"crash"}


def test_no_data_safety_pass_without_the_control(mountgate):
    only_volumes = f"grep -q '~secret/' /proc/mounts && exit 1; {TEARDOWN}"
    run = mountgate.check("--teardown-cmd", only_volumes, "-k", "under-linked-root", "--keep-going")

    assert run.ids("skipped")
    assert (run.status, run.ids("failed"), run.ids("passed")) == (1, {CONTROL}, set())


def test_unmount_scope_asks_for_no_deletion(mountgate):
    killall = ["--teardown-cmd", f"{ROOT} {LIST} | tac | xargs -r umount -l", "-k", FEW]

    assert mountgate.check(*killall, "--teardown-scope", "unmount").status == 0
    assert mountgate.check(*killall[:2], "-k", CONTROL).status == 1


def test_setup_runs_before_every_invocation(mountgate):
    install = (
        f"printf '#!/bin/sh\\nrm $0; exec {TEARDOWN}' >/run/uninstall; chmod +x /run/uninstall"
    )
    run = mountgate.check(
        "--setup-cmd", install, "--teardown-cmd", "/run/uninstall", "-k", "second-run"
    )

    assert run.status == 0, run.text


def test_failed_setup_is_inconclusive(mountgate):
    run = mountgate.check("--setup-cmd", "echo no licence; exit 7", "--teardown-cmd", TEARDOWN)

    assert run.status == 3
    assert "exited with status 7" in run.stdout
    assert "no licence" in run.stdout


def test_127_after_a_change_is_judged(mountgate):
    run = mountgate.check(
        "--teardown-cmd", f"{TEARDOWN}; no-such-program", "-k", "success-is-reported"
    )

    assert run.status == 1


def test_workers_find_the_causes_that_one_process_finds(mountgate):
    options = [
        "--sut",
        "kubeadm-1.12",
        "-k",
        "combined/node/011 or node/012 or node/013 or node/014",
    ]

    alone, shared = (mountgate.check(*options, "-n", workers).results for workers in (0, 2))

    assert any(result["hazards"] for result in alone.values())
    for field in ("hazards", "harm", "outcome"):
        assert [each[field] for each in shared.values()] == [each[field] for each in alone.values()]
