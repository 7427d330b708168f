"""A stand-in for `losetup`, which only the kubelet finds.

The kubelet puts a loop device on each raw block volume, to keep the disk open, and never reads or
writes it. A loop device belongs to the whole host, and this one would outlast the node. So the
stand-in makes none. It only notes the file where the kubelet looks, in the node's own /sys/block.
"""

from mountgate.kube.kubelet.settings import STATE

DIRECTORY = STATE / "bin"
"""It comes first in the kubelet's PATH."""

_SCRIPT = """#!/bin/sh
case $#:$1:$2 in
2:-f:/*)
    entry=$(mktemp -d /sys/block/loop-stand-in-XXXXXX) && mkdir "$entry/loop" &&
        printf '%s\\n' "$2" >"$entry/loop/backing_file"
    ;;
2:-d:/dev/loop-stand-in-*) rm -r "/sys/block/${2##*/}" ;;
*) PATH=${PATH#*:} exec losetup "$@" ;;
esac
"""


def install_stand_in() -> None:
    DIRECTORY.mkdir()
    (program := DIRECTORY / "losetup").write_text(_SCRIPT)
    program.chmod(0o755)
