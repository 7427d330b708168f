"""What replay finds with a container's image, and how it reads one."""

import gzip
import os
import shutil
import sys
import tarfile

import pytest
import yaml

from mountgate.commands.replay.images import layers
from mountgate.commands.replay.images.archives import Store
from mountgate.commands.replay.images.library import Library
from mountgate.errors import UsageError
from mountgate.node.sandbox.layout import Blueprint
from tests.commandline import Mountgate
from tests.image_archives import docker_save, member, oci_layout, tar
from tests.test_replay_claims import claim
from tests.test_replay_findings import OBJECTS, container, env, kinds_by_file, one, workload

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ENTRYPOINT = b"""#!/bin/bash
set -e
. /usr/lib/app/functions.sh
if [ "$#" -eq 0 ] || [ "${1#-}" != "$1" ]; then set -- app "$@"; fi
if [ "$1" = app -a "$(id -u)" = 0 ]; then
    find /srv/tree ! -user app -exec chown app {} +
    exec gosu app "$BASH_SOURCE" "$@"
fi
[ -z "${PEER:-}" ] || put "${SETTINGS:=/etc/app}/site.conf" "$PEER"
exec "$@"
"""
BASE = tar(
    *("bin -> usr/bin", "run/", "var/run -> ../run", "data -> /var/lib/app/data", "loop -> loop"),
    *("var/lib/app/data/", "srv/tree/", "usr/bin/bash", "etc/app/token", "etc/old", "opt/old/a"),
    *("usr/bin/app -> /opt/app/bin/app", "etc/zone -> ../usr/share/zone", "usr/share/zone"),
    member("etc/passwd", b"root:x:0:0::/:\napp:x:700:701::/:\n"),
    member("root/", mode=0o700),
    member("opt/app/bin/app", b"\x7fELF", mode=0o755),
    *(member(f"etc/app/{name}", b"a") for name in ("site.conf", "extra.conf")),
    member("srv/www/index.html", b"a"),
    member("var/log/app/old.log", b"a"),
    member("usr/lib/app/functions.sh", b'put() { local file="$1"; echo "$2" >>"$file"; }'),
    member("usr/bin/entrypoint", ENTRYPOINT),
)
LAYERS = [BASE, tar("etc/.wh.old", "opt/old/b", "opt/old/.wh..wh..opq")]
CONFIG = {
    "User": "app",
    "Entrypoint": ["entrypoint"],
    "Env": ["PATH=/bin"],
    "Volumes": {"/var/db/app": {}, "/etc/keys/own": {}},
}
ROOT = {"runAsUser": 0}
PRIVATE = {"configMap": {"name": "site", "defaultMode": 0o440}}
FILE = "subPath=site.conf"

