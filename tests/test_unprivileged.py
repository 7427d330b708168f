"""Where no sandbox can be made, there is one clear message and exit 3."""

import os
import platform
import signal
from pathlib import Path

import pytest

from mountgate.commands.main import main
from mountgate.errors import SetupError
from mountgate.node.sandbox.client import Sandboxes
from mountgate.node.sandbox.layout import Blueprint
from tests.commandline import COMMAND, CONTROL, Mountgate, after, needs_root


@needs_root
@pytest.mark.parametrize("command", ["check", "reproduce", "selfcheck", "doctor"])
def test_without_privileges(tmp_path, command):
    # In a chroot, the kernel refuses a user namespace too.
    script = 'mount --rbind / "$PWD"; exec chroot "$PWD" setpriv --bounding-set -sys_admin "$@"'

    run = after(script, tmp_path)(command)

    assert run.status == 3
    assert run.text.count("may not make mount namespaces") == 1
    assert "--privileged" in run.text


def test_off_linux(monkeypatch, capsys):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")

    assert main(["check"]) == 3
    assert "Run it in a Linux virtual machine" in capsys.readouterr().err


@needs_root
def test_limit_on_namespaces_is_named(tmp_path):
    # Each user namespace has limits of its own.
    script = 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"'
    limited = Mountgate(tmp_path, ("unshare", "-Ur", "sh", "-c", script, "sh", *COMMAND))

    run = limited("check", "-k", CONTROL)

    assert run.status == 3
    assert "A limit on namespaces is reached" in run.text
    assert "may not make" not in run.text


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("sys.modules['pickle'] = None", "exited with status 1. ModuleNotFoundError: .*pickle"),
        ("sys.modules['tests.inside'] = None", "import of tests.inside"),
        ("os.kill(os.getpid(), 9)", "runs the nodes was killed by signal 9"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))", "File too large"),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (4, 4))", "Too many open files"),
    ],
)
def test_other_trouble_of_the_server_is_not_put_down_to_privileges(
    monkeypatch, tmp_path, trouble, cause
):
    (tmp_path / "sitecustomize.py").write_text(f"import os, resource, sys\n{trouble}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    refused = pytest.raises(SetupError, match=f"^A sandbox could not be built: .*{cause}")
    with refused, Sandboxes() as sandboxes:
        sandboxes.create(Blueprint(modules=("tests.inside",)))


def test_server_that_is_killed_between_nodes():
    with Sandboxes() as sandboxes:
        outer = sandboxes._server.pid
        os.kill(int(Path(f"/proc/{outer}/task/{outer}/children").read_text()), signal.SIGKILL)

        with pytest.raises(SetupError, match="runs the nodes was killed by signal 9"):
            sandboxes.create(Blueprint())
