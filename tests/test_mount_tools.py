import shutil

import pytest

from tests.commandline import CONTROL, TOP, program

EXAMPLE = TOP / "examples/teardown.sh"


def tools(directory, names=("mount", "umount")):
    """Each notes its name, and then runs a copy of the real program."""
    (directory / "usr/bin").mkdir(parents=True)
    for name in names:
        real = shutil.copy(program(name), directory / f"real-{name}")
        (script := directory / "usr/bin" / name).write_text(
            f"#!/bin/sh\necho {name} >>/run/called\nexec '{real}' \"$@\"\n"
        )
        script.chmod(0o755)
    return directory


@pytest.mark.parametrize("call", ["umount", "/bin/umount", "env PATH=/usr/bin:/bin umount"])
def test_subject_gets_them_however_it_calls_them(mountgate, tmp_path, call):
    command = f"{call} -V && grep -qx umount /run/called && sh {EXAMPLE}"
    options = ["--teardown-cmd", command, "-k", CONTROL]

    run = mountgate.check(*options, "--mount-tools", tools(tmp_path / "my tools"))

    assert run.status == 0, run.text
    assert run.report["narrowed"][-1].endswith("my tools: mount, umount.")
    assert mountgate.check(*options).status != 0


@pytest.mark.matrix
def test_busybox_takes_the_place_of_all_and_has_no_findmnt(mountgate, tmp_path):
    (tmp_path / "tools").mkdir()
    shutil.copy(program("busybox"), tmp_path / "tools")
    script = (
        "umount --help 2>&1 | grep -q BusyBox && ! command -v findmnt && "
        "umount $(grep -o '/var/lib/kubelet/[^ ]*' /proc/mounts) && rm -rf /var/lib/kubelet/*"
    )

    run = mountgate.check("--teardown-cmd", script, "-k", CONTROL, "--mount-tools", "tools")

    assert (run.status, "'s busybox." in run.stdout) == (0, True), run.text


def test_program_that_cannot_start_is_not_the_subjects_fault(mountgate, tmp_path):
    (tools(tmp_path / "tools") / "real-umount").unlink()

    run = mountgate.check("--teardown-cmd", EXAMPLE, "-k", CONTROL, "--mount-tools", "tools")

    assert (run.status, "does not start" in run.text, "real-umount" in run.text) == (3, True, True)


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "is not a directory"), ("half", "neither `mount` and `umount`")]
)
def test_directory_without_them_is_refused(mountgate, tmp_path, name, cause):
    tools(tmp_path / "half", ["mount"])

    run = mountgate("check", "--mount-tools", name)

    assert (run.status, cause in run.stderr) == (2, True), run.text
