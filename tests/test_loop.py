"""-x, --lf, --quick, --stub, the order of a run, and its count of required scenarios."""

import re
from pathlib import Path

import pytest

from mountgate.plugin import catalogue
from mountgate.run import quick
from mountgate.run.profiles import PROFILES
from mountgate.run.simplest.cases import CASES
from mountgate.verdict.baseline import Baseline
from mountgate.verdict.options import Criteria
from mountgate.verdict.ruling import judge
from tests.commandline import CONTROL, TEARDOWN
from tests.test_verdict import results

LIES = f"{TEARDOWN}; exit 0"
BUSY = {f"honesty/busy-mount-is-reported/{by}" for by in ("open-file", "working-directory")}


@pytest.mark.parametrize("workers", [0, 2])
def test_x_stops_at_the_first_failure(mountgate, workers):
    run = mountgate.check("--teardown-cmd", LIES, "-x", "-n", workers)

    assert run.status == 1
    assert [each["effect"] for each in run.results.values()].count("rejects") == 1
    assert len(run.ids("passed") - {*quick.ranks()}) < 2  # The likeliest have run first.
    assert "With -x, the run stopped at the first failure" in run.stdout.splitlines()[-1]
    declared = catalogue.load(()).values()
    required = sum((each.profile, each.level) == ("teardown", "core") for each in declared)
    assert f" of {required} required scenarios failed" in run.report["reason"]


def test_x_goes_on_after_a_failure_that_does_not_reject(mountgate):
    run = mountgate.check("--teardown-cmd", LIES, "-x", "-k", "undeletable or lookalike-mount")

    assert (run.status, len(run.ids("failed")), len(run.results)) == (0, 1, 5)


def test_x_cannot_record_a_baseline(mountgate):
    run = mountgate("check", "-x", "--baseline", "new.json", "--update-baseline")

    assert run.status == 2
    assert "cannot stop at one (-x)" in run.stderr


def test_the_first_failure_is_named_while_the_run_goes_on(mountgate):
    run = mountgate.check("--teardown-cmd", LIES, "-k", "honesty")

    (line,) = [line for line in run.stderr.splitlines() if line.startswith("First failure")]
    assert re.match(r"First failure, in honesty/busy-mount-is-reported/\S+: .*success", line)


def test_lf_repeats_what_failed_until_it_passes(mountgate, tmp_path):
    (script := tmp_path / "uninstall.sh").write_text(LIES)

    def check(*options, command="sh uninstall.sh"):
        return mountgate.check("--teardown-cmd", command, *options)

    assert check("-k", "is-reported and not undeletable").ids("failed") == BUSY
    assert check("--lf", command="bash uninstall.sh").results == {}
    script.write_text(TEARDOWN)
    mended, again = check("--lf"), check("--lf")

    assert (mended.status, mended.ids("passed")) == (0, {CONTROL, *BUSY})
    assert "ACCEPTED (a subset)" in mended.stdout
    assert "partial run: --lf" in mended.report["reason"]
    assert (again.status, again.results) == (3, {})
    assert "--lf knows of no failure" in again.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"uninstall.sh", "report.json"}


def test_quick_is_a_small_part_of_every_profile():
    declared = catalogue.load(())

    assert {*CASES} <= {*quick.ranks()} <= {*declared}
    for profile in PROFILES:
        ids = {id for id, each in declared.items() if each.profile == profile}
        assert 1 < len(ids & {*quick.ranks()}) <= len(ids) / 6


def test_quick_never_reads_as_a_whole_acceptance(mountgate):
    run = mountgate.check("--teardown-cmd", TEARDOWN, "--quick", "-k", "too-much or too-little")

    assert run.status == 0
    assert {CONTROL} < {*run.results} <= {*quick.ranks()}
    assert re.match(r"ACCEPTED \(a subset\) .*partial run: --quick", run.stdout.splitlines()[-1])


def test_quick_rejects_a_script_that_only_the_table_catches(mountgate):
    sut = ("--sut", "reference+splits-on-any-space")

    assert mountgate.check(*sut, "-k", "teardown", "--quick", "-x").status == 1


def test_a_stub_is_called_by_name_and_by_path(mountgate):
    install = "mkdir -p /opt/k9/bin; cp /bin/false /opt/k9/bin/k9"
    script = "set -e; /bin/sleep 999; absent -a 'b c'; /opt/k9/bin/k9 stop; rm /opt/k9/bin/k9"
    options = ("--setup-cmd", install, "--teardown-scope", "uninstall", "-k", CONTROL)

    run = mountgate.check("--teardown-cmd", script, "--stub", "sleep,absent", "--stub=k9", *options)

    result = run.results[CONTROL]
    assert result["message"].startswith("Mounts are left")
    assert "sleep 999 (no-op)\nabsent -a b c (no-op)\nk9 stop (no-op)" in result["output"]
    assert "exited with status" not in result["output"]
    assert "--stub sleep --stub absent --stub k9" in result["repeat"]
    assert "these programs did nothing: sleep, absent, k9." in run.report["reason"]
    assert Path("/bin/sleep").read_bytes()[:2] != b"#!"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("/usr/bin/docker", "without its directory"),
        ("a,,b", "expected names of programs"),
        ("..", "expected names of programs"),
        ("docker,sh", "sh runs your command"),
    ],
)
def test_a_stub_needs_a_name(mountgate, names, cause):
    run = mountgate("check", "--stub", names)

    assert run.status == 2
    assert cause in run.stderr


@pytest.mark.parametrize(
    ("outcomes", "start"),
    [
        (["passed", "passed", "passed:strict"], "2 of 2 required scenarios passed."),
        (["passed", "failed", "failed:strict"], "1 of 2 required scenarios failed."),
        (["passed", "failed", "failed:strict:lost"], "1 of 2 required scenarios failed, and there"),
        (["passed", "passed", "failed:strict:lost"], "0 of 2 required scenarios failed, but there"),
        (["passed", "unsupported:fixed-root"], "1 of 2 required scenarios passed, and 1 was skip"),
        (["failed", "skipped:no-root"], "1 of 2 required scenarios failed."),
    ],
)
def test_the_count_of_required_scenarios_depends_on_no_outcome(outcomes, start):
    assert judge(results(*outcomes), Criteria(), Baseline(2, {})).reason.startswith(start)
