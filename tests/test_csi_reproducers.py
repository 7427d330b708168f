"""Scripts that show a CSI plugin's fault with grpcurl, and pass a sound plugin."""

import contextlib
import importlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from mountgate.csi.reproducer import functions, trying
from mountgate.csi.reproducer.words import Words, secret_variables
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject
from mountgate.trial.surroundings import Surroundings
from tests.commandline import PYTHON, TOP, wait_until

REFERENCE = f"{PYTHON} -m mountgate.builtin.csi_plugin"
VOLUMES = TOP / "fixtures/manifests/csi-volumes.yaml"
PASSWORD = "k7Qz-9fXw-2LmP-5vRt-8hNc"
ODD = "a'b\"c $(exit 9) `d` \\e\tü\n$HOME"


@pytest.fixture(scope="module")
def run_script():
    subject = Subject("", "", print, Surroundings(), has_threads=True)
    with contextlib.closing(Pool([subject])) as pool:
        yield lambda text, server="", **variables: trying.run(
            pool, subject, text, variables, server
        )


def saved(mountgate, select, *options):
    run = mountgate.check(*options, "--level", "strict", "-k", select, "--reproducers", "found")
    scripts = [*mountgate.directory.glob("found/*.sh")]
    assert run.status == 1, run.text
    assert len(scripts) == 1, run.text
    return scripts[0].read_text()


def broken(directory, example, old, new):
    """The command lines of an example plugin with one bug, and of the example itself."""
    for module in ("grpc", "grpc_tools.protoc"):
        importlib.import_module(module)  # Bytecode that a node writes is not kept.
    source = TOP / "examples" / example
    shutil.copy(source / "csi.proto", directory)
    program = (source / "plugin.py").read_text()
    assert old in program
    (directory / "plugin.py").write_text(program.replace(old, new))
    return f"{PYTHON} {directory}/plugin.py", f"{PYTHON} {source}/plugin.py"


def test_request_keeps_any_text_and_holds_no_secret():
    secrets = secret_variables([("pass-word", f"{ODD}!".encode()), ("pass.word", b"other")])
    words = Words(secrets)
    words.offer("/a path", "target")
    fields = {"path": "/a path/x", "context": {ODD: ODD}, "secrets": {"k": f"{ODD}!", "o": "other"}}
    request = words.request(fields, 0)
    lines = [f'target1="{words.constants["target1"]}"', f"""printf %s {request} | tr \\' \\\""""]

    printed = subprocess.check_output(
        ["sh", "-ec", "\n".join([*functions.needed_by(lines), *lines])],
        env={"PATH": os.environ["PATH"], **{name: value for value, name in secrets.items()}},
    )

    assert json.loads(printed) == fields
    assert "!" not in request
    assert "other" not in request


@pytest.mark.examples
def test_script_shows_lost_data_and_passes_the_example(mountgate, run_script):
    unmount = """while options_of(request.target_path):
            run("umount", "--no-mtab", request.target_path)"""
    careless = 'os.system("umount {0}; rm -rf {0}/*".format(request.target_path))'
    faulty, sound = broken(mountgate.directory, "csi", unmount, careless)

    script = saved(mountgate, "busy-target-is-honest/persistent", "--csi-cmd", faulty)

    assert "a pod had written is gone" in script
    assert run_script(script, SUBJECT=sound).status == 0
    assert run_script(script, SUBJECT="exit 3").status == 125
    assert run_script(script, THROWAWAY="").status == 125


@pytest.mark.examples
def test_secret_comes_from_the_environment(mountgate, run_script):
    options = "--csi-cmd", f"{REFERENCE} logs-whole-requests", "--csi-volume", VOLUMES

    script = saved(mountgate, "comes-and-goes-with-its-pod/inline", *options)

    assert PASSWORD not in script
    assert run_script(script, SECRET_PASSWORD="another-Pa55word").status == 1
    assert run_script(script, SECRET_PASSWORD=PASSWORD, SUBJECT=REFERENCE).status == 0
    assert "SECRET_PASSWORD" in (unset := run_script(script)).output
    assert unset.status == 125


