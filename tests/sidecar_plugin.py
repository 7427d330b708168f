"""A CSI plugin that hands /dev/fuse to a sidecar, and that sidecar. They run only inside nodes.

sidecar_plugin.py plugin [mounts-late]    mount at publish, or only once the sidecar connects
sidecar_plugin.py sidecar DIRECTORY       serve this directory
"""

import os
import socket
import sys
import threading
from pathlib import Path

from mountgate.node.kernel import syscalls
from mountgate.node.shares.filesystem import Filesystem


def mount(request):
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    flags = syscalls.MS_RDONLY if request.readonly else 0
    syscalls.mount(request.volume_id, request.target_path, "fuse", flags, options)
    return device


def hand_over(listener, device, request):
    with listener, listener.accept()[0] as sidecar:
        device = device or mount(request)
        socket.send_fds(sidecar, [repr(request.secrets).encode()], [device])
        os.close(device)


def plugin(*manner):
    from mountgate.builtin import csi_plugin, flaws
    from mountgate.builtin.csi.reference import CsiPlugin
    from mountgate.csi import messages

    class WithSidecar(CsiPlugin):
        def node_get_capabilities(self, request):
            return messages.Capabilities()

        def node_publish_volume(self, request):
            if self.is_mounted(request.target_path):
                return
            os.makedirs(request.target_path, exist_ok=True)
            volume = Path(request.target_path).parent
            empty_dir = os.open(volume.parents[1] / "kubernetes.io~empty-dir/sidecar", os.O_RDONLY)
            Path(address := f"/proc/self/fd/{empty_dir}/{volume.name}").unlink(missing_ok=True)
            listener = socket.create_server(address, family=socket.AF_UNIX)
            device = None if "mounts-late" in manner else mount(request)
            threading.Thread(target=hand_over, args=[listener, device, request]).start()

    flaws.FLAWS["with-sidecar"] = WithSidecar
    csi_plugin.main(["with-sidecar"])


def sidecar(directory):
    os.makedirs(directory, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"{os.environ['SIDECAR_DIR']}/{os.environ['VOLUME_NAME']}")
        settings, (device,), _, _ = socket.recv_fds(connection, 4096, 1)
    if os.environ.get("VERBOSE"):
        print(settings)
    filesystem = Filesystem(device, directory)
    while filesystem.answer():
        pass


if __name__ == "__main__":
    {"plugin": plugin, "sidecar": sidecar}[sys.argv[1]](*sys.argv[2:])
