"""Our own caller and the real kubelet take the reference disk plugin through the same history."""

import pytest

from mountgate.kube.kubelet import releases
from tests.commandline import PYTHON, TOP
from tests.csi_calls import PLUGIN, names, record

pytestmark = pytest.mark.kubernetes

DISKS = ("--csi-disk", "/dev/disk/by-volume/{handle}")
VOLUMES = """
apiVersion: v1
kind: PersistentVolume
metadata: {name: pattern}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  volumeMode: MODE
  mountOptions: [noatime]
  csi:
    driver: reference.mountgate.test
    volumeHandle: vol-0a51c3e7
    fsType: xfs
    volumeAttributes: {serial: "{handle}"}
    nodeStageSecretRef: {name: stage}
    nodePublishSecretRef: {name: publish}
    nodeExpandSecretRef: {name: expand}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: pattern}
status:
  attachmentMetadata: {device: "{device}", lun: "{index}"}
"""
SECRET = """---
apiVersion: v1
kind: Secret
metadata: {name: USE}
stringData: {key-to-USE: the password that is needed to USE}
"""
WITHOUT_STAGING = """
import os

from mountgate.builtin import csi_plugin
from mountgate.csi import messages


class WithoutStaging(csi_plugin.DiskPlugin):
    def node_get_capabilities(self, request):
        return messages.Capabilities.of(
            messages.GIVES_STATISTICS, messages.EXPANDS, messages.APPLIES_MOUNT_GROUP
        )

    def node_publish_volume(self, request):
        if not (mount := request.volume_capability.mount):
            return self.publish_raw(request)
        os.makedirs(target := request.target_path, exist_ok=True)
        self.stage_filesystem(messages.NodeStageVolume(request.volume_id, {}, target), mount)

    def node_expand_volume(self, request):
        pass


csi_plugin.DiskPlugin = WithoutStaging
csi_plugin.main([], disks=True)
"""
HOLDING_THE_DISK = """
import os

from mountgate.builtin import csi_plugin
from mountgate.node.kernel import syscalls


class HoldingTheDisk(csi_plugin.DiskPlugin):
    def node_unstage_volume(self, request):
        os.open(request.staging_target_path, os.O_RDONLY)
        syscalls.umount(request.staging_target_path, syscalls.MNT_DETACH)


csi_plugin.DiskPlugin = HoldingTheDisk
csi_plugin.main([], disks=True)
"""
SCENARIO = """
import json
import os
import subprocess
from pathlib import Path

from mountgate.harness import scenario, variants
from mountgate.node.supervision.child import wait_for


def csi_files(csi):
    '''Each path with its mode, where it leads or what it holds, and whether it is mounted.'''
    find = ["find", csi.root.real, "-xdev", "-printf", r"%p %M %l\\n"]
    listing = csi.sandbox.call(subprocess.check_output, find, text=True).splitlines()
    found = {
        path: what
        for path, _, what in (line.partition(" ") for line in listing)
        if ("/plugins/" in path or "~csi/" in path) and "/pods/0ther" not in path
    }
    for path, data in csi.node.files(*(p for p in found if p.endswith(".json"))).items():
        found[path] += data.decode()
    return {path: [what, len(csi.node.mounts().stack(path))] for path, what in found.items()}


@scenario(profile="csi", level="core", needs=["any-kubelet"])
@variants(lifecycle=["KIND"])
def test_history_is_recorded(csi, lifecycle):
    '''A writer and a reader share a volume, which grows. Then a third pod has it.'''
    looks = []

    def look(when):
        looks.append({"when": when, "files": csi_files(csi), "is_attached": bool(volume.disk.slot)})

    csi.volume_on_disk("data").disk.attach()
    volume = csi.volume()
    writer = csi.run(csi.use(volume, fs_group=2000))
    writer.publication.write_data()
    look("with one pod")
    if csi.is_on_kubelet:
        assert wait_for(lambda: "NodeGetVolumeStats" in csi.plugin.log(), 60)
    else:
        writer.publication.statistics()
    csi.grow(writer, 2 << 30)
    reader = csi.run(csi.use(volume, read_only=True))
    look("with two pods")
    csi.delete(writer)
    look("after the first pod")
    csi.delete(reader)
    look("after the last pod")
    csi.delete(csi.run(csi.use(volume)))
    lines = [csi.plugin.log(), *(f"{json.dumps(each)}\\n" for each in looks)]
    Path(os.environ["RECORD"]).write_text("".join(lines))
"""


