"""Stand in for the programs that would ask the host for something, and log their calls."""

import os
from pathlib import Path

from mountgate.node.kernel import mounts
from mountgate.node.sandbox.layout import NO_OP_LOG, PRIVATE, PROGRAMS

_MEMORY = f"{PRIVATE}/stubs"
"""Where they note what they have been told, so that later answers agree with it."""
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
    for name, script in _SCRIPTS.items():
        with open(stub := f"{PROGRAMS}/{name}", "wb", buffering=0) as file:
            file.write(script)
        os.chmod(stub, 0o755)
        for installed in (f"{directory}/{name}" for directory in _DIRECTORIES):
            # A link may lead to busybox, and /bin is often a link to /usr/bin.
            is_own_file = os.path.exists(installed) and not os.path.islink(installed)
            if is_own_file and not os.path.samefile(installed, stub):
                mounts.bind(stub, installed)
