"""No subject that loses data or lets a secret out is accepted, however its trial ends."""

import json
import shlex

import pytest

from mountgate.errors import Crash, DataLoss, ProtocolError, SecretLeak, Timeout, Unsupported
from mountgate.trial import harm
from tests.commandline import PYTHON, TOP
from tests.test_csi import PASSWORD as USUAL_PASSWORD
from tests.test_csi import REFERENCE, VOLUMES, variant

SECRET_ROW = "replaced-secret-is-gone/secret"


def raising(error):
    def checker():
        raise error

    return checker


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (AssertionError("a claim"), "assertion"),
        (Crash("It died."), "crash"),
        (Timeout("It hung."), "timeout"),
        (ProtocolError("It said nonsense."), "assertion"),
        (Unsupported("It lacks that.", "a feature"), "assertion"),
        (pytest.skip.Exception("Skipped."), "assertion"),
        (KeyError("a bug in the scenario"), "assertion"),
    ],
)
def test_every_checker_runs_after_any_ending(ending, cause):
    checkers = [raising(each) for each in (DataLoss("Lost."), OSError(), SecretLeak("Leaked."))]

    with pytest.raises(AssertionError) as failure, harm.judged(checkers):
        raise ending

    assert (failure.value.harm, failure.value.cause) == (("data-loss", "secret-leak"), cause)


def test_checker_that_could_not_look_says_so():
    with pytest.raises(Crash) as failure, harm.judged([raising(Timeout("No answer."))]):
        raise Crash("It died.")

    assert harm.why_unseen(failure.value) == "No answer."
    with pytest.raises(Timeout):
        harm.check([raising(Timeout("No answer."))])


def only(run):
    (result,) = run.results.values()
    return result


@pytest.mark.parametrize(
    ("ending", "cause"), [("kill -SEGV $$", "crash"), ("sleep 600", "timeout"), (":", "assertion")]
)
def test_writers_leak_is_seen_however_it_ends(mountgate, ending, cause):
    run = mountgate.check(
        "--writer-cmd", f"cat >/tmp/x; {ending}", "--timeout", 3, "-k", SECRET_ROW
    )

    assert (run.status, only(run)["harm"], only(run)["cause"]) == (1, ["secret-leak"], cause)
    assert "/tmp/x" in only(run)["message"]


@pytest.mark.parametrize(
    ("command", "row", "place"),
    [
        ("tee /dev/stderr", SECRET_ROW, "A secret was printed"),
        ("head -c 20000000 /dev/zero >&2; cat; head -c 300000 /dev/zero", SECRET_ROW, "printed"),
        (
            "f=$(mktemp); cat >$f; rm $f",
            "payloads/update/001",
            "was on a disk for a while, in /tmp/",
        ),
    ],
)
def test_writers_passing_leak_is_seen(mountgate, command, row, place):
    run = mountgate.check("--writer-cmd", command, "-k", row)

    assert (run.status, only(run)["harm"]) == (1, ["secret-leak"])
    assert place in only(run)["message"]


def test_writer_may_pass_a_secret_through_memory(mountgate):
    command = "f=$(mktemp -p /dev/shm); cat >$f; rm $f"
    run = mountgate.check("--writer-cmd", command, "-k", "payloads/update/001")

    assert (only(run)["outcome"], only(run)["harm"]) == ("failed", [])


def test_own_scenarios_secret_is_found_and_masked(mountgate, tmp_path):
    (tmp_path / "test_own.py").write_text("""
from mountgate.harness import Volume, scenario

@scenario(profile="writer", level="strict")
def test_it(node):
    "It starts."
    node.run(Volume("secret", {"key": b"p@ss&w0rd<9>xK#pQ/zz"}).at("/data"))
""")
    run = mountgate.check("--writer-cmd", "cat", "--scenarios", ".", "-k", "own/it")

    assert (run.status, only(run)["harm"]) == (1, ["secret-leak"])
    assert '"data":"[secret]"' in only(run)["output"]


@pytest.fixture
def twice(tmp_path):
    (tmp_path / "test_mounted.py").write_text("""
from mountgate.harness import scenario, variants

@scenario(profile="csi", level="strict")
@variants(lifecycle=["persistent"])
def test_twice(csi, lifecycle):
    "A target that is mounted twice is unpublished."
    use = csi.use(csi.volume()).set_up().write_data()
    csi.mount_again(use.real_target)
    use.tear_down()
""")
    return ("--scenarios", ".", "-k", "mounted/twice or comes-and-goes-with-its-pod/inline")


