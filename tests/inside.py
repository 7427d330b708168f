"""Functions that tests call inside a sandbox."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from mountgate.builtin.writer.reference import Writer
from mountgate.kube.kubelet import releases, settings
from mountgate.kube.kubelet.api import Api, Refused
from mountgate.kube.kubelet.daemons import Daemons
from mountgate.node.disks import listing, loops
from mountgate.node.disks.images import Image
from mountgate.node.kernel import mountinfo, mounts, syscalls
from mountgate.node.observe import files


def mount_and_list(name, source):
    """Mount a tmpfs under this name, bind a directory of it, and return what the table says."""
    base = tempfile.mkdtemp(dir="/run")
    point = f"{base}/{name}"
    os.mkdir(point)
    syscalls.mount(source, point, "tmpfs")
    os.mkdir(f"{point}/{name}")
    mounts.bind(f"{point}/{name}", f"{base}/bound/here")
    table = mountinfo.read().beneath(base)
    for mount in table:
        syscalls.umount(mount.path)
    return base, table


def write_in_turn(payloads, mount_points):
    """What is visible, and what is private, after each write to one volume."""
    volume = Path(tempfile.mkdtemp(dir="/run"))
    for point in mount_points:
        (volume / point).mkdir(parents=True, exist_ok=True)
    seen = []
    for payload in payloads:
        Writer().write(volume, payload, mount_points)
        visible = files.visible(str(volume))
        modes = {name: files.status(f"{volume}/{name}").mode for name in visible}
        seen.append((dict(visible), modes, [n for n in os.listdir(volume) if n.startswith("..")]))
    return seen


def dangles(path, _elsewhere):
    """A look for the stepper."""
    is_dangling = os.path.islink(path) and not os.path.exists(path)
    return {"dangling": f"{os.path.basename(path)} dangles"} if is_dangling else {}


def dry_runs(directory, texts):
    """Start an API server, and return why it refuses each object, or nothing."""
    settings.STATE.mkdir()
    build, daemons, api = releases.identify(directory), Daemons(os.defpath), Api(30)
    gates = "ImageVolume=true,ClusterTrustBundleProjection=true,ClusterTrustBundle=true"
    daemons.start(settings.etcd(build))
    daemons.start(
        [
            *settings.api_server(build, ["batch/v1"]),
            f"--feature-gates={gates},PodCertificateRequest=true",
        ]
    )
    daemons.deadline = time.monotonic() + 90
    daemons.wait_for("the API server", lambda: api.has("/api/v1/namespaces/default"), nap=0.1)

    def refusal(document):
        group = "/api/v1" if document["apiVersion"] == "v1" else "/apis/apps/v1"
        path = f"{group}/namespaces/default/{document['kind'].lower()}s"
        try:
            api.call("POST", f"{path}?dryRun=All&fieldValidation=Strict", document)
        except Refused as error:
            return str(error)
        return ""

    # kubectl reads a manifest into floats, and writes those that are whole as integers.
    return [refusal(json.loads(text.replace("2.0", "2"))) for text in texts]


def shell(script):
    """Return all that it prints."""
    environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["sh", "-c", script], env=environment, text=True, **pipes).stdout


def attach_disk(name, partitions=False):
    loop = loops.attach(Image.new(1 << 20).descriptor, "disk", partitions=partitions)
    listing.show(loop, name)
    return loop


def attach_when_offered_only(device, code):
    """Attach as if each free loop device were this one, and opening it failed with this code."""
    really_open = loops._open

    def open_control_only(kind, number):
        if number == device:
            raise OSError(code, os.strerror(code))
        return really_open(kind, number)

    loops.device_of, loops._open, loops._PAUSE_SECONDS = lambda _: device, open_control_only, 0
    loops.attach(Image.new(1 << 20).descriptor, "disk")
