"""What --csi-disk and its PersistentVolume may say, and what is made of them. No disk is needed."""

import itertools
import re

import pytest

from mountgate.csi import steps, volume_file
from mountgate.csi.cloud import pattern
from mountgate.csi.cloud.pattern import Slot
from mountgate.errors import UsageError
from tests.commandline import TOP

DISKS = TOP / "fixtures/manifests/csi-disks.yaml"
LINK = "/dev/disk/by-id/x-{handle}"
VOLUME = """
apiVersion: v1
kind: PersistentVolume
metadata: {name: one}
spec:
  capacity: {storage: 1Gi}
  csi: {driver: d, volumeHandle: vol-001}
"""


def attachment(volume, context):
    return f"""---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
spec: {{source: {{persistentVolumeName: {volume}}}}}
status: {{attachmentMetadata: {context}}}
"""


def read(tmp_path, text, *paths):
    (file := tmp_path / "volumes.yaml").write_text(text)
    return volume_file.read(str(file), paths or (LINK,)).sources


@pytest.mark.parametrize(
    ("first", "form"),
    [
        ("vol-0a51c3ef", r"vol-[0-9a-f]{8}"),
        ("10500", r"[1-9]\d{4}"),
        ("42", r"[1-9]\d"),
        ("vol-1", r"[a-z]{3}-\d"),
        ("projects/p1/zones/us-1/disks/data", r"projects/p1/zones/us-1/disks/[a-z]{4}"),
        (
            "ch-2/6f1c2a9e-3b7d-4c58-9a10-5e8d7f6b4c21",
            r"ch-2/[0-9a-f]{8}-3b7d-4c58-9a10-[0-9a-f]{12}",
        ),
    ],
)
def test_handles_keep_the_form_of_the_first(first, form):
    handles = [*itertools.islice(pattern.handles(first), pattern.MOST_DISKS)]

    assert handles[0] == first
    assert len({*handles}) == pattern.MOST_DISKS
    assert [handle for handle in handles if not re.fullmatch(form, handle)] == []


def test_uuid_that_is_cut_short_still_tells_disks_apart(tmp_path):
    text = VOLUME.replace("vol-001", "6f1c2a9e-3b7d-4c58-9a10-5e8d7f6b4c21")

    disks = read(tmp_path, text, "/dev/disk/by-id/virtio-{handle:.20}")["disk"].disks

    slot = Slot("6f1c2a9e-3b7d-4c58-9a10-5e8d7f6b4c21", 0, "sdb")
    assert disks.links(slot) == ["/dev/disk/by-id/virtio-6f1c2a9e-3b7d-4c58-9"]


def test_only_placeholders_are_filled_in():
    slot = Slot("zone/vol-{index}", 2, "sdd")

    filled = slot.fill('{handle} {name:.3} {compact} {device} {letter} {index} {"json": {}} {x}')

    assert filled == 'zone/vol-{index} vol vol{index} /dev/sdd d 2 {"json": {}} {x}'


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["by-id/{handle}"], "under /dev/"),
        (["/etc/{handle}"], "under /dev/"),
        (["/dev/../etc/{handle}"], "no `..`"),
        (["/dev/disk/{handle}/"], "no slash at its end"),
        (["/dev/disk/one"], "two disks the same link"),
        (["/dev/disk/{handle:.3}"], "two disks the same link"),
        (["/dev/disk/{volume}"], "{volume} is not a placeholder"),
        (["/dev/disk/{handle"], "{handle is not a placeholder"),
        (["/dev/null/{handle}"], "the node's own devices"),
        (["/dev/sd{letter}1"], "the node's own devices"),
        (["/dev/" + "x" * 255 + "{handle}"], "so long"),
        (["/dev/d/{handle}", "/dev/d/{handle}/disk"], "both a link and a directory"),
    ],
)
def test_unusable_path_is_refused_with_the_cause(tmp_path, paths, cause):
    with pytest.raises(UsageError, match=re.escape(cause)):
        read(tmp_path, VOLUME, *paths)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VOLUME.replace("vol-001", "'7'"), ":7: mountgate must make 64 handles"),
        (VOLUME.replace("1Gi", "1Mi"), ":6: A disk's capacity must be from 16Mi to 16Ti"),
        (VOLUME.replace("1Gi", "17Ti"), ":6: A disk's capacity must be from 16Mi to 16Ti"),
        (VOLUME.replace("1Gi", "lots"), ":6: `storage` must be a quantity"),
        (VOLUME + "  volumeMode: block\n", ":8: `volumeMode` must be Filesystem or Block"),
        (
            VOLUME.replace("d, v", "d, fsType: EXT4, v"),
            ":7: A disk's `fsType` must be one of ext4,",
        ),
        (VOLUME + "  accessModes: [ReadOnlyMany]\n", "must be writable"),
        (VOLUME + attachment("one", "{lun: '{lun}'}"), ":12: {lun} is not a placeholder"),
        (
            VOLUME + attachment("one", "{lun: 0}"),
            "`lun`: Expected `str`, got `int`. Quote the value",
        ),
        ("kind: StorageClass\nprovisioner: d\n", "needs a PersistentVolume"),
    ],
)
def test_unusable_pattern_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(UsageError, match=re.escape(cause)):
        read(tmp_path, text)


def test_each_volume_gets_the_attachment_that_names_it(tmp_path):
    raw = VOLUME.replace("one", "two") + "  volumeMode: Block\n"
    text = f"{VOLUME}---{raw}{attachment('two', '{lun: b}')}{attachment('one', '{lun: a}')}"

    sources = read(tmp_path, text)

    assert sources["disk"].disks.publish_context == {"lun": "a"}
    assert sources["raw"].disks.publish_context == {"lun": "b"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--csi-disk", LINK], "--csi-disk needs --csi-cmd"),
        (["--csi-cmd", "true", "--csi-disk", LINK], "--csi-disk needs --csi-volume"),
        (["--csi-cmd", "true", "--csi-volume", DISKS], "pass --csi-disk"),
        (["--csi-cmd", "true", "--csi-volume", DISKS, "--csi-disk", "sdb"], "under /dev/"),
    ],
)
def test_wrong_usage_is_exit_2(mountgate, options, cause):
    run = mountgate("check", *options)

    assert run.status == 2
    assert cause in run.stderr


def test_long_call_is_interrupted_at_each_kind_of_step():
    taken = ["discard", *["write"] * 30, "fsync", *["write"] * 30, "mount"]

    assert steps.chosen(taken, 12) == [1, 2, 3, 31, 32, 33, 34, 62, 63]
    assert steps.chosen(taken[:12], 12) == [*range(1, 13)]
    assert steps.chosen([*map(str, range(100))], 3) == [1, 51, 100]
