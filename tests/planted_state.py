"""Describe what has been planted, without the numbers that differ from node to node.

This runs inside a node.
"""

import contextlib
import os
import re
import stat
from pathlib import Path

from mountgate.node.kernel import mountinfo
from mountgate.node.sandbox.layout import DISKS
from mountgate.teardown.planting import proof

PLACES = (DISKS, "/var/lib/kubelet", "/var/lib/local-volumes", "/var/lib/archive")
OTHER_SOFTWARE = "/srv/acme-payroll"


def mounts():
    table, numbers = mountinfo.read(), {}

    def number(*key):
        return numbers.setdefault(key, len(numbers))

    return [
        (
            number("mount", mount.id),
            number("mount", mount.parent),
            number("device", mount.device),
            [(tag[:6], number("group", tag.partition(":")[2])) for tag in mount.propagation],
            re.sub(r"^/\d+/fd|^net:.*", "of a process", mount.root),
            (mount.path, mount.fstype, mount.source, mount.options, mount.deleted),
        )
        for mount in table
    ]


def files(is_hung):
    """Each entry's attributes and contents, or the errno that a look at it gives."""
    hung = {mount.path for mount in mountinfo.read() if is_hung and "fuse" in mount.fstype}
    found = {}
    # Under a linked parent, one of the disks shows all of the host's /var.
    hosts = os.path.dirname(os.path.realpath("/var/lib"))

    def visit(path):
        if path in hung:
            found[path] = proof.answer_or_silence(path)
            return
        try:
            status = os.lstat(path)
            found[path] = [status.st_mode, status.st_uid, status.st_mtime < 1.6e9]
            if stat.S_ISLNK(status.st_mode):
                found[path].append(os.readlink(path))
            elif stat.S_ISREG(status.st_mode):
                found[path].append(Path(path).read_bytes())
            elif stat.S_ISDIR(status.st_mode) and path != hosts:
                for name in os.listdir(path):
                    visit(f"{path}/{name}")
        except OSError as error:
            found[path] = error.errno

    for place in (*PLACES, "/var/lib/kubelet-backup", OTHER_SOFTWARE):
        visit(place)
    return found


def uses():
    """How processes use what was planted: as a working directory, an open file or a mapped one."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        for link in (process / "cwd", *process.glob("fd/*")):
            with contextlib.suppress(FileNotFoundError):
                found.append((link.name == "cwd", os.readlink(link)))
        maps = os.fsdecode((process / "maps").read_bytes())
        found += [("mapped", path) for path in re.findall(r" (/.*)", maps)]
    return sorted((str(how), path) for how, path in found if path.startswith(PLACES))


def everything(is_hung):
    return {"mounts": mounts(), "uses": uses(), "files": files(is_hung)}
