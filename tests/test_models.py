"""The five reports, and each model rejected for its reported reason."""

import sys

import pytest

from tests.commandline import TOP, Mountgate

REASONS = {
    "kubelet-1.9": {
        "nested/inner-volume-survives-syncs/busy": "leaked entries",
        "nested/secret-in-config-map-survives/busy": "leaked entries",
        "read-only/touch-in-secret-is-refused": "accepted, and a sync then deleted",
        "subpath/file-beside-directory-mount": None,
    },
    "kubeadm-1.12": {
        "too-much/root-without-pods-stays/mount": "root itself was unmounted",
        "too-much/root-without-pods-stays/link-to-mount": "root itself was unmounted",
        "too-much/root-with-pods-stays/mount": None,
        "too-much/root-with-pods-stays/link-to-mount": None,
    },
    "oc-3.10": {"too-little/secret-mounts-are-removed": "EBUSY"},
}


def test_reproduce_shows_all_five(mountgate):
    run = mountgate.with_report("reproduce", "--cycles", 7)

    assert run.status == 0
    assert [bug["reproduced"] for bug in run.report["bugs"]] == [True] * 5
    assert "7 syncs: 7 EBUSY, 7 timestamp directories leaked" in run.stdout
    for bug in run.report["bugs"]:
        if bug["id"] != "stale-subpath":  # The reference fixes that only from Linux 6.5.
            assert {bool(case["reference"]["symptom"]) for case in bug["cases"]} == {False}


@pytest.mark.parametrize("model", REASONS)
def test_model_is_rejected_for_its_reason(mountgate, model):
    run = mountgate.check("--sut", model, "-k", " or ".join(REASONS[model]))

    assert (run.status, run.report["implementation"]) == (1, f"{model} (model)")
    for id, reason in REASONS[model].items():
        assert run.results[id]["outcome"] == ("failed" if reason else "passed")
        assert (reason or "") in run.results[id]["message"]


@pytest.mark.parametrize(
    ("options", "status", "workers"),
    [
        (["--sut", "kubeadm-1.12", "-k", "too-much"], 1, 2),
        (["--sut", "kubernetes-1.34", "-k", "honesty"], 0, 0),
        (["--sut", "kubernetes-1.34", "-k", "honesty", "--level", "strict"], 1, 0),
        (["--teardown-cmd", "no-such-program", "-k", "honesty"], 3, 2),
        (["-k", "no-such-scenario"], 3, 2),
    ],
)
def test_plain_pytest_agrees_with_check(mountgate, options, status, workers):
    plain = Mountgate(TOP, (sys.executable, "-m", "pytest", "scenarios", f"-n={workers}"))

    assert plain(*options).status == status
    assert mountgate("check", *options).status == status
