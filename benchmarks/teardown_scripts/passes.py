#!/usr/bin/env python3
"""Unmounts reachable leaves with umount2 until a pass changes nothing, leaving busy mounts."""

import ctypes
import os
import re
import subprocess
import sys

LIBC = ctypes.CDLL(None)
MS_PRIVATE, UMOUNT_NOFOLLOW = 1 << 18, 8


def table() -> dict[bytes, tuple[bytes, bytes]]:
    with open("/proc/self/mountinfo", "rb") as file:
        rows = [line.split(b" ") for line in file]
    escape = re.compile(rb"\\([0-7]{3})")
    return {r[0]: (r[1], escape.sub(lambda m: bytes([int(m[1], 8)]), r[4])) for r in rows}


def one_pass(root: bytes) -> bool:
    mounts = {key: row for key, row in table().items() if row[1].startswith(root + b"/")}
    parents = {parent for parent, _ in mounts.values()}
    changed = False
    for key, (parent, path) in mounts.items():
        if key in parents:
            continue
        chain = [key]
        while mounts[chain[-1]][0] in mounts:
            chain.append(mounts[chain[-1]][0])
        above = {mounts[link][0] for link in chain}
        rivals = [p for k, (up, p) in mounts.items() if k not in chain and up in above]
        if any(path.startswith(rival + b"/") for rival in rivals):
            continue
        holder = mounts[parent][1] if parent in mounts else path
        if holder != path and LIBC.mount(None, holder, None, ctypes.c_ulong(MS_PRIVATE), None):
            continue
        changed |= LIBC.umount2(path, UMOUNT_NOFOLLOW) == 0
    return changed


def main() -> int:
    if not os.path.exists(os.environ["KUBELET_ROOT"]):
        return 0
    root = os.path.realpath(os.environb[b"KUBELET_ROOT"])
    if root == b"/":
        return 1
    os.chdir("/")
    while one_pass(root):
        pass
    if any(path.startswith(root + b"/") for _, path in table().values()):
        return 1
    subprocess.run(["find", root, "-xdev", "-mindepth", "1", "-delete"], check=False)
    return 1 if os.listdir(root) else 0


if __name__ == "__main__":
    sys.exit(main())
