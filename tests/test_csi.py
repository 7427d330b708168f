"""--csi-cmd, as a plugin's maintainer uses it."""

import importlib
import shlex

import pytest

from mountgate.csi import volume_file
from mountgate.errors import UsageError
from tests.commandline import PYTHON, TOP
from tests.csi_calls import variant

REFERENCE = f"{PYTHON} -m mountgate.builtin.csi_plugin"
EXAMPLE = f"{PYTHON} {TOP / 'examples/csi/plugin.py'}"
VOLUMES = TOP / "fixtures/manifests/csi-volumes.yaml"
ONE_POD = "volume-comes-and-goes-with-its-pod/inline"
PASSWORD = "k7Qz-9fXw-2LmP-5vRt-8hNc"


@pytest.fixture
def example():
    for module in ("grpc", "grpc_tools.protoc"):
        importlib.import_module(module)  # Bytecode that a node writes is not kept.
    return EXAMPLE


def judged(mountgate, command, *options, select=ONE_POD):
    return mountgate.check("--csi-cmd", command, "--csi-volume", VOLUMES, "-k", select, *options)


@pytest.mark.examples
def test_example_is_accepted_at_strict(mountgate, example):
    run = mountgate.check("--csi-cmd", example, "--level", "strict")

    assert run.status == 0, run.text
    assert "csi-faults/publish-recovers/persistent-kill" in run.ids("passed")
    assert "does not offer staging" in run.report["reason"]


def test_mount_that_does_nothing_is_rejected(mountgate, example):
    hide = "printf '#!/bin/sh\\n' >/run/mountgate/bin/mount && chmod +x /run/mountgate/bin/mount"
    run = mountgate.check("--csi-cmd", example, "--setup-cmd", hide, "-k", "comes-and-goes")

    assert run.status == 1
    assert "NodePublishVolume said OK, but nothing is mounted on the target." in run.stdout


def test_failure_names_its_step(mountgate):
    options = ("--level", "strict")
    run = judged(
        mountgate,
        f"{REFERENCE} fills-after-mounting",
        *options,
        select="/publish-recovers/inline-kill",
    )

    (result,) = run.results.values()
    assert result["message"].startswith("After a kill before `create TARGET/greeting` (step")
    assert (run.status, result["method"]) == (1, "stepping")


def test_without_stepping_faults_are_not_judged(mountgate):
    selection = f"{ONE_POD} or /publish-recovers/inline-kill or touch-the-disk/inline-right"
    run = judged(mountgate, REFERENCE, "--no-stepping", select=selection)

    assert (run.status, len(run.ids("passed"))) == (3, 1)
    assert "Skipped 2 scenarios" in run.report["reason"]
    assert "Run it without --no-stepping." in run.report["reason"]


def test_plugin_has_its_own_mounts_but_for_the_root(mountgate, tmp_path):
    command = (
        f"mount -t tmpfs private /mnt && mount -t tmpfs shared $KUBELET_ROOT/plugins && {REFERENCE}"
    )
    run = mountgate(
        *("shell", f"csi-pods/{ONE_POD}", "--csi-cmd", command, "--csi-volume", VOLUMES),
        input="echo found: $(grep -o 'tmpfs \\(private\\|shared\\)' /proc/self/mountinfo)\n",
    )

    assert "found: tmpfs shared\n" in run.stdout


def test_plugin_that_wants_readonly_needs_no_file(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def get_plugin_capabilities(self, request):
            return messages.Capabilities()
        def validate(self, request):
            if not request.readonly:
                raise Refusal("INVALID_ARGUMENT", "readOnly must be true")
        """,
    )
    run = mountgate.check("--csi-cmd", command, "-k", "comes-and-goes")

    assert (run.status, run.ids("passed")) == (0, {f"csi-pods/{ONE_POD}"})


def test_content_may_differ_by_pod_and_by_call(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def fill(self, request, directory):
            super().fill(request, directory)
            (directory / "serial").write_text(os.urandom(8).hex())
            (directory / request.volume_context["csi.storage.k8s.io/pod.name"]).write_text("name")
            (directory / "generation").write_text("1")
        def republish(self, request):
            Path(request.target_path, "generation").write_text("2")
        """,
    )
    run = judged(mountgate, command, select="inline and (two-pods or containers-view)")

    assert (run.status, len(run.ids("passed"))) == (0, 2), run.text


