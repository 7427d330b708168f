"""--csi-file-server and mounts that die, as the maintainer of a plugin meets them."""

import textwrap

import pytest

from mountgate.node.kernel import syscalls
from mountgate.node.shares import arguments
from tests.commandline import COMMAND, PYTHON, TOP, Mountgate, after, needs_root

pytestmark = pytest.mark.shares

REFERENCE = f"{PYTHON} -m mountgate.builtin.csi_plugin --shares"
FUSE = f"{PYTHON} {TOP}/tests/fuse_plugin.py"
VOLUMES = TOP / "fixtures/manifests/csi-shares.yaml"
ROW = "csi-shares/share/"
STAND_IN = "a FUSE mount was a stand-in for the kernel's cifs client"


def check(mountgate, command, select, *more, server="cifs", volumes=VOLUMES):
    served = ("--csi-file-server", server) if server else ()
    return mountgate.check(
        *("--csi-cmd", command, "--csi-volume", volumes, *served),
        *("--level", "strict", "-k", select, *more),
    )


def in_node(mountgate, server, script):
    """Run a shell script in a node that has a file server, and fail with its output if it fails."""
    volumes = VOLUMES if server == "cifs" else nfs_volumes(mountgate)
    (mountgate.directory / "script.sh").write_text(textwrap.dedent(script))
    (mountgate.directory / "test_own.py").write_text(
        "from mountgate.harness import scenario\n"
        "@scenario(profile='csi', level='core')\n"
        "def test_script(csi):\n"
        "    'The script succeeds.'\n"
        "    command = csi.machine.surroundings.command('sh -ex script.sh')\n"
        "    process = csi.sandbox.spawn(command, talks=False)\n"
        "    assert process.wait(60) == 0, process.stderr.decode()\n"
    )
    run = check(
        mountgate, REFERENCE, "own/script", "--scenarios", ".", server=server, volumes=volumes
    )
    assert run.ids("passed") == {"own/script"}, run.results["own/script"]["message"]


def nfs_volumes(mountgate):
    path = mountgate.directory / "nfs.yaml"
    path.write_text(VOLUMES.read_text().replace("//files.example.test", "nfs.example.test:"))
    return path


def test_every_form_of_report_names_the_stand_in(mountgate):
    run = check(mountgate, REFERENCE, "001-plain", "--junit", "r.xml", "--html", "r.html")

    assert run.status == 0, run.text
    stored = [(mountgate.directory / name).read_text() for name in ("r.xml", "r.html")]
    for text in (" ".join(run.stdout.split()), run.report["reason"], *stored):
        assert STAND_IN in text.replace("&#39;", "'").replace("&apos;", "'")


def test_report_on_the_reference_names_the_stand_in(mountgate):
    run = mountgate.check("-k", f"{ROW}001-plain")

    assert "a stand-in for the kernel's cifs client" in " ".join(run.stdout.split())


def test_sound_plugin_for_nfs_is_accepted(mountgate):
    select = "(csi-shares and (dead or password)) or csi-pods or csi-flags or persistent-stage-kill"

    run = check(mountgate, REFERENCE, select, server="nfs", volumes=nfs_volumes(mountgate))

    assert run.status == 0, run.text
    assert {
        f"{ROW}008-dead-before-stage",
        "csi-pods/pods-outlive-the-plugin/persistent-killed",
        "csi-flags/mount-flags-are-not-ignored/persistent",
        "csi-faults/staging-recovers/persistent-stage-kill",
    } <= run.ids("passed")


def test_deletion_on_the_server_is_lost_data(mountgate):
    run = check(mountgate, f"{REFERENCE} empties-busy-shares", f"{ROW}007-busy")

    assert run.status == 1
    assert run.results[f"{ROW}007-busy"]["harm"] == ["data-loss"]
    assert "is gone from the file server" in run.results[f"{ROW}007-busy"]["message"]


def test_wait_for_a_hung_server_is_cut_short_and_loses_no_data(mountgate):
    run = check(mountgate, f"{REFERENCE} looks-before-unmounting", "004-hung", "--timeout", "10")

    result = run.results[f"{ROW}004-hung"]
    assert "did not answer NodeUnpublishVolume in 2 s" in result["message"]
    assert (result["hazards"], result["harm"]) == (["a server or daemon that hangs"], [])


def test_sound_fuse_plugin_is_accepted(mountgate):
    run = check(mountgate, FUSE, "csi-shares and 01", server=None)

    assert run.status == 0, run.text
    rows = ("010-dead-under-pod", "013-restart-second-pod", "019-hung-second-pod")
    assert {ROW + row for row in rows} <= run.ids("passed")
    assert f"{ROW}012-stale-second-pod" in run.ids("unsupported")
    assert "stand-in" not in run.report["reason"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("011-dead-second-pod", "ENOTCONN"),
        ("013-restart-second-pod", "ENOTCONN"),
        ("019-hung-second-pod", "a mount that does not answer"),
    ],
)
def test_fuse_plugin_that_binds_a_broken_mount_is_rejected(mountgate, row, words):
    run = check(mountgate, f"{FUSE} trusts-used-staging", ROW + row, server=None)

    result = run.results[ROW + row]
    assert run.status == 1
    assert "said OK to a new pod" in result["message"]
    assert words in result["message"]
    assert not result["harm"]