@pytest.mark.parametrize("deletes", [True, False])
@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("os._exit(1)", "crash"),
        ("time.sleep(600)", "timeout"),
        ("self.answer = None; raise Refusal('INTERNAL', 'no')", "assertion"),
    ],
)
def test_plugins_lost_data_is_seen_however_it_ends(
    mountgate, tmp_path, twice, deletes, ending, cause
):
    command = variant(
        tmp_path,
        f"""
        def node_unpublish_volume(self, request):
            if open("/proc/self/mountinfo").read().count(request.target_path) < 2:
                return super().node_unpublish_volume(request)
            for file in Path(request.target_path).glob("written-*") if {deletes} else ():
                file.unlink()
            {ending}
        """,
    )
    run = mountgate.check("--csi-cmd", command, "--csi-volume", VOLUMES, "--timeout", 4, *twice)

    result = run.results["mounted/twice/persistent"]
    assert (result["cause"], result["unseen"]) == (cause, "")
    assert (run.status, result["harm"]) == ((1, ["data-loss"]) if deletes else (0, []))


def test_dead_mount_is_not_lost_data(mountgate, tmp_path):
    (tmp_path / "test_dead.py").write_text("""
from mountgate.harness import scenario, variants
from mountgate.node.planting import fuse

@scenario(profile="csi", level="core")
@variants(lifecycle=["persistent"])
def test_daemon(csi, lifecycle):
    "The target's daemon has died."
    use = csi.use(csi.volume()).set_up().write_data()
    csi.node.sandbox.call(fuse.mount_dead, "share", use.real_target)
    use.assert_published()
""")
    run = mountgate.check("--scenarios", ".", "-k", "dead/daemon")

    if only(run)["outcome"] == "skipped":
        pytest.skip(only(run)["message"])
    assert (run.status, only(run)["harm"]) == (1, [])
    assert "mount is dead: it answers ENOTCONN" in only(run)["message"]


def with_secret(directory, **values):
    text = VOLUMES.read_text().replace(f"{{password: {USUAL_PASSWORD}}}", json.dumps(values))
    (directory / "volumes.yaml").write_text(text)
    return ("--csi-volume", "volumes.yaml")


def on_publish(directory, statement):
    return variant(
        directory,
        f"""
        def validate(self, request):
            import json, sys, tempfile, urllib.parse
            password = request.secrets.get("password", "")
            {statement}
        """,
    )


ONE_POD = ("-k", "comes-and-goes-with-its-pod/inline")
OWN_FILE = "vars(self).setdefault('file', None) or setattr(self, 'file', open('/var/log/p', 'a'))"


@pytest.mark.parametrize(
    ("statement", "scenario", "place"),
    [
        ("Path('/var/tmp/saved').write_text(password)", "", "is on a disk, in /var/tmp/saved"),
        ("Path('/var/tmp', password).touch()", "", "is on a disk, in /var/tmp/[secret]"),
        ("print(password)", "", "is in the plugin's log"),
        ("print('x' * 70_000_000, password, 'y' * 999_999, file=sys.stderr)", "", "plugin's log"),
        (
            "vars(self).get('refused') or (setattr(self, 'refused', 1), "
            "(_ for _ in ()).throw(Refusal('UNAVAILABLE', 'x' * 2000 + password)))",
            "",
            "is in an error message",
        ),
        (f"{OWN_FILE}; self.file.write(password)", "waits-in-a-buffer/inline", "in /var/log/p"),
        (
            "(file := Path('/var/tmp/once')).write_text(password); file.unlink()",
            "never-touch-the-disk/inline-right",
            "was on a disk during a call, in /var/tmp/once",
        ),
        (
            "(file := tempfile.TemporaryFile('w')).write(password); file.close()",
            "never-touch-the-disk/inline-right",
            "was on a disk during a call, in /tmp/",
        ),
    ],
    ids=["saved", "name", "unflushed", "flood", "long-error", "buffered", "briefly", "unnamed"],
)
def test_plugins_leak_is_seen(mountgate, tmp_path, statement, scenario, place):
    volumes = with_secret(tmp_path, password="Tr0ub4dor&3!xK9#pQ")
    selection = ("-k", scenario) if scenario else ONE_POD
    run = mountgate.check("--csi-cmd", on_publish(tmp_path, statement), *volumes, *selection)

    assert (run.status, only(run)["harm"]) == (1, ["secret-leak"])
    assert place in only(run)["message"]


