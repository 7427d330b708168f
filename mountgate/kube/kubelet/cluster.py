"""Start all that a kubelet needs around it: etcd, the API server and containerd."""

import os

from mountgate import programs
from mountgate.kube.kubelet import containerd, settings
from mountgate.kube.kubelet.api import Api
from mountgate.kube.kubelet.daemons import Daemons
from mountgate.kube.kubelet.releases import Build
from mountgate.node.kernel import mounts


def start(daemons: Daemons, api: Api, build: Build, oci_runtime: str | None) -> None:
    for name, value in settings.SYSCTLS.items():
        (stand_in := settings.STATE / name.replace("/", ".")).write_text(f"{value}\n")
        if os.path.exists(f"/proc/sys/{name}"):
            mounts.bind(stand_in, f"/proc/sys/{name}")
    daemons.start(settings.etcd(build))
    daemons.start(settings.containerd(oci_runtime))
    daemons.start(settings.api_server(build))
    archive = containerd.image_archive(programs.static_busybox())
    daemons.wait_for("containerd", lambda: os.path.exists(settings.SOCKET))
    containerd.ctr(daemons.environment, "images", "import", str(archive))
    daemons.wait_for("the API server", lambda: api.has("/healthz"), nap=0.2)