@pytest.mark.examples
def test_kill_at_a_step_is_repeated_with_strace(mountgate, run_script):
    select = "abandoned-stage-leaves-nothing/persistent-kill"

    script = saved(mountgate, select, "--sut", "reference+records-after-mounting")

    assert "inject=" in script
    assert script.count("Node/NodePublishVolume") == 0, "The earlier pods are not needed."
    assert run_script(script, SECRET_PASSWORD=PASSWORD, SUBJECT=REFERENCE).status == 0


@pytest.mark.examples
def test_own_scenario_with_a_plain_assert_gets_a_script(mountgate, run_script):
    (mountgate.directory / "test_own.py").write_text(
        "from mountgate.harness import scenario\n"
        "@scenario(profile='csi', level='core')\n"
        "def test_reader(csi):\n"
        "    'A reader cannot write.'\n"
        "    assert 'ro' in csi.options(csi.use(csi.volume(), read_only=True).set_up())\n"
    )
    options = "--csi-cmd", f"{REFERENCE} ignores-mount-flags", "--scenarios", "."

    script = saved(mountgate, "own/reader", *options)

    assert run_script(script, SUBJECT=REFERENCE).status == 0


@pytest.mark.disks
def test_script_shows_a_format_and_passes_the_example(mountgate, run_script):
    reading = "os.pread(disk, MIB, 0) == bytes(MIB)"
    asking = 'subprocess.run(["blkid", "-p", device]).returncode == 2'
    faulty, sound = broken(mountgate.directory, "csi-disk", reading, asking)
    volume, link = TOP / "examples/csi-disk/volume.yaml", "/dev/disk/by-id/example-{handle}"
    options = "--csi-cmd", faulty, "--csi-volume", volume, "--csi-disk", link

    script = saved(mountgate, "disk/009-failing-reads", *options)

    ending = run_script(script, SUBJECT=sound)
    assert ending.status == 0, "A disk that cannot be read just now has not lost its data."
    assert "Input/output error" in ending.output


@pytest.mark.disks
def test_real_loop_device_lasts_as_long_as_its_script(tmp_path):
    """In a node, a stand-in answers for losetup. So this part of a script runs outside one."""
    (image := tmp_path / "disk.img").write_bytes(b"data".ljust(4096))
    lines = [f"attach {image}", "head -c 4 $loop", "echo $loop", "read -r _"]
    command = ["sh", "-ec", "\n".join([*functions.needed_by(lines), *lines])]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script:
        data, _, name = script.stdout.readline().decode().strip().partition("/dev/")
        backing = Path(f"/sys/block/{name}/loop/backing_file")
        assert (data, backing.read_text()) == ("data", f"{image}\n")
        script.kill()

    def is_free():
        with contextlib.suppress(OSError):
            return backing.read_text() != f"{image}\n"
        return True

    wait_until(is_free)


@pytest.mark.shares
def test_script_for_a_share_names_the_server_that_it_needs(mountgate, run_script):
    script = saved(mountgate, "012-stale-second-pod", "--sut", "reference+trusts-used-staging")
    secrets = dict.fromkeys(("SECRET_USERNAME", "SECRET_PASSWORD"), PASSWORD)

    assert "only on a stand-in" in script
    assert run_script(script, "cifs", SUBJECT=f"{REFERENCE} --shares", **secrets).status == 0


@pytest.mark.disks
def test_run_says_why_there_is_no_script(mountgate):
    options = "--sut", "reference+trusts-the-link", "--level", "strict", "-k", "019-stale-link"

    run = mountgate.check(*options, "--reproducers", "found")

    assert "A loop device has no serial number" in run.text
    assert not [*mountgate.directory.glob("found/*")]
