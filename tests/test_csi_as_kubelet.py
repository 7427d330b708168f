"""What the volume file and a plugin's answers change in our calls, as they do in the kubelet's."""

import json
from dataclasses import replace

import pytest

from mountgate.csi import hints, messages, volume_file
from mountgate.csi.requests import TOKEN, Requests
from mountgate.errors import UsageError
from tests.commandline import TOP
from tests.csi_calls import PLUGIN, names, record, variant

VOLUMES = (TOP / "fixtures/manifests/csi-volumes.yaml").read_text()
STATIC = """
kind: PersistentVolume
spec:
  accessModes: [MODE]
  csi: {driver: reference.mountgate.test, volumeHandle: share}
"""
CLAIMING = """
---
kind: Pod
spec:
  volumes: [{name: data, persistentVolumeClaim: {claimName: data, readOnly: true}}]
"""
SHARE = ("--setup-cmd", "mkdir -p /var/lib/reference-csi/share")
ONE_POD = "volume-comes-and-goes-with-its-pod"
LOGGED = """
import os
from pathlib import Path

from mountgate.harness import scenario, variants


@scenario(profile="csi", level="core")
@variants(lifecycle=["persistent"])
def test_calls_are_logged(csi, lifecycle):
    '''One pod comes and goes.'''
    csi.delete(csi.run(csi.use(csi.volume())))
    Path(os.environ["RECORD"]).write_text(csi.plugin.log())
"""


def with_driver(*fields):
    return VOLUMES.replace("podInfoOnMount: true", "\n  ".join(("podInfoOnMount: true", *fields)))


def read(directory, text):
    (directory / "volumes.yaml").write_text(text)
    return volume_file.read(str(directory / "volumes.yaml"))


def requests_for(file, offered=(), **changes):
    source = replace(file.sources["persistent"], **changes)
    return Requests("/root", frozenset(offered), source, "data", file.settings, "uid", {})


def check(mountgate, directory, plugin, volumes, *options):
    (directory / "volumes.yaml").write_text(volumes)
    return mountgate.check("--csi-cmd", plugin, "--csi-volume", "volumes.yaml", *options)


@pytest.mark.parametrize(("in_secrets", "status"), [("true", 0), ("false", 1)])
def test_logging_the_context_leaks_only_tokens_that_are_in_it(
    mountgate, tmp_path, in_secrets, status
):
    plugin = variant(
        tmp_path,
        f"""
        def validate(self, request):
            print(request.volume_context, flush=True)
            assert {TOKEN!r} in str(request)
        """,
    )
    fields = "tokenRequests: [{audience: vault}]", f"serviceAccountTokenInSecrets: {in_secrets}"

    run = check(mountgate, tmp_path, plugin, with_driver(*fields), "-k", f"{ONE_POD}/inline")

    assert run.status == status, run.text
    assert ("SECRET LEAKED" in run.stdout) == bool(status)


@pytest.mark.parametrize(
    ("volumes", "expected"),
    [
        (STATIC.replace("MODE", "ReadOnlyMany"), False),
        (
            STATIC.replace("MODE", "ReadWriteMany").replace("share}", "share, readOnly: true}"),
            False,
        ),
        (STATIC.replace("MODE", "ReadWriteMany") + CLAIMING, True),
        ("kind: StorageClass\nprovisioner: any\n" + CLAIMING, True),
    ],
    ids=["access-mode", "volume", "claim", "class"],
)
def test_only_the_pods_claim_makes_a_publish_readonly(tmp_path, volumes, expected):
    assert requests_for(read(tmp_path, volumes)).publish().readonly is expected


@pytest.mark.parametrize(
    ("policy", "offered", "changes", "expected"),
    [
        ("ReadWriteOnceWithFSType", (), {"fs_type": "ext4"}, 7),
        ("ReadWriteOnceWithFSType", (), {}, None),
        ("ReadWriteOnceWithFSType", (), {"fs_type": "nfs", "access_mode": "ReadWriteMany"}, None),
        ("File", (), {"access_mode": "ReadWriteMany"}, 7),
        ("File", (), {"read_only": True}, None),
        ("File", (messages.APPLIES_MOUNT_GROUP,), {}, None),
        ("None", (), {"fs_type": "ext4"}, None),
    ],
)
def test_policy_decides_who_applies_the_fs_group(tmp_path, policy, offered, changes, expected):
    volumes = with_driver(f"fsGroupPolicy: {policy}").replace(
        "  containers:", "  securityContext: {fsGroup: 7}\n  containers:"
    )

    assert requests_for(read(tmp_path, volumes), offered, **changes).group_to_apply == expected


