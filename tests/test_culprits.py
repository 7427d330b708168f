"""The culprit that a failure names is the process, the call and the line that did the harm."""

import shlex

import pytest

from mountgate.trial.culprits import NO_CALL
from mountgate.trial.script_lines import starting
from mountgate.verdict import selfcheck
from mountgate.verdict.results import Result
from tests.commandline import CONTROL, TEARDOWN, TOP

IDLE = "data-loss/idle-volume-survives/other-disk-pods"
VOLUMES = "$KUBELET_ROOT/pods/*/volumes/*csi/*/mount"


@pytest.fixture
def blamed(mountgate, tmp_path):
    """Run a script that does one wrong thing among right ones, and return the culprit's lines."""

    def run(line, id=IDLE, shell="sh"):
        (tmp_path / "reset.sh").write_text(
            "#!/bin/sh\n"
            "touch /tmp/own && chmod 600 /tmp/own && rm -f /tmp/own\n"
            f"{line}\n"
            f"{TEARDOWN}\n"
        )
        result = mountgate.check("--teardown-cmd", f"{shell} reset.sh", "-k", id).results[id]
        assert result["harm"], result
        return [line.strip() for line in result["culprit"]]

    return run


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    ("line", "deed", "program"),
    [
        (f"rm -f {VOLUMES}/rows.db", "unlinkat(2) deleted", "rm -f"),
        (f"truncate -s0 {VOLUMES}/rows.db", "ftruncate(2) truncated", "truncate -s0"),
        (f"shred -u {VOLUMES}/rows.db", "write(2) wrote to", "shred -u"),
        (f"chmod 777 {VOLUMES}/rows.db", "fchmodat(2) changed the mode of", "chmod 777"),
        (f'for v in {VOLUMES}; do mv "$v/rows.db" "$v/x"; done', "renameat2(2) renamed", "mv "),
    ],
)
def test_call_program_and_line_are_named(blamed, line, deed, program, shell):
    did, process, parent, place = blamed(line, shell=shell)[:4]

    assert did.startswith(f"{deed} /var/lib/kubelet/pods/")
    assert "/mount/rows.db" in did
    assert process.startswith(f"in `{program}")
    assert parent == f"started by `{shell} reset.sh`"
    assert place == f"at reset.sh:3: {line}"


def test_call_that_failed_is_not_blamed(blamed):
    lines = blamed(f"rmdir {VOLUMES}/rows.db\nfind {VOLUMES} -name rows.db -delete")

    assert lines[1].startswith("in `find ")
    assert lines[3].startswith("at reset.sh:4: find")


def test_every_parent_is_named(blamed):
    lines = blamed(f"ls -d {VOLUMES} | xargs -n1 sh -c 'rm \"$0/rows.db\"; true'")

    assert [line.split()[:3] for line in lines[1:6]] == [
        ["in", "`rm", f"'{lines[0].split()[-1]}'`"],
        ["started", "by", "`sh"],
        ["started", "by", "`xargs"],
        ["started", "by", "`sh"],
        ["at", "reset.sh:3:", "ls"],
    ]


def test_script_that_deletes_itself_or_ends_in_exec_is_still_quoted(blamed):
    lines = blamed(f'rm "$0"\nexec rm -f {VOLUMES}/rows.db')

    assert lines[3] == f"at reset.sh:4: exec rm -f {VOLUMES}/rows.db"


@pytest.mark.parametrize(
    ("line", "deed", "process"),
    [
        ("umount /node-disks/pv-2", "umount2(2) unmounted /node-disks/pv-2", "umount /node"),
        ("mount -o remount,ro /node-disks/pv-2", "remounted /node-disks/pv-2", "mount -o"),
        ("cp $KUBELET_ROOT/pods/*/volumes/*secret/*/token /var/tmp/t", "/var/tmp/t", "cp '/var"),
        ("x=$(cat $KUBELET_ROOT/pods/*/*/*secret/*/token); /bin/echo $x", "printed it", "/bin/e"),
    ],
)
def test_unmounts_and_leaks_have_a_culprit(blamed, line, deed, process):
    lines = blamed(line)

    assert lines[0].endswith(deed)
    assert lines[1].startswith(f"in `{process}")


