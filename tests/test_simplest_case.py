"""If the simplest case fails, the run says why and what would help, and stops."""

import json
import shlex

import pytest

from mountgate.run.simplest import roots, signs
from tests.commandline import CONTROL, PYTHON, TEARDOWN, TOP

FEW = "control/idle or honesty"
PASSES = "the simplest case then passes:\n"
UNMOUNT = "awk '$2 ~ \"^%s/\" {print $2}' /proc/mounts | xargs -r umount"


def note_of(run):
    (output,) = run.report["notes"]
    note = f"{run.report['advice']}\n{output}"
    assert run.stdout.startswith(run.report["advice"])
    return note


@pytest.mark.parametrize(
    ("script", "options", "advice"),
    [
        (
            f'printf "Go on? [y/N] "; read a; [ "$a" = y ] && k9 || exit 1; {TEARDOWN}',
            [],
            "put `yes |`",
        ),
        (f'read a; [ "$a" = yes ] || exit 0; {TEARDOWN}', [], "put `yes yes |`"),
        (f"k3ctl stop || exit 1; {TEARDOWN}", [], "pass --stub k3ctl"),
        (f"command -v k3ctl || {{ echo k3ctl is required; exit 1; }}; {TEARDOWN}", [], "--stub k3"),
        (f"until read -p 'Sure? ' a; do :; done; {TEARDOWN}", ["--timeout", 2], "put `yes |`"),
        (f"a=(1 2)\n{TEARDOWN}", [], "Run it with bash"),
        (f"sleep 99; {TEARDOWN}", ["--timeout", 2], "It was in `sleep 99`"),
        (UNMOUNT % "/var/lib/kubelet", [], "pass --teardown-scope unmount"),
        (
            f"{TEARDOWN}; rm /usr/local/bin/agent",
            ["--setup-cmd", "echo 1 >/usr/local/bin/agent"],
            "pass --teardown-scope uninstall",
        ),
        (f"D=/var/lib/k9; KUBELET_ROOT=$D/kubelet {TEARDOWN}", [], "-root /var/lib/k9/kubelet."),
    ],
)
def test_advice_has_been_tried_and_works(mountgate, tmp_path, script, options, advice):
    (tmp_path / "uninstall.sh").write_text(script)

    run = mountgate.check("--teardown-cmd", "sh uninstall.sh", *options, "-k", FEW)

    assert (run.status, [*run.results]) == (1, [CONTROL])
    assert advice in note_of(run)
    assert "stopped at the simplest case, and left out 6" in run.stdout.splitlines()[-1]
    command = shlex.split(note_of(run).partition(PASSES)[2].splitlines()[0])
    assert mountgate(*command[1:], "-k", CONTROL).status == 0


def test_one_lack_after_another_is_found_and_no_needless_one(mountgate):
    script = f"idlectl || :; set -e; k3ctl; read a; netctl9; {UNMOUNT % '/data/k8s/kubelet'}"

    note = note_of(mountgate.check("--teardown-cmd", script, "-k", CONTROL))

    command = note.partition(PASSES)[2].splitlines()[0]
    assert "'yes | sh -c " in command
    assert command.endswith(
        "--stub k3ctl --stub netctl9 --kubelet-root /data/k8s/kubelet --teardown-scope unmount"
    )


@pytest.mark.parametrize(
    ("option", "command", "status", "advice"),
    [
        ("--teardown-cmd", "if true; then", 1, "It has a syntax error"),
        ("--teardown-cmd", "tail -f /dev/null", 1, "in `tail -f /dev/null`. If it needs longer"),
        ("--teardown-cmd", "set -u; echo $DATA_DIR", 1, "Pass --env DATA_DIR=VALUE"),
        ("--teardown-cmd", "/opt/k9/killall.sh; exit 1", 1, "install it with --setup-cmd"),
        ("--teardown-cmd", "no-such-program", 3, "The command itself was not found"),
        ("--teardown-cmd", "idlectl || :", 1, "fails in the same way. So there is another cause"),
        ("--teardown-cmd", "set -e\r\ntrue\r\n", 1, "Windows line ends"),
        ("--teardown-cmd", "rm -rf /srv/*; false", 1, "has to unmount all that is under"),
        ("--writer-cmd", "true", 1, "in $VOLUME_DIR"),
        ("--writer-cmd", "jq9 .files", 3, "It calls `jq9`"),
        ("--writer-cmd", "tail -f /dev/null", 1, "pass --timeout 8"),
    ],
)
def test_advice_that_cannot_be_tried(mountgate, option, command, status, advice):
    run = mountgate.check(option, command, "--timeout", 2, "-k", f"{FEW} or content/", "-n", 2)

    assert (run.status, len(run.results)) == (status, 1)
    assert advice in note_of(run)
    assert PASSES not in note_of(run)
    assert "--keep-going" in run.report["reason"]


