"""A CSI plugin that starts a FUSE daemon for each volume: fuse_plugin.py [FLAW...]"""

import os
import sys
import threading

from mountgate.builtin import csi_plugin, flaws
from mountgate.builtin.csi.shares import SharePlugin
from mountgate.node.kernel import forks, syscalls
from mountgate.node.shares.filesystem import Filesystem


class WithDaemons(SharePlugin):
    def mount_share(self, request):
        os.makedirs(directory := f"/var/lib/buckets/{request.volume_id}", exist_ok=True)
        mounted = []

        def mount():
            device = os.open("/dev/fuse", os.O_RDWR)
            options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
            syscalls.mount("bucket", request.staging_target_path, "fuse.bucket", options=options)
            mounted.append(Filesystem(device, directory))

        def serve():
            while mounted[0].answer():
                pass

        self.start_daemon(mount, serve)

    def start_daemon(self, mount, serve):
        forks.resident(mount, serve)


class IsItsOwnDaemon(WithDaemons):
    def start_daemon(self, mount, serve):
        mount()
        threading.Thread(target=serve, daemon=True).start()


if __name__ == "__main__":
    flaws.FLAWS.update({"with-daemons": WithDaemons, "is-its-own-daemon": IsItsOwnDaemon})
    csi_plugin.main([*sys.argv[1:], "with-daemons"], shares=True)