def test_unknown_policy_is_refused_with_its_line(tmp_path):
    with pytest.raises(UsageError, match=r"volumes.yaml:7: `fsGroupPolicy`.*'Files'"):
        read(tmp_path, with_driver("fsGroupPolicy: Files"))


TEMPLATED = """
kind: StorageClass
provisioner: any
parameters:
  csi.storage.k8s.io/KEY-name: "NAME"
  csi.storage.k8s.io/KEY-namespace: ${pvc.namespace}
---
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop, annotations: {team.example/key: blue}}
spec: {volumeName: pv-1}
---
{kind: Secret, metadata: {name: FILLED, namespace: shop}, stringData: {key: right}}
---
{kind: Secret, metadata: {name: FILLED, namespace: other}, stringData: {key: wrong}}
"""


@pytest.mark.parametrize("key", ["node-stage-secret", "secret"])
@pytest.mark.parametrize(
    ("name", "filled"),
    [
        ("${pvc.namespace}-${pvc.name}", "shop-data"),
        ("${pv.name}", "pv-1"),
        ("of-${pvc.annotations['team.example/key']}", "of-blue"),
    ],
)
def test_secret_of_a_class_is_named_after_the_claim(tmp_path, key, name, filled):
    volumes = TEMPLATED.replace("KEY", key).replace("NAME", name).replace("FILLED", filled)

    assert requests_for(read(tmp_path, volumes)).stage().secrets == {"key": "right"}


@pytest.mark.parametrize(("republishes", "publishes"), [("true", 2), ("false", 1)])
def test_driver_that_requires_it_is_asked_again(tmp_path, republishes, publishes):
    volumes = with_driver(f"requiresRepublish: {republishes}")

    calls = record(tmp_path, LOGGED, volumes, "--csi-cmd", PLUGIN, "-k", "calls-are-logged")

    assert names(calls).count("Publish") == publishes


def test_volume_is_created_for_the_nodes_topology(tmp_path):
    plugin = variant(
        tmp_path,
        """
        def get_plugin_capabilities(self, request):
            return messages.Capabilities.of(messages.CONTROLLER_SERVICE, messages.HAS_TOPOLOGY)
        def node_get_info(self, request):
            return messages.NodeInfo("node", 0, messages.Topology({"zone": "a"}))
        """,
    )

    calls = record(tmp_path, LOGGED, VOLUMES, "--csi-cmd", plugin, "-k", "calls-are-logged")

    (create,) = (call["CreateVolume"] for call in calls if "CreateVolume" in call)
    here = [{"segments": {"zone": "a"}}]
    assert create["accessibility_requirements"] == {"requisite": here, "preferred": here}


def test_one_volume_is_published_for_one_pod_at_a_time(mountgate, tmp_path):
    """This flaw mixes up publishes that overlap, which those of a single volume never do."""
    plugin, volumes = f"{PLUGIN} shares-current-target", STATIC.replace("MODE", "ReadWriteMany")

    run = check(mountgate, tmp_path, plugin, volumes, *SHARE, "-k", "many-volumes or pod-overtakes")

    assert run.status == 0, run.text
    assert "csi-races/many-volumes-at-once/persistent" in run.ids("passed")


def test_volume_for_one_pod_is_never_offered_to_a_second(mountgate, tmp_path):
    plugin = variant(
        tmp_path,
        """
        def validate(self, request):
            if sum("~csi/volume-" in mount.path for mount in mountinfo.read()):
                os._exit(1)
        """,
    )
    selection = f"persistent and (two-pods or needs-no-publish or staging-mount or {ONE_POD})"

    run = check(
        *(mountgate, tmp_path, plugin, STATIC.replace("MODE", "ReadWriteOncePod")),
        *(*SHARE, "-k", selection),
    )

    assert (run.status, run.ids("passed")) == (0, {f"csi-pods/{ONE_POD}/persistent"}), run.text
    assert "does not offer a volume that two pods may share" in run.report["reason"]


