"""Lend loop devices to a script in a node, which may not make any. This runs in the init.

The init makes them beforehand, so none outlasts the node. A stand-in for `losetup` hands them out:
it moves the script's image into the file that a device is already on, and leaves a link to that.
"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from mountgate import programs
from mountgate.errors import Unavailable
from mountgate.node.disks import listing, loops
from mountgate.node.disks.attachment import HAZARD
from mountgate.node.sandbox.layout import PRIVATE

_LOANS = Path(PRIVATE, "loans")
_STAND_IN = """#!/bin/sh
case $1 in -d) exit ;; --show) ;; *) exec {real} "$@" ;; esac
image=$3
shift 3
for loan in "{loans}/spare $*"/loop*; do
    name=${{loan##*/}}
    rm "$loan" && cp --sparse=always "$image" {loans}/$name && ln -sf {loans}/$name "$image" &&
        {real} -c /dev/$name && blockdev --flushbufs /dev/$name && echo /dev/$name
    exit
done
"""


def lend(options: Sequence[str]) -> str:
    """Make a device for each of these options of `losetup --show -f FILE`.

    One is empty, `--read-only` or `--offset BYTES`. Returns the directory of the stand-in.
    """
    if not (real := programs.find("losetup")):
        raise Unavailable(HAZARD, "losetup", "Install util-linux.")
    (directory := _LOANS / "bin").mkdir(parents=True)
    for option in options:
        offset = int(option.partition(" ")[2] or 0)
        with open(file := _LOANS / "new", "w+b") as image:
            loop = loops.attach(
                image.fileno(), HAZARD, offset=offset, read_only=option == "--read-only"
            )
        file.rename(_LOANS / loop.in_sysfs.name)
        listing.show_as_loop(loop)
        os.makedirs(spare := _LOANS / f"spare {option}", exist_ok=True)
        (spare / loop.in_sysfs.name).touch()
    (directory / "losetup").write_text(_STAND_IN.format(real=shlex.quote(real), loans=_LOANS))
    (directory / "losetup").chmod(0o755)
    return str(directory)


def take_back() -> None:
    """The kernel frees the devices when the node ends, but would leave a read-only flag on."""
    loops.make_all_writable()