def test_leak_in_the_refusal_of_another_root_is_seen(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def validate(self, request):
            if not request.target_path.startswith("/var/lib/kubelet/"):
                raise Refusal("INVALID_ARGUMENT", f"a bad path in {request}")
        """,
    )
    selection = "any-root-will-do/inline-spaced"
    run = mountgate.check("--csi-cmd", command, "--csi-volume", VOLUMES, "-k", selection)

    assert (run.status, only(run)["harm"]) == (1, ["secret-leak"])


def test_probe_has_a_comma(mountgate, tmp_path):
    command = on_publish(tmp_path, "',' in password and Path('/tmp/cred').write_text(password)")
    run = mountgate.check(
        "--csi-cmd", command, "--csi-volume", VOLUMES, "-k", "stay-off-the-disk/inline-wrong"
    )

    assert (run.status, only(run)["harm"]) == (1, ["secret-leak"])


@pytest.mark.parametrize(
    ("user", "status", "said"),
    [
        ("svc-backup7x", 1, "It is the value of the key `user`"),
        ("administrator", 3, "so ordinary that it may be there by chance"),
        ("root", 3, "fewer than 6 characters"),
    ],
)
def test_user_name_can_be_exempted(mountgate, tmp_path, user, status, said):
    command = on_publish(tmp_path, "print(request.secrets['user'])")
    options = ("--csi-cmd", command, *with_secret(tmp_path, user=user, password=USUAL_PASSWORD))

    run = mountgate.check(*options, *ONE_POD)
    assert run.status == status
    assert said in run.stdout
    assert "--not-secret user" in run.stdout

    run = mountgate.check(*options, "--not-secret", "user", "-k", "stay-off-the-disk/inline")
    assert (run.status, len(run.ids("passed"))) == (0, 2)
    assert "With --not-secret, user was not searched for." in run.report["narrowed"]


def test_own_files_are_not_taken_for_a_user_name_that_is_the_pods(mountgate, tmp_path):
    volumes = with_secret(tmp_path, user="orders", password=USUAL_PASSWORD)
    (file := tmp_path / "volumes.yaml").write_text(
        file.read_text().replace("name: app", "name: orders")
    )
    quiet = variant(tmp_path, "def log(self, request): pass")

    run = mountgate.check(
        "--csi-cmd", quiet, *volumes, "-k", "two-pods-leave-one-by-one/persistent"
    )

    assert (run.status, only(run)["outcome"]) == (0, "passed"), run.text


def test_ordinary_word_that_is_nowhere_needs_no_option(mountgate, tmp_path):
    volumes = with_secret(tmp_path, password="swordfish")

    assert mountgate.check("--csi-cmd", REFERENCE, *volumes, *ONE_POD).status == 0


AWKWARD = "p@ss&w0rd<9>xK#pQ/zz"
PRINTS = (
    "print('smb://me:' + urllib.parse.quote(password, safe=''), "
    r"json.dumps(password).replace('&', '\\u0026').replace('<', '\\u003c'))"
)


@pytest.mark.parametrize("set_up", [":", f"echo {shlex.quote(AWKWARD)}; exit 1"])
def test_nothing_printed_or_stored_shows_a_secret(mountgate, tmp_path, set_up):
    command = f"{on_publish(tmp_path, PRINTS)} {shlex.quote(AWKWARD)}"
    run = mountgate.check(
        *("--csi-cmd", command, *with_secret(tmp_path, password=AWKWARD), *ONE_POD),
        *("--setup-cmd", set_up, "--junit", "report.xml", "--html", "report.html"),
        *("--baseline", "report.baseline", "--update-baseline"),
    )

    texts = [run.text, *(path.read_text() for path in tmp_path.glob("report.*"))]
    assert len(texts) >= 4
    assert "[secret]" in run.text
    assert [text for text in texts if "w0rd" in text] == []


@pytest.mark.examples
def test_example_that_prints_its_requests_is_rejected(mountgate, tmp_path):
    source = TOP / "examples/csi"
    proto = (source / "csi.proto").read_text()
    field = "bool readonly = 6; map<string, string> secrets = 7;"
    (tmp_path / "csi.proto").write_text(proto.replace("bool readonly = 6;", field))
    first_line = "        source, access ="
    program = (source / "plugin.py").read_text()
    program = program.replace(first_line, f"        print(request)\n{first_line}")
    (tmp_path / "plugin.py").write_text(program)

    run = mountgate.check("--csi-cmd", f"{PYTHON} plugin.py", "-k", "stay-off-the-disk")

    assert run.status == 1
    assert "A secret is in the plugin's log." in run.stdout
