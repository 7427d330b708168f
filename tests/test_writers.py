"""What a writer is and is not blamed for, and how it is watched."""

import sys

import pytest

from tests.commandline import COMMAND, PYTHON, Mountgate
from tools.extend_table import UPDATES

ROWS = UPDATES.rows()
DRIVER = """
import base64, itertools, json
from pathlib import Path
from mountgate.builtin.driver import Builtin
from mountgate.builtin.reference.writer import Writer

class Own(Writer):
    syncs = itertools.count(1)

    def leftovers(self, volume):
        return [path for path in super().leftovers(volume) if not path.name.startswith("..own")]

    def write(self, volume, payload, mount_points):
        super().write(volume, payload, mount_points)
        sync, values = next(self.syncs), b"".join(file.data for file in payload.files.values())
        {written}

class Driver(Builtin):
    def apply(self, request):
        for each in request.objects:
            name, data = each["metadata"]["name"], each.get("data", dict())
            {applied}
        return super().apply(request)

def save(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)

Driver(outside_writer=Own())()
"""
# A process that has a listener keeps all its children from having one, as an old kernel does.
WITHOUT_STEPPING = """
import os, sys, threading
from mountgate.stepping import seccomp

listener = seccomp.install()
if not (child := os.fork()):
    os.execv(sys.argv[1], sys.argv[1:])
threading.Thread(target=lambda: os._exit(os.waitstatus_to_exitcode(os.wait()[1]))).start()
while True:
    if held := seccomp.receive(listener):
        held.answer()
"""


def row(*names, without=()):
    found = (id for id, each in ROWS.items() if each >= {*names} and each.isdisjoint(without))
    return f"payloads/update/{next(found)}"


@pytest.fixture
def check(mountgate, tmp_path):
    def run(selection, written="pass", applied="pass"):
        (tmp_path / "driver.py").write_text(DRIVER.format(written=written, applied=applied))
        driver = f"{PYTHON} driver.py"
        return mountgate.check("--driver", driver, "-k", selection, "--level", "strict")

    return run


@pytest.mark.parametrize(
    ("written", "leaked"),
    [
        ('save(volume / "..own", b"%d" % sync)', None),
        ('save(volume / f"..own-{sync % 20}", b"a ring of files")', None),
        ('save(volume / "..own", b"." * sync)', "bytes"),
        ('save(volume / f"..own-{sync // 8}", b"")', "entries"),
    ],
)
def test_only_growth_without_bound_is_a_leak(check, written, leaked):
    run = check("syncs-leave-nothing/secret or updates-leave-nothing/configmap", written)

    assert run.ids("passed" if leaked else "failed") == set()
    assert (f"has leaked {leaked}" in run.stdout) == bool(leaked)


@pytest.mark.parametrize(
    "copy",
    [
        'save("/tmp/copy", values)',
        'save("/var/log/agent/copy", base64.b64encode(b"x" + values))',
        'save("/dev/shm/copy", base64.encodebytes(values))',
        'save("/run/agent/copy", bytes(9 << 20) + values)',
        'save(volume.parents[4] / "copy", values)',
    ],
)
def test_copy_of_a_secret_is_found_after_a_scenario_about_something_else(check, copy):
    run = check("deleted-pod-leaves-nothing/plain", f'"~secret" in str(volume) and {copy}')

    (result,) = run.results.values()
    assert (run.status, result["harm"]) == (1, ["secret-leak"])
    assert result["message"].endswith("/copy.")


@pytest.mark.parametrize(
    "store",
    [
        'save(f"/tmp/{name}.json", json.dumps(each).encode())',
        '[save(f"/run/store/{name}/{key}", base64.b64decode(data[key])) for key in data]',
    ],
)
def test_store_of_objects_is_no_leak_and_hides_none(check, store):
    selection = "replaced-secret-is-gone/secret or only-in-memory/secret"

    assert check("only-in-memory/secret", applied=store).status == 0
    assert not check(selection, 'save("/run/store/cache", values)', store).ids("passed")


def test_failure_names_its_step_and_cause_and_is_reported_once(mountgate):
    rows = [row("private", without=["config-map"]), row("one-private", "nested")]
    run = mountgate.check("--sut", "reference+stages-secret-openly", "-k", " or ".join(rows))

    assert run.status == 1
    for result in run.results.values():
        assert (result["hazards"], result["harm"]) == (["mode 0400"], ["secret-leak"])
        assert result["method"] == "stepping"
    assert run.stdout.count("FAILED") == 1
    assert "/a-key` (step 5 of " in run.stdout
    assert "updates watched step by step" in run.stdout


def test_one_fault_is_reported_once_across_kinds_of_volume(mountgate):
    run = mountgate.check("--sut", "reference+keeps-previous-generation", "-k", "replaced-secret")

    assert len({result["message"] for result in run.results.values()}) == 2
    assert run.stdout.count("FAILED") == 1


def test_lost_file_mount_decides_at_core(mountgate):
    run = mountgate.check("--sut", "reference+removes-file-mount-points", "-k", row("file-apart"))

    (result,) = run.results.values()
    assert (run.status, result["level"], result["harm"]) == (1, "strict", ["bystander"])


def test_writer_without_fs_group_can_say_so(mountgate):
    plain = "read -r _; echo never"
    selection = ["--writer-cmd", plain, "-k", "fs-group-grants-access/secret"]

    assert mountgate.check(*selection).status == 1
    run = mountgate.check(*selection, "--without", "fs-group")
    assert run.ids("unsupported") == {*run.results}
    assert "Not judged, for lack of fs-group: 1 scenario." in run.report["reason"]
    assert mountgate("check", "--without", "fs-group").status == 2


def test_opting_out_of_fs_group_spares_no_other_hazard_of_a_row(mountgate):
    run = mountgate.check("--writer-cmd", "true", "--without", "fs-group", "-k", row("root-group"))

    assert run.status == 1


def test_racing_readers_stand_in_when_asked(mountgate):
    flawed = ["--sut", "reference+unlinks-before-linking", "-k", "keys-are-never-missing"]
    run = mountgate.check(*flawed, "--no-stepping")

    assert run.status == 1
    assert {result["method"] for result in run.results.values()} == {"racing"}
    assert "updates watched by racing readers" in run.stdout


def test_machine_that_cannot_step_still_accepts_the_reference(tmp_path):
    confined = Mountgate(tmp_path, (sys.executable, "-c", WITHOUT_STEPPING, *COMMAND))
    selection = f"mode-is-never-wrong or {row('added')} or {row('killed', without=['high-group'])}"

    run = confined.check("-k", selection, "--level", "strict")

    assert run.status == 0, run.text
    assert [(result["outcome"], result["method"]) for result in run.results.values()] == [
        ("passed", "racing"),
        ("passed", "before-and-after"),
        ("skipped", "before-and-after"),
    ]
    assert "Not run, as this machine lacks stepping: 1 scenario." in run.report["reason"]