@pytest.fixture(scope="module")
def hasty_kubelet(tmp_path_factory):
    """1.34.3, which asks for statistics and reports its volumes each second."""
    directory, release = tmp_path_factory.mktemp("kubelet"), releases.install("1.34.3")
    for name in ("etcd", "kube-apiserver"):
        (directory / name).symlink_to(release / name)
    flags = "--volume-stats-agg-period=1s --node-status-update-frequency=1s"
    (directory / "kubelet").write_text(f'#!/bin/sh\nexec {release}/kubelet "$@" {flags}\n')
    (directory / "kubelet").chmod(0o755)
    return directory


def history(directory, kind, stages, *options):
    """Return the calls that change something, the first for statistics, and the node's files."""
    volumes = VOLUMES.replace("MODE", "Block" if kind == "raw" else "Filesystem")
    volumes += "".join(SECRET.replace("USE", use) for use in ("stage", "publish", "expand"))
    (directory / "unstaged.py").write_text(WITHOUT_STAGING)
    plugin = f"{PLUGIN} --disks" if stages else f"{PYTHON} {directory}/unstaged.py"
    lines = record(
        *(directory, SCENARIO.replace("KIND", kind), volumes),
        *("--csi-cmd", plugin, *DISKS, "-k", "history-is-recorded", *options),
    )
    return (
        [line for line in lines if names([line])],
        next(line for line in lines if "NodeGetVolumeStats" in line),
        [line for line in lines if "files" in line],
    )


@pytest.mark.parametrize("stages", [True, False], ids=["staged", "unstaged"])
@pytest.mark.parametrize("kind", ["disk", "raw"])
def test_our_calls_and_files_are_the_kubelets(tmp_path, hasty_kubelet, kind, stages):
    real = history(tmp_path, kind, stages, "--kubelet", hasty_kubelet)
    calls, statistics, looks = history(tmp_path, kind, stages)

    assert calls == real[0]
    assert statistics == real[1]
    assert looks == real[2]
    expected = ["Stage", "Publish", "Expand", "Publish", "Unpublish", "Unpublish", "Unstage"]
    expected += ["Stage", "Publish", "Unpublish", "Unstage"]
    assert names(calls) == [name for name in expected if stages or "stage" not in name.lower()]
    last = {name: fields for call in calls for name, fields in call.items()}
    assert last["NodePublishVolume"]["publish_context"] == {"device": "/dev/sdc", "lun": "1"}
    assert last["NodeExpandVolume"]["secrets"] == ["key-to-expand"]
    assert [look["is_attached"] for look in looks] == [True, True, True, False]


def test_disk_must_be_free_after_the_kubelets_unstage(mountgate, tmp_path):
    (tmp_path / "holding.py").write_text(HOLDING_THE_DISK)

    run = mountgate.check(
        *("--csi-cmd", f"{PYTHON} {tmp_path}/holding.py", *DISKS, "--kubernetes", "1.34.3"),
        *("--csi-volume", TOP / "fixtures/manifests/csi-disks.yaml", "--timeout", 90),
        *("-k", "volume-comes-and-goes-with-its-pod/persistent"),
    )

    (result,) = run.results.values()
    assert run.status == 1, run.text
    assert "NodeUnstageVolume said OK, but /dev/sdb is still in use" in result["message"]
    assert "--- kubelet.log" in result["output"]
