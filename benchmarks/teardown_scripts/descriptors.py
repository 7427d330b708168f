#!/usr/bin/env python3
"""Walks by descriptor and detaches any entry whose mount ID is not that of the root."""

import ctypes
import os
import stat
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
MS_REC, MS_PRIVATE, MNT_DETACH, UMOUNT_NOFOLLOW = 1 << 14, 1 << 18, 2, 8


def mount_id(name: str, parent: int | None) -> int:
    fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    try:
        with open(f"/proc/self/fdinfo/{fd}") as info:
            return next(int(line.split()[1]) for line in info if line.startswith("mnt_id:"))
    finally:
        os.close(fd)


def detach(name: str, parent: int) -> None:
    path = os.fsencode(f"/proc/self/fd/{parent}/{name}")
    failed = LIBC.mount(None, path, None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None)
    if failed or LIBC.umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW):
        raise OSError(ctypes.get_errno(), "cannot detach")


def sweep(name: str, parent: int | None, home: int) -> bool:
    fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        for entry in os.listdir(fd):
            try:
                while mount_id(entry, fd) != home:
                    detach(entry, fd)
                if stat.S_ISDIR(os.lstat(entry, dir_fd=fd).st_mode):
                    sweep(entry, fd, home)
                    os.rmdir(entry, dir_fd=fd)
                else:
                    os.unlink(entry, dir_fd=fd)
            except OSError as error:
                print(f"{entry!r}: {error}", file=sys.stderr)
        return not os.listdir(fd)
    finally:
        os.close(fd)


def main() -> int:
    if not os.path.exists(os.environ["KUBELET_ROOT"]):
        return 0
    root = os.path.realpath(os.environ["KUBELET_ROOT"])
    if root == "/" or not sweep(root, None, mount_id(root, None)):
        return 1
    prefix = os.fsencode(root + "/")
    for char in b"\\ \t\n":
        prefix = prefix.replace(bytes([char]), b"\\%03o" % char)
    with open("/proc/self/mountinfo", "rb") as table:
        return int(any(line.split(b" ")[4].startswith(prefix) for line in table))


if __name__ == "__main__":
    sys.exit(main())
