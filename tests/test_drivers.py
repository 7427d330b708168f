"""The protocol, from the side of an outside driver."""

import json
import shlex

import jsonschema
import pytest

from tests.commandline import EVERY_TENTH_ROW, PYTHON, schema

REFERENCE = f"{PYTHON} -m mountgate.builtin.driver"
GREETING = {"protocol": 1, "name": "fake", "profiles": ["writer", "gpu"], "features": ["magic"]}
ONE = "inner-volume-survives-syncs/native"


def fake(greeting=GREETING, **actions):
    """A driver in shell that says ok to all but the verbs that are given."""
    cases = "".join(f'*\'"verb":"{verb}"\'*) {action};; ' for verb, action in actions.items())
    default = """*) echo '{"ok": true}';;"""
    hello = f"read l; echo '{json.dumps(greeting)}'"
    return f"{hello}; while read l; do case $l in {cases}{default} esac; done"


def test_reference_passes_through_driver_option(mountgate):
    selection = "native or lifecycle or killed-writer or too-much or live-file"
    run = mountgate.check(
        "--driver", REFERENCE, "--level", "strict", "-k", selection, "--cycles", 2
    )

    assert (run.status, run.report["implementation"]) == (0, "reference"), run.text


def test_real_traffic_fits_the_schema(mountgate):
    copy = 'while IFS= read -r l; do printf "%s\\n" "$l" >&2; printf "%s\\n" "$l"; done'
    code = "from mountgate.builtin.driver import *; Builtin(flaws=['stacks-subpath-binds'])()"
    flawed = f"{PYTHON} -c {shlex.quote(code)}"
    run = mountgate.check("--driver", f"{copy} | {flawed} | {copy}", "-k", "container-restarts-add")

    (result,) = run.results.values()
    messages = [json.loads(line) for line in result["output"].splitlines()]
    assert {"hello", "apply", "sync", "restart-container"} <= {m.get("verb") for m in messages}
    for message in messages:
        jsonschema.validate(message, schema("driver"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"verb": "container"}, schema("driver"))


@pytest.mark.parametrize(
    ("driver", "outcome", "words"),
    [
        (fake(sync="echo syncing..."), "error", ["'syncing...'", "Expected one line"]),
        (fake(sync="""echo '{"ok": "yes"}'"""), "error", ["yes", "Expected `bool`"]),
        (fake(sync="yes | tr -d '\\n'"), "error", ["over 1 MiB", "'yyyy"]),
        (fake(sync="""yes '{"ok": true}'"""), "error", ["without being asked"]),
        (
            fake(container="""echo '{"ok": true, "pid": 99999}'"""),
            "error",
            ["99999", "does not exist"],
        ),
        (fake(sync="exit 9"), "failed", ["exited with status 9", "`sync`"]),
        (fake(sync="yes >&2"), "failed", ["did not finish in 2 s"]),
        (fake(), "failed", ["is not running"]),
        (fake(container='echo "{\\"ok\\": true, \\"pid\\": $$}"'), "failed", ["/secrets"]),
        (
            fake(sync="""echo '{"ok": false, "problem": "unsupported"}'"""),
            "unsupported",
            ["`sync`"],
        ),
    ],
)
def test_misbehaviour_is_named(mountgate, driver, outcome, words):
    run = mountgate.check("--driver", driver, "-k", ONE, "--timeout", 2)

    (result,) = run.results.values()
    assert (result["outcome"], run.status) == (outcome, 3 if outcome == "error" else 1)
    assert all(word in result["message"] for word in words), result["message"]


def test_claims_alone_pass_no_scenario(mountgate):
    everything = GREETING | {
        "profiles": ["writer", "mounts", "teardown"],
        "features": ["live-subpath"],
    }
    selection = ["-k", EVERY_TENTH_ROW]
    run = mountgate.check("--driver", fake(everything), *selection, "-n", 0, "--cycles", 1)

    # With no kubelet root, doing nothing is the right thing to do.
    assert run.ids("passed") == {"too-little/nothing-to-do-succeeds/missing"}
    assert run.status == 1


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        ("echo Starting up; " + fake(), "'Starting up'"),
        (fake(GREETING | {"protocol": 2}), "speaks protocol 2; expected 1"),
        (fake(GREETING | {"profiles": ["gpu"]}), "expected at least one of"),
    ],
)
def test_bad_handshake_is_inconclusive(mountgate, driver, cause):
    run = mountgate.check("--driver", driver)

    assert run.status == 3
    assert cause in run.report["reason"]


def test_volume_path_is_checked_against_the_kernel(mountgate):
    lie = """sed -u 's|"path":"[^"]*"|"path":"/etc"|'"""
    run = mountgate.check(
        "--driver", f"{REFERENCE} | {lie}", "-k", "altered-bytes-are-restored/secret"
    )

    assert run.status == 3
    assert "'/etc', which the container does not mount" in run.stdout


def test_writer_command_gets_the_documented_request(mountgate):
    run = mountgate.check("--writer-cmd", 'cat; ls "$VOLUME_DIR"', "-k", ONE)

    (result,) = run.results.values()
    request, listing = result["output"].splitlines()[:2]
    files = {"secret": {"data": "b3V0ZXI=", "mode": 420}}
    assert json.loads(request) == {"files": files, "fsGroup": None, "mountPoints": ["more"]}
    assert listing == "more"