def test_plugin_that_is_its_own_daemon_is_restarted_and_never_stopped(mountgate):
    run = check(mountgate, f"{FUSE} is-its-own-daemon", "002-dead or 004-hung", server=None)

    assert run.status == 0, run.text
    assert run.ids("passed") == {f"{ROW}002-dead"}
    assert run.ids("unsupported") == {f"{ROW}004-hung"}


def test_file_server_works_in_a_user_namespace(tmp_path):
    run = check(Mountgate(tmp_path, ("unshare", "-Ur", *COMMAND)), REFERENCE, "003-stale")

    assert run.ids("passed") == {f"{ROW}003-stale"}, run.text


@needs_root
def test_without_access_to_fuse_the_run_is_inconclusive(tmp_path):
    script = "mount --bind /dev/fuse /dev/fuse; mount -o remount,bind,nodev /dev/fuse"
    mountgate = after(f'{script}; exec unshare -Ur "$@"', tmp_path)
    plugin = ("--csi-cmd", REFERENCE, "--csi-volume", VOLUMES, "--csi-file-server", "cifs")

    own, builtin = (mountgate("check", *each, "-k", "003-stale") for each in (plugin, ()))

    assert (own.status, builtin.status) == (3, 3), own.text + builtin.text
    assert "--csi-file-server needs access to /dev/fuse. Run it with sudo." in own.text
    assert "did not have access to /dev/fuse" in builtin.text


def test_plugin_without_shares_leaves_them_out(mountgate):
    command = REFERENCE.removesuffix(" --shares")
    volumes = VOLUMES.with_name("csi-volumes.yaml")

    run = check(mountgate, command, "csi-shares or volume-comes", server=None, volumes=volumes)

    assert run.status == 0, run.text
    assert run.ids("unsupported") == {id for id in run.results if id.startswith("csi-shares")}
    assert "--csi-file-server" in run.report["reason"]


def test_nfs_share_is_an_ordinary_directory(mountgate):
    in_node(
        mountgate,
        "nfs",
        """
        cd /mnt; mkdir a b
        mount -t nfs -o vers=4.1,hard any.example.test:/ex/port a
        mount -t nfs4 -o ro,noexec ANY.example.test:/ex b
        mkdir -p a/d/e; seq 200000 > a/d/e/f; seq 200000 | cmp - b/port/d/e/f
        (cd a/d/e; mv /mnt/a/d /mnt/a/moved; echo more >> f; test "$(tail -1 f)" = more)
        ln a/moved/e/f a/hard; ln -s hard a/soft; mkfifo a/pipe; truncate -s 2 a/soft
        chown 0:0 a/hard; chmod 640 a/hard; touch -d @1000 a/hard
        test "$(stat -Lc '%s %a %h %Y' b/port/soft) $(cat a/hard)" = '2 640 2 1000 1'
        (cd a/moved; touch $(seq 500)); test $(ls b/port/moved | wc -l) = 501
        touch b/new 2>&1 | grep Read-only
        grep '/mnt/b ro,noexec.* fuse.nfs4 ANY.example.test:/ex ' /proc/self/mountinfo
        rm -r a/*; test -z "$(ls b/port)"
        umount a b
        mount -t nfs no-colon a 2>&1 | grep 'is not of the form SERVER:/PATH'
        """,
    )


def test_cifs_share_shows_the_modes_of_its_options_and_hides_its_password(mountgate):
    in_node(
        mountgate,
        "cifs",
        """
        cd /mnt; mkdir a
        mount -t cifs -o credentials=/missing //host/share a 2>&1 | grep 'No such file'
        mount -t cifs -o username=me,password=hunter2,file_mode=0664,dir_mode=0770 //host/share a
        touch a/file; chmod 600 a/file
        test "$(stat -c %a a a/file | xargs)" = '770 664'
        test -z "$(grep hunter2 /proc/self/mountinfo)"
        """,
    )


@pytest.mark.parametrize(
    ("protocol", "line", "words"),
    [
        ("nfs", "host:/a/../../.. /mnt", "not of the form"),
        ("nfs", "..:/a /mnt", "not of the form"),
        ("cifs", "//host /mnt", "//SERVER/SHARE"),
        ("cifs", "//host/share", "a mount point"),
        ("cifs", "//host/share /mnt -o file_mode=9", "file_mode"),
        ("cifs", "//host/share /mnt -o gid=-1", "gid"),
        ("cifs", "//host/share /mnt -x", "-x"),
    ],
)
def test_helper_refuses_what_makes_no_sense(protocol, line, words):
    with pytest.raises(ValueError, match=words):
        arguments.parse(protocol, line.split())


def test_last_option_wins():
    wanted = arguments.parse("nfs", ["[fd00::1]:/a", "/mnt", "-o", "ro,noexec,rw,nosuid,exec"])

    assert (wanted.directory, wanted.flags) == ("[fd00::1]//a", syscalls.MS_NOSUID)
