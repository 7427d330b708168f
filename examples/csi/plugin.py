#!/usr/bin/env python3
"""A small CSI plugin: each persistent volume is a directory, bound to its targets.

pip install grpcio-tools
mountgate check --csi-cmd 'python3 examples/csi/plugin.py'
"""

import contextlib
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import grpc

csi, services = grpc.protos_and_services("csi.proto")

DATA = "/var/lib/example-csi"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise OSError(done.stderr)


def options_of(target):
    """Ask the mount table, and never a record of our own: a kill can make the two disagree."""
    command = ["findmnt", "--noheadings", "--output=VFS-OPTIONS", "--mountpoint", target]
    return subprocess.run(command, capture_output=True, text=True).stdout.replace(",", " ").split()


def bind(source, target, options):
    """Set the options on a mount of our own and bind that, so the node gets all or nothing."""
    scratch = tempfile.mkdtemp()
    try:
        run("mount", "--no-mtab", "--bind", "--options", ",".join(options), source, scratch)
        os.makedirs(target, exist_ok=True)
        run("mount", "--no-mtab", "--bind", scratch, target)
    finally:
        with contextlib.suppress(OSError):
            run("umount", "--no-mtab", scratch)
            os.rmdir(scratch)


class Plugin:
    """An exception becomes the status UNKNOWN, and the kubelet tries again."""

    def GetPluginInfo(self, request, context):
        return csi.PluginInfo(name="example.mountgate.test", vendor_version="1")

    def GetPluginCapabilities(self, request, context):
        return csi.Capabilities(capabilities=[{"kind": {"type": 1}}])  # CONTROLLER_SERVICE

    def Probe(self, request, context):
        return csi.Empty()

    def ControllerGetCapabilities(self, request, context):
        return csi.Capabilities(capabilities=[{"kind": {"type": 1}}])  # CREATE_DELETE_VOLUME

    def CreateVolume(self, request, context):
        os.makedirs(f"{DATA}/{request.name}", exist_ok=True)
        return csi.Created(volume={"volume_id": request.name})

    def NodeGetInfo(self, request, context):
        return csi.NodeInfo(node_id=os.uname().nodename)

    def NodeGetCapabilities(self, request, context):
        return csi.Capabilities()

    def NodePublishVolume(self, request, context):
        source, access = f"{DATA}/{request.volume_id}", "ro" if request.readonly else "rw"
        if not os.path.isdir(source):
            context.abort(grpc.StatusCode.NOT_FOUND, "there is no such volume")
        if not (options := options_of(request.target_path)):
            flags = request.volume_capability.mount.mount_flags
            bind(source, request.target_path, [access, *flags])
        elif access not in options:
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "it is published in another way")
        return csi.Empty()

    def NodeUnpublishVolume(self, request, context):
        while options_of(request.target_path):
            run("umount", "--no-mtab", request.target_path)
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(request.target_path)  # Never recursively: that could reach the volume's data.
        return csi.Empty()


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(1))  # One call at a time needs no lock.
    services.add_IdentityServicer_to_server(Plugin(), server)
    services.add_ControllerServicer_to_server(Plugin(), server)
    services.add_NodeServicer_to_server(Plugin(), server)
    server.add_insecure_port(os.environ["CSI_ENDPOINT"])
    server.start()
    server.wait_for_termination()
