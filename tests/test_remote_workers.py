import re
import subprocess
import sys

import pytest

from tests.commandline import TOP, Mountgate

SELECTION = "inner-volume-survives or root-without-pods"


@pytest.fixture
def workers(tmp_path):
    """Two of execnet's socket servers on loopback, as --tx specs."""
    code = "from execnet.script import socketserver as s; import execnet.gateway_base as b; "
    code += "s.execmodel = b.get_execmodel('thread'); "
    code += "l = s.bind_and_listen('127.0.0.1:0', s.execmodel); "
    code += "print(l.getsockname()[1], flush=True); s.startserver(l, loop=False)"
    command = [sys.executable, "-c", code]
    servers = [
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) for _ in range(2)
    ]
    yield [f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}" for server in servers]
    for server in servers:
        server.kill()
        server.communicate()


def test_check_runs_on_remote_workers(mountgate, tmp_path, workers):
    run = mountgate.check(*workers, "--sut", "kubeadm-1.12", "-k", SELECTION)

    assert (run.status, len(run.ids("failed")), len(run.ids("passed"))) == (1, 3, 1), run.text
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


def test_plain_pytest_uses_both(workers):
    run = Mountgate(TOP, (sys.executable, "-m", "pytest"))(
        "scenarios", "-d", "-v", *workers, "-k", SELECTION
    )

    assert run.status == 0, run.text
    assert set(re.findall(r"\[(gw\d)\] .* PASSED", run.stdout)) == {"gw0", "gw1"}
