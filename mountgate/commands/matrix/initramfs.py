"""What a kernel is booted with: busybox, a script of vm/ as PID 1, and that script's files."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from mountgate import programs
from mountgate.locations import SUITE


def write(path: Path, script: str, files: Mapping[str, Path]) -> None:
    """cpio's `newc` format: a header of 13 hexadecimal fields, a name and the data, each padded."""
    members = {
        "init": SUITE / "vm" / script,
        "load-modules.sh": SUITE / "vm" / "load-modules.sh",
        "busybox": Path(programs.static_busybox()),
        **files,
        "TRAILER!!!": Path(os.devnull),
    }
    with path.open("wb") as cpio:
        for inode, (name, source) in enumerate(members.items(), 1):
            size = source.stat().st_size
            fields = (inode, 0o100755, 0, 0, 1, 0, size, 0, 0, 0, 0, len(name) + 1, 0)
            cpio.write(b"070701" + b"%08x" * len(fields) % fields + name.encode() + b"\0")
            cpio.write(bytes(-cpio.tell() % 4))
            with source.open("rb") as content:
                shutil.copyfileobj(content, cpio, 1 << 20)
            cpio.write(bytes(-cpio.tell() % 4))
