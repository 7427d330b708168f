"""A CSI plugin that starts a FUSE daemon for each volume: fuse_plugin.py [FLAW...]"""

import os
import sys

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

        forks.resident(mount, serve)


if __name__ == "__main__":
    flaws.FLAWS["with-daemons"] = WithDaemons
    csi_plugin.main([*sys.argv[1:], "with-daemons"], shares=True)
