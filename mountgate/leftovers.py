"""Temporary files that the next run can recognise, should this one be killed outright."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path


def prefix_in(directory: str | Path) -> str:
    """The start of a name for this process's temporary files. Those of dead ones are removed."""
    if not os.path.exists("/proc/self/ns/pid"):
        return ".mountgate-"
    # A process number means nothing in another PID namespace, which may share the directory.
    ours = f".mountgate-{os.stat('/proc/self/ns/pid').st_ino}-"
    for path in Path(directory).glob(f"{ours}*"):
        owner = re.match(r"(\d+)-", path.name.removeprefix(ours))
        if owner and not os.path.exists(f"/proc/{owner[1]}"):
            with contextlib.suppress(OSError):
                if path.lstat().st_uid == os.geteuid():
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
    return f"{ours}{os.getpid()}-"


def temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=prefix_in(tempfile.gettempdir()))
