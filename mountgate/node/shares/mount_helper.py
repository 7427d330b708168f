"""mount_helper.py SOCKET DEVICE TYPE ARGUMENT...: mount a share of the server that is on SOCKET.

It runs in its caller's mount namespace, and leaves all else to the server. A run starts it
thousands of times, so it imports next to nothing: `socket` alone would double its time.
"""

import _socket
import ctypes
import os
import sys

_MOUNT_FAILED = 32


def _mount(address: str, device_path: str, fstype: str, *arguments: str) -> None:
    device = os.open(device_path, os.O_RDWR | os.O_NONBLOCK)
    server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    server.connect(address)
    handed_over = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, device.to_bytes(4, sys.byteorder))
    server.sendmsg([os.fsencode("\0".join(("mount", *arguments)))], [handed_over])
    refusal, *wanted = server.recv(1 << 16).split(b"\0")
    if not wanted:
        raise OSError(os.fsdecode(refusal))
    source, target, real_type, flags, options, credentials = wanted
    if credentials:
        os.close(os.open(os.fsdecode(credentials), os.O_RDONLY))
    names = (source, target, real_type or f"fuse.{fstype}".encode())
    options = options if real_type else b"fd=%d,%s" % (device, options)
    mount = ctypes.CDLL(None, use_errno=True).mount
    if mount(*names, ctypes.c_ulong(int(flags)), options):
        raise OSError(os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    try:
        _mount(*sys.argv[1:])
    except OSError as error:
        print(f"mount.{sys.argv[3]} (mountgate's stand-in): {error}", file=sys.stderr)
        sys.exit(_MOUNT_FAILED)
