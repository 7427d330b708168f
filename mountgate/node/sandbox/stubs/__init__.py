"""Stand in for the programs that would ask the host for something, and log their calls."""

import os
import shutil
from pathlib import Path

from mountgate import programs
from mountgate.node.kernel import mounts
from mountgate.node.sandbox.layout import NO_OP_LOG, PRIVATE, PROGRAMS

_MEMORY = f"{PRIVATE}/stubs"
"""Where they note what they have been told, so that later answers agree with it."""
DETACHED = f"{_MEMORY}/detached"
"""It has a file for each loop device that `losetup` wants the init to close."""
_PREAMBLE = f"""#!/bin/sh
memory={_MEMORY} stubs={PROGRAMS}
log() {{ printf '%s %s (no-op)\\n' "${{0##*/}}" "$*" >>{NO_OP_LOG}; }}
"""
_SCRIPTS = {
    path.stem: _PREAMBLE.encode() + path.read_bytes() for path in Path(__file__).parent.glob("*.sh")
}
_DIRECTORIES = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")


def install() -> None:
    os.mkdir(PROGRAMS)
    os.mkdir(_MEMORY)
    for name in _SCRIPTS:
        if name != "losetup":
            _install(name)


def wrap_losetup() -> None:
    """Have `losetup` tell the init what it has detached. Few nodes need that."""
    if not os.path.exists(DETACHED) and (real := programs.find("losetup")):
        os.mkdir(DETACHED)
        os.mkdir(f"{_MEMORY}/real")
        shutil.copy(real, f"{_MEMORY}/real/losetup")
        _install("losetup")


def _install(name: str) -> None:
    with open(stub := f"{PROGRAMS}/{name}", "wb", buffering=0) as file:
        file.write(_SCRIPTS[name])
    os.chmod(stub, 0o755)
    for installed in (f"{directory}/{name}" for directory in _DIRECTORIES):
        # A link may lead to busybox, and /bin is often a link to /usr/bin.
        is_own_file = os.path.exists(installed) and not os.path.islink(installed)
        if is_own_file and not os.path.samefile(installed, stub):
            mounts.bind(stub, installed)
