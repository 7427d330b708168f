import pytest

from mountgate.verdict.baseline import Baseline
from mountgate.verdict.options import Criteria
from mountgate.verdict.results import Result
from mountgate.verdict.ruling import judge
from tests.commandline import CONTROL, TEARDOWN

REMARKS = {
    "strict": {"level": "strict"},
    "optional": {"missing_feature": "live-subpath"},
    "fixed-root": {"missing_feature": "$KUBELET_ROOT"},
    "no-root": {"missing_facility": "a loop device", "remedy": "Run it with sudo."},
    "old-kernel": {"missing_facility": "stepping"},
    "lost": {"harm": ["data-loss"], "harm_decides": True},
    "shared-bind": {"harm": ["bystander"]},
    "unseen": {"unseen": "The node went down."},
}


def results(*outcomes):
    made = []
    for text in outcomes:
        outcome, *remarks = text.split(":")
        fields = {"level": "core"} | {k: v for each in remarks for k, v in REMARKS[each].items()}
        made.append(Result(id=text, profile="writer", outcome=outcome, **fields))
    return made


@pytest.mark.parametrize(
    ("outcomes", "options", "verdict"),
    [
        (["passed", "failed", "error"], {}, "rejected"),
        (["passed", "unsupported"], {}, "rejected"),
        (["passed", "unsupported:optional"], {}, "accepted"),
        (["passed", "unexpected-pass:strict"], {}, "rejected"),
        (["passed", "expected-failure"], {}, "accepted"),
        (["passed", "failed:strict"], {}, "accepted"),
        (["passed", "failed:strict:lost"], {}, "rejected"),
        (["passed", "failed:strict:shared-bind"], {}, "accepted"),
        (["passed", "failed:strict:unseen"], {}, "inconclusive"),
        (["passed", "expected-failure:unseen"], {}, "inconclusive"),
        (["passed", "error:strict"], {}, "inconclusive"),
        (["passed", "skipped:strict:no-root"], {}, "inconclusive"),
        (["passed", "skipped:no-root"], {"allow_skips": True}, "accepted"),
        (["passed", "skipped:old-kernel"], {}, "accepted"),
        (["passed", "failed:strict"], {"level": "strict"}, "rejected"),
        (["passed", "skipped"], {}, "inconclusive"),
        (["passed", "skipped"], {"allow_skips": True}, "accepted"),
        (["passed", "error"], {"allow_skips": True}, "inconclusive"),
        (["skipped"], {"allow_skips": True}, "inconclusive"),
        (["passed:strict"], {}, "inconclusive"),
        (["unsupported:optional"], {}, "inconclusive"),
        ([], {}, "inconclusive"),
    ],
)
def test_verdict_table(outcomes, options, verdict):
    assert judge(results(*outcomes), Criteria(**options), Baseline(2, {})).verdict == verdict


@pytest.mark.parametrize(
    ("option", "command", "status", "cause"),
    [
        ("--teardown-cmd", "true", 1, "Mounts are left"),
        ("--teardown-cmd", "false", 1, "exited with status 1"),
        ("--teardown-cmd", "no-such-program", 3, "no-such-program: not found"),
        ("--teardown-cmd", "/etc/passwd", 3, "not executable"),
        ("--teardown-cmd", "sleep 600", 1, "Three time-outs in a row"),
        ("--writer-cmd", "true", 1, "is missing from the container"),
        ("--writer-cmd", "false", 1, "exited with status 1"),
        ("--writer-cmd", "no-such-program", 3, "a program was not found"),
        ("--writer-cmd", "sleep 600", 1, "Three time-outs in a row"),
        ("--driver", "true", 3, "exited with status 0 instead of answering `hello`"),
        ("--driver", "false", 3, "exited with status 1"),
        ("--driver", "no-such-program", 3, "a program was not found"),
        ("--driver", "sleep 600", 3, "did not finish in 0.5 s"),
    ],
)
def test_trivial_commands(mountgate, option, command, status, cause):
    timeout = 0.5 if "sleep" in command else 30
    selection = ("--keep-going", "-k", "text-is-exact or honesty")
    run = mountgate.check(option, command, "--timeout", timeout, *selection)

    assert run.status == status
    assert cause in run.stdout


def test_empty_selection_is_inconclusive(mountgate):
    run = mountgate.check("-k", "no-such-scenario")

    assert (run.status, run.report["results"]) == (3, [])
    assert "no scenario was selected" in run.stdout