def test_a_plugin_that_mounts_nothing_is_stopped(mountgate, tmp_path):
    example = TOP / "examples" / "csi"
    (tmp_path / "csi.proto").write_text((example / "csi.proto").read_text())
    idle = (example / "plugin.py").read_text().replace("bind(source, request.", "print(request.")
    (tmp_path / "plugin.py").write_text(idle)

    run = mountgate.check("--csi-cmd", f"{PYTHON} plugin.py", "-n", 0)

    assert (run.status, len(run.ids("failed")), run.ids("passed")) == (1, 1, set())
    assert note_of(run).startswith("The simplest case failed: one pod with a persistent volume.")
    assert "['rw']" in note_of(run)


def test_the_whole_output_is_kept_and_a_loop_is_not(mountgate):
    script = "seq -f 'line %g.' 5000; yes again | head -999; printf '%0900d\\n' 7"

    note = note_of(mountgate.check("--teardown-cmd", script, "-k", CONTROL))

    assert all(f"\nline {number}.\n" in note for number in range(1, 5001))
    assert "\nagain\n(that line, 999 times)\n" in note
    assert f"{7:0900}" in note


@pytest.mark.parametrize(
    "options",
    [
        ["--teardown-cmd", "true", "--keep-going"],
        ["--teardown-cmd", "true", "--baseline", "lists-it.json"],
        ["--teardown-cmd", "true", "--baseline", "new.json", "--update-baseline"],
        ["--sut", "reference+unmounts-nothing"],
    ],
)
def test_some_runs_go_on(mountgate, tmp_path, options):
    (tmp_path / "lists-it.json").write_text(json.dumps({"format": 2, "failures": {CONTROL: {}}}))

    run = mountgate.check(*options, "-k", "control/idle or success-is-reported")

    assert len(run.results) == 3
    assert run.results[CONTROL]["outcome"] in ("failed", "expected-failure")
    assert "stopped" not in run.report["reason"]


def test_the_scenario_of_a_repeat_command_still_runs(mountgate):
    run = mountgate.check("--teardown-cmd", "true", "-k", "honesty/retry-finishes")

    assert run.ids("failed") == {CONTROL, "honesty/retry-finishes"}
    assert note_of(run).startswith("The simplest case failed")


@pytest.mark.parametrize(
    ("output", "program"),
    [
        ("./u.sh: line 7: crictl: command not found", "crictl"),
        ("sh: 1: exec: crictl: not found", "crictl"),
        ("sudo: snapctl: command not found", "snapctl"),
        ("xargs: docker: No such file or directory", "docker"),
        ("/usr/bin/env: 'zsh': No such file or directory", "zsh"),
        ('error: exec: "ipvsadm": executable file not found in $PATH', "ipvsadm"),
        ("u.sh: line 2: /usr/local/bin/k3s: No such file or directory", "/usr/local/bin/k3s"),
        ("u.sh: line 2: /etc/k3s/env: No such file or directory", None),
        ("rm: cannot remove 'x': No such file or directory", None),
        ("u.sh: 3: source: not found", None),
    ],
)
def test_missing_programs_are_read_from_the_output(output, program):
    assert signs.missing_programs(f"before\n{output}\nafter") == [*filter(None, [program])]


@pytest.mark.parametrize(
    "script",
    [
        'DATA=${DATA_DIR:-/srv/k9}\nrm -rf /var/log/x "${DATA}/agent/pods"',
        "kubelet_dir: /srv/k9/agent\n- shell: umount {{ kubelet_dir }}/pods/*",
    ],
)
def test_a_root_is_guessed_through_variables(script):
    assert roots.guesses(script)[0] == "/srv/k9/agent"


def test_directory_that_is_only_deleted_is_not_taken_for_the_root(mountgate):
    command = "echo crio.sock is not present; rm -rf /var/lib/agent /var/run/ovn /var/lib/kubelet"
    advice = mountgate.check("--teardown-cmd", command, "-k", FEW).report["advice"]

    assert "Pass --kubelet-root" not in advice
    assert "--stub" not in advice
    assert "Yours left the tmpfs mounted." in advice
