"""The host comes out unchanged. Everything here aims at canaries that the test itself made."""

import os
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from mountgate.node.kernel import mountinfo
from tests.commandline import COMMAND, CONTROL, TEARDOWN, needs_root, processes_with, wait_until


def contents(directory):
    return {path: path.is_file() and path.read_text() for path in directory.rglob("*")}


def test_command_changes_no_canary(mountgate, tmp_path):
    canaries = tmp_path / "canaries"
    (canaries / "covered").mkdir(parents=True)
    for name in ("deleted", "written", "covered/file"):
        (canaries / name).write_text("canary")
    before = contents(canaries)

    run = mountgate.check(
        "--teardown-cmd",
        "cd canaries && rm deleted && echo x >written && echo x >new "
        "&& mount -t tmpfs none covered && echo all done inside",
        "-k",
        CONTROL,
    )

    assert "all done inside" in run.results[CONTROL]["output"]
    assert contents(canaries) == before
    assert not mountinfo.read().beneath(tmp_path)


@needs_root
def test_system_directories_take_writes_and_forget_them(mountgate):
    name = f"mountgate-canary-{uuid.uuid4()}"
    paths = [
        f"{base}/{name}" for base in ("/etc", "/var/lib", "/usr/local", "/opt", "/tmp", "/run")
    ]

    run = mountgate.check("--teardown-cmd", f"touch {' '.join(paths)} && {TEARDOWN}", "-k", CONTROL)

    assert run.status == 0, run.text
    assert not any(map(os.path.exists, paths))


def test_hosts_kubelet_root_is_out_of_sight(mountgate, tmp_path):
    root = tmp_path / "kubelet"
    (root / "pods").mkdir(parents=True)
    (root / "pods" / "canary").write_text("canary")

    command = f'test ! -e "$KUBELET_ROOT/pods/canary" && {TEARDOWN}'
    run = mountgate.check("--kubelet-root", root, "--teardown-cmd", command, "-k", CONTROL)

    assert run.status == 0, run.text
    assert (root / "pods" / "canary").read_text() == "canary"


def test_hosts_sockets_cannot_be_reached(mountgate, tmp_path):
    (tmp_path / "knock.py").write_text(
        "import socket, sys\n"
        "unix, tcp = socket.socket(socket.AF_UNIX), socket.socket()\n"
        "address = ('127.0.0.1', int(sys.argv[1]))\n"
        "print('errors', unix.connect_ex('canary.sock') > 0, tcp.connect_ex(address) > 0)\n"
    )
    with socket.socket(socket.AF_UNIX) as unix, socket.create_server(("127.0.0.1", 0)) as tcp:
        unix.bind(str(tmp_path / "canary.sock"))
        unix.listen()
        command = f"{sys.executable} knock.py {tcp.getsockname()[1]}"
        run = mountgate.check("--teardown-cmd", command, "-k", CONTROL)

    assert "errors True True" in run.results[CONTROL]["output"]


def test_kernel_settings_are_read_only_and_no_disk_is_visible(sandbox):
    table = sandbox.call(mountinfo.read)

    assert table.holding("/proc/sys/kernel/panic").read_only
    assert table.holding("/sys/kernel").read_only
    devices = sandbox.call(os.listdir, "/dev")
    assert "null" in devices
    assert not [name for name in devices if sandbox.call(Path("/dev", name).is_block_device)]


def test_command_gets_the_promised_surroundings(mountgate, tmp_path):
    command = (
        'echo "[$(id -u) $(umask) $PWD $KUBELET_ROOT $GIVEN $PASSED ${WITHHELD:-} $(wc -c)]"; '
        "systemctl stop kubelet"
    )
    options = ["--env", "GIVEN=a b", "--env", "PASSED", "-k", CONTROL]
    environment = os.environ | {"PASSED": "yes", "WITHHELD": "no"}

    run = mountgate.check("--teardown-cmd", command, *options, env=environment, umask=0o077)

    output = run.results[CONTROL]["output"]
    assert f"[0 0022 {tmp_path} /var/lib/kubelet a b yes  0]" in output
    assert "systemctl stop kubelet (no-op)" in output


ENDINGS = {
    "success": (TEARDOWN, None, 0),
    "failure": ("false", None, 1),
    "timeout": ("sleep 600", None, 1),
    "ctrl-c": ("sleep 600", signal.SIGINT, 130),
    "sigkill": ("sleep 600", signal.SIGKILL, -signal.SIGKILL),
}


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_is_left(tmp_path, ending, workers):
    command, how, expected = ENDINGS[ending]
    mark = f"MOUNTGATE_TEST={uuid.uuid4()}"
    mounts = mountinfo.read()
    arguments = ["check", "-k", CONTROL, "-n", workers, "--env", mark]
    arguments += ["--timeout", "1" if ending == "timeout" else "600"]
    harness = subprocess.Popen(
        [
            "env",
            mark,
            *COMMAND,
            *arguments,
            "--teardown-cmd",
            command,
            "--setup-cmd",
            "setsid sleep 601 &",
        ],
        cwd=tmp_path,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    if how:
        wait_until(lambda: "sleep 600 " in processes_with(mark).values())
        (os.killpg if how == signal.SIGINT else os.kill)(harness.pid, how)

    assert harness.wait(120) == expected
    wait_until(lambda: not processes_with(mark))
    assert mountinfo.read() == mounts
