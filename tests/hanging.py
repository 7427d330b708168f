"""Make a FUSE mount that never answers, in one of several ways. It is run only inside nodes.

python hanging.py WAY DIRECTORY
"""

import ctypes
import os
import signal
import socket
import struct
import sys
import threading

WAYS = (
    "never-reads",
    "never-replies",
    "stopped",
    "passed-elsewhere",
    "waits-on-itself",
    "waits-on-itself-unmounted",
)
_INIT, _DETACH = 26, 2
_libc = ctypes.CDLL(None, use_errno=True)


def mount(directory):
    os.makedirs(directory, exist_ok=True)
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    if _libc.mount(b"hanging", os.fsencode(directory), b"fuse", 0, options.encode()):
        raise OSError(ctypes.get_errno(), "mount")
    return device


def take_request(device):
    _, opcode, unique = struct.unpack_from("IIQ", os.read(device, 1 << 18))
    if opcode == _INIT:
        os.write(device, struct.pack("IiQ4I4xI", 40, 0, unique, 7, 22, 0, 0, 4096))


def daemon(way, directory, ready):
    os.setsid()
    device = mount(directory)
    if way != "never-reads":
        take_request(device)
    if way.startswith("waits-on-itself"):
        threading.Thread(target=os.statvfs, args=[directory]).start()
        take_request(device)  # From now on, not even SIGKILL ends that thread.
    if way.endswith("unmounted"):
        _libc.umount2(os.fsencode(directory), _DETACH)
    if way == "passed-elsewhere":  # It stays in a socket, where no table of descriptors shows it.
        near, _far = socket.socketpair()
        socket.send_fds(near, [b"."], [device])
        os.close(device)
    for descriptor in (1, 2, ready):
        os.close(descriptor)
    if way == "stopped":
        signal.raise_signal(signal.SIGSTOP)
    while way == "never-replies":
        take_request(device)
    signal.pause()


if __name__ == "__main__":
    waiting, ready = os.pipe()
    if not os.fork():
        daemon(*sys.argv[1:], ready)
    os.close(ready)
    os.read(waiting, 1)