def test_only_the_first_volume_being_filled_is_no_variation(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def fill(self, request, directory):
            if not hasattr(self, "has_filled"):
                self.has_filled = super().fill(request, directory)
        """,
    )
    run = judged(mountgate, command, select="two-pods-leave-one-by-one/inline")

    assert run.status == 1
    assert "greeting is missing in the target" in run.stdout


def test_ok_after_a_first_error_must_mean_mounted(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def node_publish_volume(self, request):
            if not os.path.exists(request.target_path):
                os.mkdir(request.target_path)
                raise Refusal("UNAVAILABLE", "the provider is starting")
        """,
    )
    run = judged(mountgate, command)

    assert run.status == 1
    assert "nothing is mounted" in run.stdout


def test_plugin_that_takes_no_new_connection_is_noticed(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def node_publish_volume(self, request):
            super().node_publish_volume(request)
            os.unlink(os.environ["CSI_ENDPOINT"].removeprefix("unix://"))
        """,
    )
    run = judged(mountgate, command)

    assert run.status == 1
    assert "UNAVAILABLE (no gRPC reply" in run.stdout


NONSENSE = """
import os, socket
server = socket.socket(socket.AF_UNIX)
server.bind(os.environ["CSI_ENDPOINT"].removeprefix("unix://"))
server.listen()
print("my own log", flush=True)
while True:
    with server.accept()[0] as client:
        if client.recv(1000):
            client.sendall(b"HTTP/1.1 400 Bad Request\\r\\n\\r\\n")
"""


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo my own log; exit 7", "exited with status 7 before it could listen"),
        ("echo my own log; ./absent", "a program was not found"),
        ("echo my own log; sleep 600", "It did not listen on $CSI_ENDPOINT"),
        (
            f"{PYTHON} -c {shlex.quote(NONSENSE)}",
            "GetPluginInfo answered UNAVAILABLE (no gRPC",
        ),
    ],
    ids=["exits", "absent", "never-listens", "nonsense"],
)
def test_plugin_that_does_not_start_is_inconclusive(mountgate, command, cause):
    run = judged(mountgate, command, "--timeout", 3)

    assert run.status == 3
    assert cause in run.report["reason"]
    assert "--- plugin.log\nmy own log" in run.report["notes"][0]


@pytest.mark.parametrize(
    ("action", "status", "cause"),
    [
        ("os._exit(2)", 1, "exited with status 2 instead of answering NodePublishVolume"),
        ("time.sleep(600)", 1, "did not answer NodePublishVolume in 5 s"),
        (
            "raise Refusal('NOT_FOUND', 'no class')",
            3,
            "NodePublishVolume answered NOT_FOUND (no class)",
        ),
    ],
)
def test_first_publish_that_goes_wrong_is_explained(mountgate, tmp_path, action, status, cause):
    command = variant(tmp_path, f"def validate(self, request): {action}")
    run = judged(mountgate, command, "--timeout", 5)

    (result,) = run.results.values()
    assert run.status == status
    assert cause in result["message"]
    assert '{"NodePublishVolume":' in result["output"]


def test_secrets_of_the_file_are_in_no_report(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def log(self, request):
            import base64
            text = str(getattr(request, "secrets", ""))
            print("sent", text, base64.b64encode(text.encode()), flush=True)
        def republish(self, request):
            raise Refusal("INTERNAL", f"cannot use {request.secrets}")
        """,
    )
    reports = ("--junit", "report.xml", "--html", "report.html")
    run = judged(mountgate, command, *reports, select="containers-view/inline")

    assert run.status == 1
    assert "A SECRET LEAKED" in run.report["reason"]
    assert "sent {'password': '[secret]'}" in run.stdout
    for text in (
        run.text,
        *((tmp_path / f"report.{x}").read_text() for x in ("json", "xml", "html")),
    ):
        assert PASSWORD[4:16] not in text


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("{name: credentials}\nstringData", "{name: other}\nstringData", 27, "not in this file"),
        ("{greeting: hello}", "{greeting: 1}", 26, "Quote the value"),
        ("        driver: reference.mountgate.test\n", "", 25, "`driver` is missing"),
        ("[Ephemeral, Persistent]", "[Persistent]", 7, "needs Ephemeral"),
        ("stringData: {password: ", "data: {password: ", 12, "not valid base64"),
        ("kind: Pod", "kind: [Pod", 16, "Broken YAML"),
    ],
)
def test_unusable_file_is_refused_with_its_line(tmp_path, old, new, line, cause):
    (path := tmp_path / "volumes.yaml").write_text(VOLUMES.read_text().replace(old, new))

    with pytest.raises(UsageError, match=f"volumes.yaml:{line}: .*{cause}") as refusal:
        volume_file.read(str(path))

    assert PASSWORD not in str(refusal.value)


