#!/usr/bin/env python3
"""A small CSI plugin for disks with ext4. docs/guide/csi-disk-plugin.md shows how to judge it."""

import contextlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

csi, services = grpc.protos_and_services("csi.proto")

MIB = 1 << 20
UNFINISHED = b"mkfs has begun on this disk.".ljust(512, b"\0")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{command[0]} exited with {done.returncode}: {done.stderr}")


def mounts_on(path):
    """Return the options of each mount. Never stat the path: that fails once its disk is gone."""
    rows = (line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines())
    return [row[5].split(",") for row in rows if row[4] == path.replace(" ", r"\040")]


def unmount(path):
    while mounts_on(path):
        run("umount", "--no-mtab", path)


def device_of(volume_id):
    """A link can be stale, so compare the serial number. A reproducer's loop device has none."""
    device = Path(f"/dev/disk/by-id/example-{volume_id}").resolve(strict=True)
    serial = Path("/sys/block", device.name, "serial")
    if serial.exists() and serial.read_text().strip() != volume_id:
        raise FileNotFoundError(f"{device} is another volume's disk")
    return device


def format_if_blank(device):
    """Read the disk, and never ask blkid, which says the same of a blank and an unreadable one.

    While mkfs runs, a mark lies beyond the end of the filesystem, so that a retry starts again.
    """
    with open(device, "r+b", buffering=0) as file:
        disk, end = file.fileno(), file.seek(0, os.SEEK_END) - MIB
        if os.pread(disk, MIB, 0) == bytes(MIB) or os.pread(disk, 512, end) == UNFINISHED:
            os.pwrite(disk, UNFINISHED, end)
            os.fsync(disk)
            run("mkfs.ext4", "-qF", device, f"{end // MIB}m")
            os.pwrite(disk, bytes(512), end)
        os.fsync(disk)


class Plugin:
    """An exception becomes the status UNKNOWN, and the kubelet tries again."""

    def GetPluginInfo(self, request, context):
        return csi.PluginInfo(name="disks.mountgate.test", vendor_version="1")

    def Probe(self, request, context):
        return csi.Empty()

    def NodeGetInfo(self, request, context):
        return csi.NodeInfo(node_id=os.uname().nodename)

    def NodeGetCapabilities(self, request, context):
        return csi.Capabilities(capabilities=[{"kind": {"type": 1}}])  # STAGE_UNSTAGE_VOLUME

    def NodeStageVolume(self, request, context):
        staging, asked = request.staging_target_path, request.volume_capability.mount
        if asked.fs_type not in ("", "ext4"):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "only ext4 is supported")
        if not mounts_on(staging):
            format_if_blank(device := device_of(request.volume_id))
            options = f"--options={','.join(['defaults', *asked.mount_flags])}"
            # Without --rw, a write-protected disk would silently be mounted read-only.
            run("mount", "--no-mtab", "--rw", "--types=ext4", options, device, staging)
        return csi.Empty()

    def NodeUnstageVolume(self, request, context):
        unmount(request.path)
        with contextlib.suppress(FileNotFoundError):  # This fails while it is mounted anywhere.
            os.close(os.open(device_of(request.volume_id), os.O_RDONLY | os.O_EXCL))
        return csi.Empty()

    def NodePublishVolume(self, request, context):
        staging, target = request.staging_target_path, request.target_path
        if not mounts_on(staging):
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the volume is not staged")
        if not mounts_on(target):
            os.makedirs(target, exist_ok=True)
            run("mount", "--no-mtab", "--bind", staging, target)
        if request.readonly:
            run("mount", "--no-mtab", "--options", "remount,bind,ro", target)
        return csi.Empty()

    def NodeUnpublishVolume(self, request, context):
        unmount(request.path)
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(request.path)  # Never recursively: that could reach the volume's data.
        return csi.Empty()


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(1))  # One call at a time needs no lock.
    services.add_IdentityServicer_to_server(Plugin(), server)
    services.add_NodeServicer_to_server(Plugin(), server)
    server.add_insecure_port(os.environ["CSI_ENDPOINT"])
    server.start()
    server.wait_for_termination()
