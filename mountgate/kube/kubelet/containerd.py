"""The stand-in image, and the processes of containers."""

import contextlib
import functools
import hashlib
import io
import json
import os
import socket
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path

from mountgate.errors import SetupError
from mountgate.kube.kubelet.settings import SOCKET, STATE
from mountgate.node.sandbox import image

IDLE = ["/.mountgate/sleep", "86400"]
"""Out of the way of whatever a manifest mounts."""

_TASKS = Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")


def is_listening() -> bool:
    """Its socket is there a moment earlier, and `ctr` does not try again."""
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(SOCKET) == 0


def ctr(environment: Mapping[str, str], *arguments: str) -> None:
    done = subprocess.run(
        ["ctr", "--namespace=k8s.io", *arguments], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SetupError(f"ctr {' '.join(arguments)}: {done.stderr.strip()}")


def image_archive(name: str, root: str, busybox: str) -> Path:
    """Return an image in `docker save` format. The stand-in is the pods' pause image too."""
    if name == image.NAME:
        root = str(STATE / "rootfs")
        image.build(Path(root), {f"bin/{tool}": busybox for tool in image.TOOLS})
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.add(root, ".")
        tar.add(os.path.realpath(busybox), IDLE[0])
    digest = hashlib.sha256(layer.getvalue()).hexdigest()
    config = {
        "os": "linux",
        "architecture": image.ARCHITECTURE,
        "config": {"Cmd": IDLE, "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer.getvalue(),
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(STATE / "image.tar", "w") as tar:
        for path, content in members.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return STATE / "image.tar"


@functools.lru_cache(1024)
def _container_of(task: str) -> tuple[str | None, str]:
    """Return its name, which a pod's sandbox lacks, and its whole configuration."""
    config = (_TASKS / task / "config.json").read_text()
    return json.loads(config).get("annotations", {}).get("io.kubernetes.cri.container-name"), config


def running(uid: str) -> dict[str, int]:
    """The PID of each of a pod's containers that has got as far as its command."""
    found = {}
    for task in os.listdir(_TASKS) if _TASKS.exists() else ():
        with contextlib.suppress(OSError, ValueError):  # Tasks come and go as we look.
            name, config = _container_of(task)
            if name and f"/{uid}/" in config:
                pid = int((_TASKS / task / "init.pid").read_text())
                if Path(f"/proc/{pid}/comm").read_text() == "sleep\n":
                    found[name] = pid
    return found