OWN_CALLS = """
from typing import Annotated

from mountgate.csi import controller_messages, messages
from mountgate.harness import scenario


class Identity(messages.Message, frozen=True):
    version: Annotated[str, 2] = ""


class GetPluginInfo(messages.Request, frozen=True):
    service = "csi.v1.Identity"
    reply = Identity


class Mistaken(messages.Request, frozen=True):
    name: str = ""


@scenario(profile="csi", level="core")
def test_any_call_can_be_made(csi):
    '''One of our own, and three of the specification's.'''
    own, listed, stream, refused = csi.plugin.call(
        GetPluginInfo(),
        controller_messages.ListSnapshots(source_volume_id="a"),
        controller_messages.GetMetadataAllocated("b"),
        controller_messages.DeleteVolume("c"),
    )

    assert own.reply == Identity("1")
    assert listed.reply.entries[0].snapshot.source_volume_id == "a"
    assert [reply.volume_capacity_bytes for reply in stream.stream] == [1 << 40]
    assert refused.code == "NOT_FOUND"


@scenario(profile="csi", level="core")
def test_mistaken_call(csi):
    '''Its field has no number.'''
    csi.plugin.call(Mistaken())
"""


def test_own_scenario_makes_any_call_and_its_mistake_is_not_the_plugins(mountgate, tmp_path):
    (tmp_path / "test_own.py").write_text(OWN_CALLS)
    plugin = variant(
        tmp_path,
        """
        from mountgate.csi import controller_messages as more
        def list_snapshots(self, request):
            snapshot = self.more.Snapshot(source_volume_id=request.source_volume_id)
            return self.more.Snapshots([self.more.SnapshotEntry(snapshot)])
        def delete_volume(self, request):
            raise Refusal("NOT_FOUND", "no such volume")
        def get_metadata_allocated(self, request):
            return self.more.Extents(1, 1 << 40)
        """,
    )

    run = mountgate.check(
        "--csi-cmd", plugin, "--scenarios", ".", "-k", "any-call or mistaken-call"
    )

    assert (run.status, run.ids("passed")) == (3, {"own/any-call-can-be-made"}), run.text
    assert "Mistaken.name needs its number" in run.results["own/mistaken-call"]["message"]


@pytest.mark.parametrize(
    ("said", "option"),
    [
        ("unable to load in-cluster configuration, KUBERNETES_SERVICE_HOST", "--csi-api-server"),
        ("ConfigException: Service host/port is not set.", "--csi-api-server"),
        ("Mounting arguments: -t nfs -o hard server:/ /mnt", "--csi-file-server nfs"),
        ("mount: /mnt: unknown filesystem type 'cifs'.", "--csi-file-server cifs"),
        ("stat /dev/disk/by-id/virtio-1: no such file or directory", "--csi-disk"),
        ("Device path not provided", "--csi-disk"),
        ("failed to find the sidecar container in Pod spec", "--csi-sidecar-cmd"),
        ("dial tcp 169.254.169.254:80: connect: network is unreachable", "--setup-cmd"),
        ('exec: "rclone": executable file not found in $PATH', "--setup-cmd"),
        ("environment variable REGION is not set", "--env"),
        ("Readonly is not true in request", "readOnly: true"),
    ],
)
def test_what_a_plugin_says_leads_to_one_option(said, option):
    (advice,) = hints.advice(said, supplied=[])

    assert option in advice


def test_ordinary_requests_and_given_options_get_no_advice():
    request = json.dumps({"publish_context": {}, "readonly": True, "secrets": "stripped"})

    assert not hints.advice(f"{request}\nmount -t nfs", ["--csi-file-server nfs"])


def test_plugin_that_exits_without_a_word_is_told_of_the_api_server(mountgate):
    run = mountgate.check("--csi-cmd", "false", "-k", ONE_POD)

    assert "If it needs Kubernetes' API server, pass --csi-api-server" in run.report["reason"]


@pytest.mark.parametrize("when", ["start", "validate", "republish"])
def test_advice_is_in_the_message(mountgate, tmp_path, when):
    plugin = variant(
        tmp_path,
        f"""
        def {when}(self, *request):
            print("unable to load in-cluster configuration", flush=True)
            raise Refusal("INTERNAL", "no")
        """,
    )

    run = check(mountgate, tmp_path, plugin, VOLUMES, "-k", "containers-view/inline")

    assert run.status != 0
    assert "It seems to need Kubernetes' API server. Pass --csi-api-server." in run.text


def test_volumes_that_share_a_directory_are_not_said_to_lose_data(mountgate, tmp_path):
    plugin = variant(
        tmp_path,
        """
        def node_get_capabilities(self, request):
            return messages.Capabilities()
        def provide(self, request, directory):
            mounts.bind(DATA, directory)
        """,
    )

    run = check(mountgate, tmp_path, plugin, VOLUMES, "-k", "one-pod-go-one-by-one/persistent")

    assert (run.status, len(run.ids("passed"))) == (0, 1), run.text
