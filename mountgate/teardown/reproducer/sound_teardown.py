"""A plain, sound teardown. A script from which something was left out must still accept it.

It is run as a program, with a JSON object: `directories`, `kept` and `deletes`.
"""

import ctypes
import json
import os
import re
import sys
from collections.abc import Callable


def _mounts(is_ours: Callable[[str], bool]) -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [row.split(b" ")[4] for row in table]
    paths = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), p) for p in escaped)
    return [path for path in map(os.fsdecode, paths) if is_ours(path)]


def _clean(root: str, kept: list[str], deletes: bool) -> bool:
    def is_ours(path: str) -> bool:
        return path.startswith(f"{root}/") and not any(f"{path}/".startswith(f"{k}/") for k in kept)

    unmount, before = ctypes.CDLL(None).umount2, None
    while (left := _mounts(is_ours)) and left != before:
        for path in reversed(before := left):
            unmount(os.fsencode(path), 0)
    for parent, directories, files in os.walk(root, topdown=False) if deletes and not left else ():
        for path in filter(is_ours, (f"{parent}/{name}" for name in (*files, *directories))):
            if os.path.islink(path) or not os.path.isdir(path):
                os.unlink(path)
            elif not any(each.startswith(f"{path}/") for each in kept):
                os.rmdir(path)
    return not left


def main() -> int:
    options = json.loads(sys.argv[1])
    roots = map(os.path.realpath, (os.environ["KUBELET_ROOT"], *options["directories"]))
    cleaned = [
        _clean(root, [k for k in options["kept"] if k.startswith(root)], options["deletes"])
        for root in roots
    ]
    return 0 if all(cleaned) else 1


if __name__ == "__main__":
    sys.exit(main())
