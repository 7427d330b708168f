"""What a writer is and is not blamed for, and how it is watched."""

import sys

import pytest

from tests.commandline import COMMAND, PYTHON, Mountgate
from tools.extend_table import UPDATES

ROWS = UPDATES.rows()
DRIVER = """
import base64, itertools, json, os
from pathlib import Path
from mountgate.builtin import driver
from mountgate.builtin.writer.reference import Writer

class Own(Writer):
    syncs = itertools.count(1)

    def leftovers(self, volume):
        return [path for path in super().leftovers(volume) if not path.name.startswith("..own")]

    def write(self, volume, payload, mount_points):
        super().write(volume, payload, mount_points)
        sync, values = next(self.syncs), b"".join(file.data for file in payload.files.values())
        {written}

class Driver(driver.Builtin):
    def apply(self, request):
        for each in request.objects:
            name, data = each["metadata"]["name"], each.get("data", dict())
            {applied}
        return super().apply(request)

def save(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)

driver.Writer = Own
Driver()()
"""
# A process that has a listener keeps all its children from having one, as an old kernel does.
WITHOUT_STEPPING = """
import ctypes, os, sys, threading
from mountgate.node.stepping import seccomp

listener = seccomp.install()
if not (child := os.fork()):
    os.execv(sys.argv[1], sys.argv[1:])
end = ctypes.CDLL(None)._exit  # Its call is held too, and os._exit would keep the GIL meanwhile.
threading.Thread(target=lambda: end(os.waitstatus_to_exitcode(os.wait()[1]))).start()
while True:
    if held := seccomp.receive(listener):
        held.answer()
"""
DAEMON = """
import base64, json
from pathlib import Path
from mountgate.builtin.payload import FileSet, PayloadFile
from mountgate.builtin.writer.reference import Writer

while True:
    volume, request = Path("/run/requests").read_text().splitlines()
    asked = json.loads(request)["files"]
    files = {p: PayloadFile(base64.b64decode(f["data"]), f["mode"]) for p, f in asked.items()}
    Writer().write(Path(volume), FileSet(files), [])
    Path("/run/replies").write_text("")
"""
FORGETFUL = """
from mountgate.harness import scenario
from mountgate.writer.hazards import Update

@scenario(profile="writer", level="core", needs=["stepping", "second-id"])
def test_mount_is_forgotten(updates, monkeypatch):
    "An update that mounts nothing."
    monkeypatch.setattr(Update, "mount_point", None)
    updates.judge("directory-beside")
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

    assert len(run.results) == 2
    assert run.ids("failed" if leaked else "passed") == {*run.results}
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
    run = check(selection, 'save("/run/store/cache", values)', store)
    assert [result["harm"] for result in run.results.values()] == [["secret-leak"]] * 2


def test_failure_names_its_step_and_cause_and_is_reported_once(mountgate):
    rows = [row("private", without=["config-map"]), row("one-private", "nested")]
    run = mountgate.check("--sut", "reference+stages-secret-openly", "-k", " or ".join(rows))

    assert (run.status, len(run.results)) == (1, len(rows))
    for result in run.results.values():
        assert (result["hazards"], result["harm"]) == (
            ["files that are to have mode 0400"],
            ["secret-leak"],
        )
        assert result["method"] == "stepping"
    assert run.stdout.count("  repeat ") == 1
    assert "/a-key` (step 4 of " in run.stdout
    assert "Updates were watched at each system call" in run.stdout


def test_one_fault_is_reported_once_across_kinds_of_volume(mountgate):
    run = mountgate.check("--sut", "reference+keeps-previous-generation", "-k", "replaced-secret")

    assert len({result["message"] for result in run.results.values()}) == 2
    assert run.stdout.count("  repeat ") == 1
    assert run.stdout.startswith("SECRET LEAKED leaks/")


def test_lost_file_mount_decides_at_core(mountgate):
    run = mountgate.check("--sut", "reference+removes-file-mount-points", "-k", row("file-apart"))

    (result,) = run.results.values()
    assert (run.status, result["level"], result["harm"]) == (1, "strict", ["bystander"])


def test_writer_without_fs_group_can_say_so(mountgate):
    plain = "read -r _; echo never"
    selection = ["--writer-cmd", plain, "-k", "fs-group-grants-access/secret"]

    assert mountgate.check(*selection).status == 1
    run = mountgate.check(*selection, "--without", "fs-group")
    assert [result["outcome"] for result in run.results.values()] == ["unsupported"]
    assert "1 scenario: the implementation does not offer fs-group." in run.report["reason"]
    assert mountgate("check", "--without", "fs-group").status == 2


def test_opting_out_of_fs_group_spares_no_other_hazard_of_a_row(mountgate):
    run = mountgate.check("--writer-cmd", "true", "--without", "fs-group", "-k", row("root-group"))

    assert run.status == 1


def test_racing_readers_stand_in_when_asked(mountgate):
    flawed = ["--sut", "reference+unlinks-before-linking", "-k", "keys-are-never-missing"]
    run = mountgate.check(*flawed, "--no-stepping")

    assert run.status == 1
    assert {result["method"] for result in run.results.values()} == {"racing"}
    assert "Updates were watched by readers that ran at the same time" in run.stdout


@pytest.mark.parametrize("selection", [row("private"), "mode-is-never-wrong"])
def test_what_was_not_watched_does_not_pass(mountgate, selection):
    """The flaw shows only between two steps, and only to an unrelated user."""
    flawed = ["--sut", "reference+stages-secret-openly", "-k", selection]
    run = mountgate.check(*flawed, "--no-stepping")

    assert (run.status, {result["outcome"] for result in run.results.values()}) == (3, {"skipped"})
    assert "Run it without --no-stepping." in run.report["reason"]


def test_row_with_a_kill_can_fail_without_stepping(mountgate):
    flawed = ["--sut", "reference+compares-sizes", "-k", row("killed", "same-length")]
    run = mountgate.check(*flawed, "--no-stepping", "--level", "strict")

    (result,) = run.results.values()
    assert (run.status, result["hazards"]) == (1, ["a new value of the same length"])


def test_writer_whose_steps_are_not_seen_is_not_accepted(mountgate, tmp_path):
    (tmp_path / "daemon.py").write_text(DAEMON)
    client = '{ echo "$VOLUME_DIR"; cat; } >/run/requests; cat /run/replies'
    setup = f"mkfifo /run/requests /run/replies; {PYTHON} daemon.py &"

    run = mountgate.check("--writer-cmd", client, "--setup-cmd", setup, "-k", "update/060-private")

    (result,) = run.results.values()
    assert (run.status, result["outcome"], result["method"]) == (3, "skipped", "before-and-after")
    assert "No system call was seen" in run.report["reason"]


def test_machine_that_cannot_step_judges_without_it(tmp_path):
    confined = Mountgate(tmp_path, (sys.executable, "-c", WITHOUT_STEPPING, *COMMAND))
    rows = f"{row('added')} or {row('killed', without=['high-group'])}"

    run = confined.check("-k", f"mode-is-never-wrong or {rows} or new-link", "--level", "strict")

    assert run.status == 0, run.text
    assert [(result["outcome"], result["method"]) for result in run.results.values()] == [
        ("skipped", "racing"),
        ("passed", None),
        ("skipped", "before-and-after"),
        ("skipped", "before-and-after"),
    ]
    assert "Skipped 3 scenarios: this machine lacks a way to pause" in run.report["reason"]
    assert confined("selfcheck", "-k", f"mode-is-never-wrong or {rows}").status == 0


@pytest.mark.parametrize(
    ("slip", "seen"),
    [
        ("text = os.readlink(key); key.unlink(); key.symlink_to(text)", "further-200 is missing"),
        ("key.chmod(0o604); key.chmod(mode)", "further-200 has mode 0604"),
        ("os.link(key.resolve(), own); own.chmod(0o604); own.chmod(mode); own.unlink()", "0604"),
        (
            "own.write_bytes(key.read_bytes()); own.unlink()",
            "an unrelated user has opened /data/..own",
        ),
    ],
)
def test_every_state_of_one_key_among_hundreds_is_seen(check, slip, seen):
    hazards = ["no-access" if "user" in seen else "config-map", "many-keys"]
    names = 'key, own = volume / "further-200", volume / "..own"'
    run = check(
        row(*hazards), f"{names}\n        if key.exists(): mode = key.stat().st_mode; {slip}"
    )

    (result,) = run.results.values()
    assert result["outcome"] == "failed"
    assert seen in result["message"]


def test_row_whose_hazard_is_not_there_does_not_pass(mountgate, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "test_forgetful.py").write_text(FORGETFUL)

    run = mountgate.check("--scenarios", "own", "-k", "forgetful")

    (result,) = run.results.values()
    assert (run.status, result["outcome"]) == (3, "error")
    assert "should have had a directory mounted beside the key" in result["message"]