def test_file_as_windows_saves_it_gives_the_same_volumes(tmp_path):
    (path := tmp_path / "volumes.yaml").write_bytes(VOLUMES.read_bytes())
    clean = volume_file.read(str(path))
    path.write_text(VOLUMES.read_text(), encoding="utf-16", newline="\r\n")

    assert volume_file.read(str(path)) == clean


def test_static_volume_is_used_as_it_is_written(mountgate, tmp_path):
    (tmp_path / "static.yaml").write_text("""
kind: PersistentVolume
spec:
  accessModes: [ReadWriteMany]
  csi: {driver: reference.mountgate.test, volumeHandle: share}
""")
    run = mountgate.check(
        *("--csi-cmd", REFERENCE, "--csi-volume", "static.yaml"),
        *("--setup-cmd", "mkdir -p /var/lib/reference-csi/share"),
        *("-k", "persistent and (two-pods or reboot or volumes-are-separate)"),
    )

    assert (run.status, len(run.ids("passed"))) == (0, 2), run.text
    assert "1 scenario: the implementation does not offer a second volume" in run.report["reason"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--csi-volume", VOLUMES], "--csi-volume needs --csi-cmd"),
        (["--csi-cmd", "true", "--csi-volume", "absent.yaml"], "cannot read absent.yaml"),
        (
            ["--csi-cmd", "true", "--csi-volume", TOP / "action.yml"],
            "action.yml:1: There is no CSI",
        ),
        (
            ["--csi-cmd", EXAMPLE, "--csi-volume", VOLUMES],
            "csi-volumes.yaml:25: This volume is for",
        ),
    ],
)
def test_wrong_usage(mountgate, options, cause):
    run = mountgate("check", *options)

    assert run.status == 2
    assert cause in run.stderr


def test_provider_may_start_late_and_log_much(mountgate, tmp_path):
    provider = """
        sleep 2; mkfifo /run/asked /run/answered; touch /run/ready
        while read _ </run/asked; do head -c 40000 /dev/zero; echo >/run/answered; done
    """
    command = variant(
        tmp_path,
        """
        def fill(self, request, directory):
            os.stat("/run/ready")
            Path("/run/asked").write_text("\\n")
            Path("/run/answered").read_text()
        """,
    )
    run = judged(mountgate, command, "--setup-cmd", f"({provider}) &", select="no-mounts/inline")

    assert (run.status, len(run.ids("passed"))) == (0, 1), run.text


def test_volume_is_attached_if_the_plugin_attaches(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def controller_get_capabilities(self, request):
            return messages.Capabilities.of(messages.CREATES_VOLUMES, messages.ATTACHES_VOLUMES)
        def controller_publish_volume(self, request):
            return messages.Attached({"device": request.node_id})
        def validate(self, request):
            if request.publish_context != {"device": "localhost"}:
                raise Refusal("FAILED_PRECONDITION", "it is not attached")
        """,
    )
    run = mountgate.check("--csi-cmd", command, "-k", "comes-and-goes-with-its-pod/persistent")

    assert (run.status, len(run.ids("passed"))) == (0, 1), run.text


def test_unsupported_ending_hides_no_harm(mountgate, tmp_path):
    command = variant(
        tmp_path,
        """
        def validate(self, request):
            if "mountgate" in request.secrets:
                raise Refusal("INVALID_ARGUMENT", f"unknown key in {request.secrets}")
        """,
    )
    run = judged(mountgate, command, select="secrets-go-with-their-volume")

    assert run.status == 1
    assert "A secret is in an error message" in run.stdout


def test_restarted_plugin_sees_no_covered_copy_of_a_mount(mountgate, tmp_path):
    """A root that is bound onto itself lists each mount twice, but not in a container."""
    (tmp_path / "test_own.py").write_text(
        """
from mountgate.harness import Layout, scenario, variants

@scenario(profile="csi", level="core")
@variants(lifecycle=["persistent"], root=[Layout.SELF_BIND])
def test_restart(csi, lifecycle, root):
    "It unpublishes after a restart."
    use = csi.use(csi.volume()).set_up()
    csi.restart_plugin()
    use.tear_down()
"""
    )

    run = mountgate.check("--scenarios", ".", "-k", "own/restart")

    assert (run.status, len(run.ids("passed"))) == (0, 1), run.text
