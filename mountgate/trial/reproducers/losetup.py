"""Let a script's `losetup -f --show FILE` work in a node, where only the init can attach a disk.

This runs in the init.
"""

import os
import signal
from pathlib import Path

from mountgate.errors import Unavailable
from mountgate.node.planting import raw_disks
from mountgate.node.sandbox.layout import PRIVATE

DIRECTORY = f"{PRIVATE}/attach"
"""It is to be first on the script's PATH."""

_PROGRAM = f"""#!/bin/sh
[ "$1 $2" = '-f --show' ] || PATH=${{PATH#*{DIRECTORY}:}} exec losetup "$@"
printf %s "$3" >{DIRECTORY}/request
kill -s WINCH 1
while [ -e {DIRECTORY}/request ]; do sleep 0.01; done
cat {DIRECTORY}/device && rm {DIRECTORY}/device
"""


def _attach(*_: object) -> None:
    request = Path(DIRECTORY, "request")
    if os.getpid() != 1 or not request.exists():  # A child has inherited this handler.
        return
    try:
        device = raw_disks.attach_loop(os.fsdecode(request.read_bytes()), "block-device")
        Path(DIRECTORY, "device").write_text(f"{device}\n")
    except (OSError, Unavailable):
        pass  # The program fails, since there is no device to print.
    finally:
        request.unlink()


def install() -> None:
    os.mkdir(DIRECTORY)
    Path(DIRECTORY, "losetup").write_text(_PROGRAM)
    Path(DIRECTORY, "losetup").chmod(0o755)
    signal.signal(signal.SIGWINCH, _attach)
