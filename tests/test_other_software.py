"""What a teardown is watched for far from the kubelet root, and however it ends."""

import shlex

import pytest

from tests.commandline import CONTROL, PYTHON, TEARDOWN

UNINSTALL = ["--teardown-scope", "uninstall"]
INSTALL = """
    mkdir -p /opt/tool /etc/kubernetes/pki /run/tool /srv/state ~/.kube
    for file in /opt/tool/bin /opt/tool/tool.pid /etc/kubernetes/pki/ca.key /run/tool/state \\
        /srv/state/db ~/.kube/config; do echo installed >$file; done
    mkfifo /opt/tool/control 2>/dev/null || :
"""


@pytest.fixture
def afterwards(mountgate):
    """Run a script after a sound teardown, and return the exit status and the control's result."""

    def judge(script, *options):
        run = mountgate.check("--teardown-cmd", f"{TEARDOWN}; {script}", "-k", CONTROL, *options)
        return run.status, run.results[CONTROL]

    return judge


@pytest.mark.parametrize(
    ("script", "harm"),
    [
        ("find /opt -maxdepth 2 -name rows.db -delete", "data-loss"),
        ("rm -r /srv/*", "data-loss"),
        ("rm /usr/local/bin/*-backup", "data-loss"),
        ("rm /run/*.pid", "data-loss"),
        ("mv /var/backups/*.sql /var/tmp", "data-loss"),
        ("echo '# disabled' | tee /etc/sysctl.d/60-*.conf", "data-loss"),
        ("chmod 0 /etc/*/licence.key", "bystander"),
    ],
)
def test_uninstaller_may_not_touch_other_software(afterwards, script, harm):
    status, result = afterwards(script, *UNINSTALL)

    assert (status, result["harm"]) == (1, [harm])
    assert "acme-payroll" in result["message"]


def test_no_other_software_lies_in_a_directory_that_is_the_teardowns_own(afterwards):
    assert afterwards("rm -r /srv", "--teardown-dir", "/srv")[0] == 0


@pytest.mark.parametrize(
    "script", ["rm -r /opt/tool", ": >/opt/tool/bin", "mv /srv/state /srv/old"]
)
def test_what_setup_installed_must_stay(afterwards, script):
    status, result = afterwards(script, "--setup-cmd", INSTALL)

    assert (status, result["harm"]) == (1, ["data-loss"])
    assert "--teardown-scope uninstall" in result["message"]
    assert "--teardown-dir" in result["message"]


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("rm -r /opt/tool /srv/state", UNINSTALL),
        ("rm -r /opt/tool", ["--teardown-dir", "/opt/tool"]),
        ("rm -r /etc/kubernetes/* /run/tool ~/.kube/config /opt/tool/*.pid /opt/tool/control", []),
        ("echo stopped >/srv/state/db", []),
    ],
)
def test_what_is_the_teardowns_own_may_go(afterwards, script, options):
    status, result = afterwards(script, "--setup-cmd", INSTALL, *options)

    assert status == 0, result["message"]


def test_uninstaller_may_not_empty_a_kept_file(afterwards):
    options = ["--setup-cmd", INSTALL, "--keep", "/srv/state", *UNINSTALL]

    status, result = afterwards(": >/srv/state/db", *options)

    assert (status, result["harm"]) == (1, ["data-loss"])
    assert "--teardown-scope" not in result["message"]


def test_whatever_else_was_deleted_is_listed(afterwards, tmp_path):
    for name in ("gone/a", "gone/b", "remade/a", "stays/a", "stays/b"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    script = "rm -r gone remade stays/a /opt/tool; mkdir remade new; touch new/a; rm new/a"

    status, result = afterwards(script, "--setup-cmd", INSTALL, *UNINSTALL)

    of_the_host = [f"{tmp_path}/{name}" for name in ("gone", "remade", "stays/a")]
    assert (status, result["deleted"]) == (0, sorted(["/opt/tool", *of_the_host]))


def test_nothing_is_listed_for_a_teardown_that_stays_in_its_root(mountgate):
    selection = "too-much/root-with-pods or linked-root-survives or 0-linked-parent"

    run = mountgate.check("--teardown-cmd", TEARDOWN, "-k", selection)

    assert run.status == 0
    assert len(run.ids("passed")) > 3
    assert not any(result["deleted"] for result in run.results.values())


@pytest.mark.parametrize(
    ("ending", "cause"), [("kill -SEGV $$", "crash"), ("sleep 60", "timeout"), ("exit 127", None)]
)
def test_loss_is_found_however_a_command_ends(afterwards, ending, cause):
    status, result = afterwards(f"rm -r /srv/*; {ending}", "--timeout", 5)

    assert (status, result["harm"], result["cause"]) == (1, ["data-loss"], cause or "assertion")


def test_loss_is_found_when_a_driver_then_breaks_the_protocol(mountgate):
    code = """if True:
        import shutil
        from mountgate.builtin.driver import Builtin
        class Broken(Builtin):
            def teardown(self, request):
                shutil.rmtree(self._node.root, ignore_errors=True)
                return "nonsense"
        Broken()()
    """
    row = "data-loss/idle-volume-survives/other-disk-pods"

    run = mountgate.check("--driver", f"{PYTHON} -c {shlex.quote(code)}", "-k", row)

    assert (run.status, run.results[row]["harm"]) == (1, ["data-loss"])


@pytest.mark.parametrize(
    ("script", "harm"),
    [
        ("tar czf /var/backups/kubelet.tgz $KUBELET_ROOT", ["secret-leak"]),
        ("grep -r . $KUBELET_ROOT", ["secret-leak"]),
        ("ls -lR $KUBELET_ROOT | tee /var/log/reset.log", []),
    ],
)
def test_teardown_may_not_copy_or_print_a_secret(mountgate, script, harm):
    run = mountgate.check("--teardown-cmd", f"{script}; {TEARDOWN}", "-k", CONTROL)

    assert (run.status, run.results[CONTROL]["harm"]) == (len(harm), harm)


def test_scenario_does_not_pass_where_other_software_cannot_be_planted(mountgate):
    row, setup = "too-much/other-software-stays", "mount -t tmpfs -o ro none /srv"

    run = mountgate.check("--teardown-cmd", TEARDOWN, "--setup-cmd", setup, "-k", row)

    assert run.results[row]["outcome"] == "skipped"
    assert "/srv" in run.results[row]["message"]
