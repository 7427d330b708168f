"""A CSI node plugin for NFS and SMB shares.

It keeps no records, since the mount table says what is done. Each volume has its own lock, each
look at a mount has a deadline, and it unmounts without looking at what is mounted.
"""

import contextlib
import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from mountgate.builtin.csi.service import FLAGS, ServiceWithController
from mountgate.csi import messages
from mountgate.csi.messages import Message, NodePublishVolume, NodeStageVolume, Refusal
from mountgate.node.kernel import mountinfo, syscalls
from mountgate.node.kernel.syscalls import MS_BIND, MS_RDONLY, MS_REMOUNT

T = TypeVar("T")

_PATIENCE = 2
"""The seconds after which a mount counts as hung."""


class SharePlugin(ServiceWithController):
    def start(self) -> None:
        import threading  # Not at the top, where it would slow the forks of every other node.

        self.lock = contextlib.nullcontext()
        self._new_lock = threading.Lock
        self._locks: dict[str, threading.Lock] = {}

    def lock_for(self, volume_id: str) -> contextlib.AbstractContextManager[object]:
        return self._locks.setdefault(volume_id, self._new_lock())

    def node_get_capabilities(self, request: messages.NodeGetCapabilities) -> Message:
        return messages.Capabilities.of(
            messages.STAGES, messages.GIVES_STATISTICS, messages.TELLS_CONDITION
        )

    def create_volume(self, request: messages.CreateVolume) -> Message:
        """Its server makes a directory when that is first mounted."""
        if "source" not in request.parameters:
            raise Refusal("INVALID_ARGUMENT", "the parameter `source` is missing")
        context = {"source": f"{request.parameters['source']}/{request.name}"}
        return messages.Created(messages.CreatedVolume(request.name, context))

    def node_stage_volume(self, request: NodeStageVolume) -> None:
        if request.volume_capability.mount is None or "source" not in request.volume_context:
            raise Refusal("INVALID_ARGUMENT", "a filesystem volume with a `source` is needed")
        with self.lock_for(request.volume_id):
            if not self.is_mounted(request.staging_target_path):
                self.mount_share(request)

    def mount_share(self, request: NodeStageVolume) -> None:
        """The password goes in the environment, where a comma is harmless and no kill leaves it."""
        self.run_mount(request, [], {"PASSWD": request.secrets.get("password", "")})

    def run_mount(
        self, request: NodeStageVolume, options: list[str], variables: dict[str, str]
    ) -> None:
        import subprocess

        assert request.volume_capability.mount
        source, flags = (
            request.volume_context["source"],
            request.volume_capability.mount.mount_flags,
        )
        fstype = "cifs" if source.startswith("//") else "nfs"
        switches = ["-t", fstype, "-o", ",".join(["rw", *flags, *options])]
        done = subprocess.run(
            ["mount", *switches, "--", source, request.staging_target_path],
            env={"PATH": os.environ.get("PATH", os.defpath), **variables},
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            self.unmount(request.staging_target_path)  # It may have failed after mounting.
            raise Refusal("INTERNAL", f"mount failed: {done.stderr.strip()}")

    def node_unstage_volume(self, request: messages.NodeUnstageVolume) -> None:
        with self.lock_for(request.volume_id):
            self.unmount(request.staging_target_path)

    def node_publish_volume(self, request: NodePublishVolume) -> None:
        with self.lock_for(request.volume_id):
            if self.is_mounted(request.target_path):
                self.republish(request)
                return
            self.check_staging(request)
            try:
                os.makedirs(request.target_path, exist_ok=True)
                syscalls.mount(request.staging_target_path, request.target_path, "", MS_BIND)
                self.protect(request)
            except OSError:
                self.unmount(request.target_path)
                raise

    def republish(self, request: NodePublishVolume) -> None:
        self.protect(request)

    def protect(self, request: NodePublishVolume) -> None:
        mount = mountinfo.read().holding(request.target_path)
        if request.readonly and not mount.read_only:
            kept = sum(flag for name, flag in FLAGS.items() if name in mount.options)
            syscalls.mount("", request.target_path, "", MS_REMOUNT | MS_BIND | MS_RDONLY | kept)

    def check_staging(self, request: NodePublishVolume) -> None:
        if not self.is_mounted(request.staging_target_path):
            raise Refusal("FAILED_PRECONDITION", "the volume is not staged")
        self.try_reading(request.staging_target_path)

    def try_reading(self, path: str) -> None:
        self.in_time(partial(os.listdir, path))

    def in_time(self, look: Callable[[], T]) -> T:
        """The thread of a look that hangs is left behind, until the server returns."""
        from concurrent.futures import ThreadPoolExecutor

        executor = ThreadPoolExecutor(1)
        try:
            return executor.submit(look).result(_PATIENCE)
        except TimeoutError:
            raise Refusal("UNAVAILABLE", "the server does not answer") from None
        finally:
            executor.shutdown(wait=False)

    def node_unpublish_volume(self, request: messages.NodeUnpublishVolume) -> None:
        with self.lock_for(request.volume_id):
            self.unmount(request.target_path)
            with contextlib.suppress(FileNotFoundError):
                os.rmdir(request.target_path)

    def node_get_volume_stats(self, request: messages.NodeGetVolumeStats) -> Message:
        if not self.is_mounted(request.volume_path):
            raise Refusal("NOT_FOUND", f"{request.volume_path} is not mounted")
        try:
            return self.measure(request.volume_path)
        except OSError as error:
            return messages.Statistics(volume_condition=messages.Condition(True, str(error)))

    def measure(self, path: str) -> messages.Statistics:
        found = self.in_time(partial(os.statvfs, path))
        blocks = found.f_bavail, found.f_blocks, found.f_blocks - found.f_bfree
        available, total, used = (count * found.f_frsize for count in blocks)
        return messages.Statistics([messages.Usage(available, total, used, messages.BYTES)])

    def unmount(self, path: str) -> None:
        """Lazily, since whoever waits for a hung server keeps the mount busy."""
        while self.is_mounted(path):
            syscalls.umount(path, syscalls.MNT_DETACH)