SEEN_ON_THE_NODE = {
    "directory-on-file": (one("site /etc/app/token"), "CANNOT-START"),
    "file-on-directory": (one(f"site /srv/tree {FILE}"), "CANNOT-START"),
    "directory-on-link-to-file": (one("work /etc/zone"), "CANNOT-START"),
    "path-through-file": (one("work /etc/app/token/a"), "CANNOT-START"),
    "link-loop": (one("work /loop"), "CANNOT-START"),
    "covered-by-link": (one("log /data", "work /var/lib/app"), "MOUNT-COVERED"),
    "same-place-by-link": (one("site /data", "live /var/lib/app/data"), "MOUNT-COVERED"),
    "link-into-read-only": (one("site /run/a", "work /var/run/a/b"), "CANNOT-START"),
    "sound": (one(f"site /etc/zone {FILE}", "live /data", "work /data/cache"), ""),
    "mode-for-the-image's-user": (one("own /c", own=PRIVATE), "unreadable"),
}
CASES = SEEN_ON_THE_NODE | {
    "mode-for-a-user-without-a-name": (
        one("own /c", own=PRIVATE, securityContext={"runAsUser": 9}),
        "",
    ),
    "file-that-a-layer-removes": (one("site /etc/old", "live /opt/old/a"), ""),
    "file-beside-an-opaque-mark": (one("site /opt/old/b"), "CANNOT-START"),
    "host-path-of-any-type": (one("log /etc/zone"), ""),
    "file-from-init": (
        workload(container("work /etc/app/token subPath=a"), init=[container("work /out")]),
        "",
    ),
    "program-hidden-behind-a-link": (
        one("site /opt/app", command=["app"]),
        "COMMAND-MISSING",
    ),
    "entrypoint-hidden": (one("work /usr/bin"), "COMMAND-MISSING"),
    "settings-replaced": (one("site /etc/app"), ""),
    "named-file-hidden": (one("site /etc/app", args=["-c", "/etc/app/token"]), "directory-hidden"),
    "content-hidden": (one("work /srv/www"), "directory-hidden"),
    "content-copied": (workload(container("work /srv/www"), init=[container("work /out")]), ""),
    "logs-hidden": (one("work /var/log/app"), ""),
    "closed-directory-on-the-way": (one("site /root/.ssh"), "unreadable"),
    "new-disk-for-the-image's-user": (
        one(
            "own /var/db/app", own={"ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}
        ),
        "unwritable",
    ),
    "claim-above-volume": (one("claim /var/db"), "data-outside-claim"),
    "claim-beside-volume": (one("claim /var/dbs"), "data-outside-claim"),
    "claim-on-volume": (one("claim /var/db/app"), ""),
    "volume-on-read-only-root": (
        one("work /etc/keys/own", securityContext={"readOnlyRootFilesystem": True}),
        "write-refused",
    ),
    "volume-inside-read-only": (one("site /etc/keys"), "mount-point-needed"),
    "entrypoint-edits": (
        one(f"site /etc/app/site.conf {FILE}", env=env(PEER="a")),
        "write-refused",
    ),
    "entrypoint-edits-after-changing-user": (
        one("site /c", env=env(PEER="a", SETTINGS="/c"), securityContext=ROOT),
        "write-refused",
    ),
    "entrypoint-has-nothing-to-edit": (one(f"site /etc/app/site.conf {FILE}"), ""),
    "entrypoint-chowns": (one("site /srv/tree/a", securityContext=ROOT), "write-refused"),
    "entrypoint-chowns-only-as-root": (one("site /srv/tree/a"), ""),
    "entrypoint-replaced": (one("site /srv/tree/a", securityContext=ROOT, command=["app"]), ""),
}


def replayed(directory, cases, *options):
    (directory / "in").mkdir()
    objects = [each for each in yaml.safe_load(OBJECTS) if each["kind"] == "ConfigMap"]
    (directory / "in/objects.yaml").write_text(yaml.safe_dump(objects))
    (directory / "a.tar").write_bytes(docker_save("a:latest", LAYERS, CONFIG))
    for name, (document, _) in cases.items():
        (directory / f"in/{name}.yaml").write_text(yaml.safe_dump(document))

    run = Mountgate(directory).with_report("replay", "in", "--images", "a.tar", *options)

    assert (run.report["errors"], run.report["missing_images"]) == ([], [])
    found = kinds_by_file(run.report["findings"], cases)
    assert found == {name: kinds for name, (_, kinds) in cases.items()}
    return run


def test_each_case_has_its_findings_and_no_other(tmp_path):
    run = replayed(tmp_path, CASES)

    assert "leads to /usr/share/zone, where the image has a file" in run.stdout
    assert "Not judged" not in run.stdout


@pytest.mark.kubernetes
def test_real_kubernetes_shows_the_same(tmp_path):
    replayed(tmp_path, SEEN_ON_THE_NODE, "--kubernetes", "1.34.3", "--cycles", 1, "--timeout", 90)


def test_empty_directory_of_the_image_shows_where_the_data_goes(mountgate, tmp_path):
    (tmp_path / "a.tar").write_bytes(docker_save("a", [tar("app/data/", "srv/data/a")]))
    text = yaml.safe_dump_all([one("claim /data"), one("claim /srv/data"), one("claim /other")])

    run = mountgate.with_report("replay", "-", "--images", "a.tar", input=text)

    (finding,) = run.report["findings"]
    assert (finding["path"], "on /app/data" in finding["suggestion"]) == ("/data", True)


def files_of(sandboxes, path, name="a"):
    with Library([str(path)], print) as library:
        library.unpack(name, sandboxes)
        return library.find(name).files


def test_every_form_of_an_image_gives_the_same(sandboxes, tmp_path):
    (tmp_path / "saved.tar").write_bytes(saved := docker_save("localhost/a:latest", LAYERS))
    (tmp_path / "saved.tgz").write_bytes(gzip.compress(saved))
    digest = oci_layout(tmp_path / "gzip", "docker.io/library/a:latest", LAYERS)
    oci_layout(tmp_path / "a", "latest", LAYERS, compress=zstd.compress)
    shutil.make_archive(tmp_path / "layout", "tar", tmp_path / "gzip")

    first, *others = (
        files_of(sandboxes, tmp_path / name)
        for name in ("saved.tar", "saved.tgz", "gzip", "a", "layout.tar")
    )

    assert others == [first] * 4
    assert files_of(sandboxes, tmp_path / "gzip", f"example.test/b@{digest}") == first
    assert files_of(sandboxes, tmp_path / "a", "example.test/team/a") == first
    assert files_of(sandboxes, tmp_path / "gzip", "example.test/team/a") is None
    assert (first.beneath("/opt/old"), "/etc/old" in first) == (["/opt/old/b"], False)


def test_layer_reaches_nothing_outside_its_image(sandboxes, tmp_path):
    (canary := tmp_path / "canary").mkdir()
    (canary / "kept").write_text("kept")
    up = "../" * 20 + str(canary)
    first = tar(f"{up}/a", f"{canary}/b", f"out -> {canary}", "out/c", f"up -> {up}", "up/d")
    device = member("disk", type=tarfile.BLKTYPE)
    second = tar("out/.wh.kept", "up/.wh..wh..opq", ".wh...", device)
    (tmp_path / "a.tar").write_bytes(docker_save("a", [first, second]))
    link = member("link", type=tarfile.LNKTYPE, linkname=f"{canary}/kept")
    (tmp_path / "b.tar").write_bytes(docker_save("a", [tar(link)]))

    files = files_of(sandboxes, tmp_path / "a.tar")

    assert [os.path.basename(path) for path in files.beneath(str(canary))] == [*"abcd"]
    assert os.listdir(canary) == ["kept"]
    with pytest.raises(UsageError, match="No such file"):
        files_of(sandboxes, tmp_path / "b.tar")


def claiming_size(size):
    info = tarfile.TarInfo("big")
    info.size = size
    return info.tobuf()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is not a tar archive"),
        (tar("etc/"), "It has no image for Linux"),
        (tar(member("manifest.json", b"{")), "It cannot be read"),
        (tar(member("manifest.json", b'[{"Config": "../a"}]')), "It lacks ../a"),
        (docker_save("a", [BASE])[:3000], "It cannot be read"),
        (docker_save("a", [b"words" * 200]), "cannot be unpacked: it is not a tar archive"),
        (docker_save("a", [gzip.compress(BASE)[:-200]]), "it is cut short"),
        (docker_save("a", [claiming_size(33 << 30)]), "larger than 32 GiB"),
        (claiming_size(33 << 30), "larger than 32 GiB"),
        (docker_save("a", [tar()] * 501), "more than 500 layers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_image_is_refused_with_its_cause(sandboxes, tmp_path, content, cause):
    (tmp_path / "a.tar").write_bytes(content)

    with pytest.raises(UsageError, match=cause):
        files_of(sandboxes, tmp_path / "a.tar")


def test_altered_layer_is_refused(sandboxes, tmp_path):
    oci_layout(tmp_path, "a:latest", [BASE], compress=bytes)
    layer = max((tmp_path / "blobs/sha256").iterdir(), key=os.path.getsize)
    layer.write_bytes(BASE[:1024])

    with pytest.raises(UsageError, match="does not have its checksum"):
        files_of(sandboxes, tmp_path)


def test_files_are_counted_across_layers(sandboxes, tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "MOST_FILES", 3)
    (tmp_path / "a.tar").write_bytes(docker_save("a", [tar("a", "b"), tar("c", "d")]))

    with (
        Store(str(tmp_path / "a.tar"), print) as store,
        sandboxes.create(Blueprint()) as sandbox,
        pytest.raises(UsageError, match=r"1/layer\.tar cannot be unpacked: the image has more"),
    ):
        layers.unpack(store.images()[0], sandbox, lambda _: None)


def test_image_that_no_container_names_is_pointed_out(mountgate, tmp_path):
    (tmp_path / "b.tar").write_bytes(docker_save("b:2", [BASE]))

    run = mountgate("replay", "-", "--images", "b.tar", input=yaml.safe_dump(one("work /w")))

    assert "It has b:2, which no container names" in run.stdout
    assert run.stdout.count("Not judged without --images for a:") == 1
