"""Build small container images, in the forms in which people save them."""

import gzip
import hashlib
import io
import json
import tarfile


def member(name, content=b"", **fields):
    """A name that ends in `/` is a directory, and `a -> b` is a link."""
    name, _, target = name.partition(" -> ")
    info = tarfile.TarInfo(name)
    info.size, info.linkname = len(content), target
    if target:
        info.type = tarfile.SYMTYPE
    elif name.endswith("/"):
        info.type, info.mode = tarfile.DIRTYPE, 0o755
    elif content.startswith(b"#!"):
        info.mode = 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def tar(*members):
    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w") as archive:
        for each in members:
            info, content = member(each) if isinstance(each, str) else each
            archive.addfile(info, io.BytesIO(content))
    return whole.getvalue()


def _json(content):
    return json.dumps(content).encode()


def docker_save(name, layers, config=None):
    names = [f"{number}/layer.tar" for number in range(len(layers))]
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": names}]
    return tar(
        *map(member, names, layers),
        member("config.json", _json({"config": config})),
        member("manifest.json", _json(manifest)),
    )


def oci_layout(directory, name, layers, config=None, compress=gzip.compress):
    """Write an index of two platforms, with the blobs of one. Return the index's digest."""

    def blob(content):
        digest = hashlib.sha256(content).hexdigest()
        (directory / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        (directory / "blobs/sha256" / digest).write_bytes(content)
        return {"digest": f"sha256:{digest}"}

    manifest = {"config": blob(_json({"config": config}))}
    manifest["layers"] = [blob(compress(layer)) for layer in layers]
    absent = {"digest": f"sha256:{'0' * 64}", "platform": {"os": "linux", "architecture": "amd64"}}
    index = blob(_json({"manifests": [absent, blob(_json(manifest))]}))
    index["annotations"] = {"org.opencontainers.image.ref.name": name}
    (directory / "index.json").write_bytes(_json({"manifests": [index]}))
    return index["digest"]