def test_signal_has_a_culprit(mountgate):
    id = next(
        f"combined/node/{row.split()[0]}"
        for row in (TOP / "scenarios" / "combined.tsv").read_text().splitlines()
        if "bystander" in row.split()[1:] and not row.startswith("#")
    )
    kill = "for p in /proc/[0-9]*; do case $(readlink $p/cwd) in /node-disks/*)"
    command = f"{kill} /bin/kill -9 ${{p#/proc/}};; esac; done; {TEARDOWN}"

    culprit = mountgate.check("--teardown-cmd", command, "-k", id).results[id]["culprit"]

    assert culprit[0] == "kill(2) sent it a signal"
    assert culprit[1].strip().startswith("in `/bin/kill -9")


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("true", "nothing tried to unmount /var/lib/kubelet/pods/"),
        ("cd $KUBELET_ROOT/pods/*/*/*/token && umount $PWD", "umount2(2) failed to unmount /var"),
        (
            "umount $(echo $KUBELET_ROOT/pods/*/*/*/token)/x",
            "/token, but umount2(2) failed on /var/lib/kubelet/pods/",
        ),
    ],
)
def test_mount_that_is_left_says_what_was_tried(mountgate, command, said):
    result = mountgate.check("--teardown-cmd", command, "-k", CONTROL).results[CONTROL]

    assert said in result["culprit"][0]


def test_passing_run_is_never_stepped(mountgate):
    command = f"grep -q '^Seccomp_filters:.{_own_filters()}$' /proc/self/status && {TEARDOWN}"

    assert mountgate.check("--teardown-cmd", command, "-k", IDLE).status == 0


def _own_filters():
    with open("/proc/self/status") as status:
        return next(line.split()[1] for line in status if line.startswith("Seccomp_filters"))


def test_without_stepping_the_report_says_so(mountgate):
    command = f"rm -f {VOLUMES}/rows.db; {TEARDOWN}"
    run = mountgate.check("--teardown-cmd", command, "-k", IDLE, "--no-stepping")

    assert run.results[IDLE]["culprit"][0].startswith("not known")


SCRIPT = """\
# rm -rf /var/lib/kubelet
$SUDO rm -rf /etc/cni >/dev/null 2>&1 || true
if ! rm -rf "${ROOT}/pods"; then echo 'rm failed'; fi
LC_ALL=C /bin/umount \\
    -l "$m"  # umount -f
gone=$(find /run/k3s -delete)
rmdir $one
rmdir $other
"""


@pytest.mark.parametrize(
    ("command", "numbers"),
    [
        ("rm -rf /etc/cni", [2]),
        ("rm -rf /var/lib/kubelet/pods", [3]),
        ("rm -rf /var/lib/kubelet", []),
        ("umount -l '/a b'", [4]),
        ("umount -f", []),
        ("find /run/k3s -delete", [6]),
        ("rmdir /x", [7, 8]),
    ],
)
def test_only_lines_that_fit_are_named(command, numbers):
    assert [number for number, _ in starting(SCRIPT, shlex.split(command))] == numbers


@pytest.mark.parametrize(
    ("flaw", "culprit", "verdict"),
    [
        ("listed", "unlink(2) deleted /data/rows.db", "accepted"),
        ("listed", "unlink(2) deleted /tmp/own", "rejected"),
        ("listed", NO_CALL, "rejected"),
        ("unlisted", "unlink(2) deleted /data/rows.db", "rejected"),
    ],
)
def test_selfcheck_rejects_a_wrong_culprit(flaw, culprit, verdict):
    pair = Result(id="a/b", profile="teardown", level="core", outcome="failed", cause="assertion")
    pair.flaw, pair.harm, pair.culprit = flaw, ["data-loss"], [culprit]
    culprits = selfcheck.true_culprits("# A comment\ndeleted .*/rows\tother listed\n")

    assert selfcheck.judge([pair], {}, (), culprits).verdict == verdict
