"""Give a node what a script with kubectl expects of a cluster. This runs inside it."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from mountgate.kube.kubelet import containerd, daemons
from mountgate.kube.kubelet.api import Api, Refused, path_of
from mountgate.kube.kubelet.settings import NODE, STATE
from mountgate.node.sandbox import image

_PID = STATE / "kubelet.pid"
_SECONDS = 30
_PAUSE = 0.4


def _strings(pid: int, name: str) -> list[str]:
    return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()).split("\0")[:-1]


def _ending(signal: str) -> str:
    # Nobody reaps it, and a zombie has no command line.
    wait = "while grep -qs . /proc/$pid/cmdline; do sleep 0.1; done"
    return f"pid=$(cat {_PID}); kill -s {signal} $pid; {wait}"


def prepare(kubelet: int, images: Iterable[str]) -> dict[str, str]:
    """Give the stand-in image these public names. Return the variables for a script."""
    settings = _strings(kubelet, "environ")
    environment = dict(each.split("=", 1) for each in settings)
    names = [f"docker.io/library/{name}" for name in images]
    containerd.ctr(environment, "images", "tag", image.NAME, *names)
    # With no default route the kubelet finds no address, and kubectl exec needs one.
    addresses = [{"type": "InternalIP", "address": "127.0.0.1"}]
    node = {"kind": "Node", "metadata": {"name": NODE}}
    Api(_SECONDS).patch(node, {"/status/addresses": addresses}, "/status")
    _PID.write_text(str(kubelet))
    start = shlex.join(["env", "-i", *settings, *_strings(kubelet, "cmdline")])
    ctr = shlex.join(["env", f"PATH={environment['PATH']}", "ctr", "--namespace=k8s.io"])
    return {
        "KUBECONFIG": str(STATE / "kubeconfig.json"),
        "STOP_KUBELET": _ending("TERM"),
        "KILL_KUBELET": _ending("KILL"),
        "START_KUBELET": f"{start} >>{daemons.log_of('kubelet')} 2>&1 & echo $! >{_PID}",
        "IS_KUBELET_UP": f"grep -qs . /proc/$(cat {_PID})/cmdline",
        "KILL_CONTAINERS": f"for id in $({ctr} tasks ls -q); do {ctr} tasks kill -s 9 $id; done; :",
    }


def schedule() -> NoReturn:
    """Stand in for the scheduler: put every pod on the one node."""
    api = Api(_SECONDS)
    while True:
        with contextlib.suppress(OSError, Refused):
            for pod in api.call("GET", "/api/v1/pods?fieldSelector=spec.nodeName%3D")["items"]:
                binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": NODE}}
                api.call("POST", path_of(pod | {"kind": "Pod"}) + "/binding", binding)
        time.sleep(_PAUSE)