def test_subset_is_marked_and_k_matches_profiles(mountgate):
    run = mountgate.check("-k", "teardown and retry")

    assert list(run.results) == ["honesty/retry-finishes"]
    assert "ACCEPTED (a subset)" in run.stdout


SPACED = ("--sut", "kubernetes-1.34", "-k", "with-space or control or mount-inside-mount")


def test_lost_data_rejects_whatever_a_real_release_does(mountgate):
    run = mountgate.check(*SPACED)

    assert run.status == 1
    assert run.stdout.startswith("DATA LOST with a kubelet root that is a symlink, and a space")
    assert "(strict, but rejected because data was lost)" in run.stdout
    assert "DATA WAS LOST" in run.stdout.splitlines()[-1]


def test_shipped_baseline_excuses_it_and_says_so(mountgate):
    run = mountgate.check(*SPACED, "--baseline", "kubernetes-1.34.3")

    assert run.status == 0
    assert "The baseline excuses lost data in data-loss/" in run.stdout.splitlines()[-1]
    assert "DATA WAS LOST" not in run.stdout


def test_what_narrows_a_run_is_in_every_form_of_report(mountgate, tmp_path):
    options = ("--no-stepping", "--teardown-scope", "uninstall", "--teardown-dir", "/run/k3s")
    run = mountgate.check(
        *(*SPACED[:3], f"{SPACED[3]} or payloads/update/001", *options, "--allow-skips"),
        *("--baseline", "kubernetes-1.34.3", "--junit", "report.xml", "--html", "report.html"),
    )
    compared = mountgate(
        "compare", "report.json", "--markdown", "report.md", "--html", "report.htm"
    )

    files = [path.read_text() for path in tmp_path.glob("report.*")]
    assert (run.status, len(files)) == (0, 5)
    for text in (run.stdout.splitlines()[-1], compared.stdout, *files):
        for words in (
            "Only scenarios that match -k",
            "With --no-stepping",
            "With --teardown-scope uninstall",
            "also allowed to empty /run/k3s",
            "Skipped 1 scenario: this run did not have a way to pause a program",
            "The baseline excuses lost data",
        ):
            assert words in text


def test_options_for_different_profiles_combine(mountgate):
    selection = "touch-in-secret or retry"
    run = mountgate.check("--sut", "kubelet-1.9", "--teardown-cmd", TEARDOWN, "-k", selection)

    assert run.ids("passed") == {CONTROL, "honesty/retry-finishes"}
    assert run.ids("failed") == {"read-only/touch-in-secret-is-refused"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--sut", "kubelet-2"], "no built-in is named 'kubelet-2'"),
        (["--sut", "reference+typo"], "no flaw is named"),
        (["--sut", "oc-3.10", "--teardown-cmd", "true"], "both cover the teardown profile"),
        (["--teardown-cmd", " "], "it is empty"),
        (["--cycles", "0"], "a whole number from 1"),
        (["--timeout", "nan"], "seconds above 0"),
        (["-k", "a and"], "-k"),
        (["--update-baseline"], "needs --baseline"),
        (["--baseline", "absent.json"], "No such file"),
        (["--baseline", "kubernetes-1.34"], "come with mountgate: kubernetes-1.17.5, "),
        (["--baseline", "kubernetes-1.34.3", "--update-baseline"], "name the copy"),
        (["--writer-cmd", "true", "--features", "live-subpath"], "not 'live-subpath'"),
        (["--env", "MOUNTGATE_UNSET"], "not set"),
        (["--kubelet-root", "/"], "would hide"),
        (["--kubelet-root", "relative"], "absolute path"),
        (["--json", "/proc/report.json"], "Cannot write /proc/report.json"),
        (["--json", "same", "--html", "./same"], "named twice"),
    ],
)
def test_wrong_usage(mountgate, arguments, cause):
    run = mountgate("check", *arguments)

    assert run.status == 2
    assert cause in run.stderr


@pytest.mark.parametrize(
    ("outcome", "said"),
    [
        ("unsupported:optional", ": the implementation does not offer live-subpath."),
        ("unsupported:fixed-root", ": your command does not read $KUBELET_ROOT, and need not."),
        ("skipped:no-root", ": this run did not have a loop device. Run it with sudo."),
        (
            "skipped:old-kernel",
            ": this machine lacks a way to pause a program at each system call.",
        ),
    ],
)
def test_skip_is_explained_beside_the_verdict(outcome, said):
    judgement = judge(results("passed", outcome, outcome), Criteria(), Baseline(2, {}))

    assert judgement.reason.endswith(f" Skipped 2 scenarios{said}")
