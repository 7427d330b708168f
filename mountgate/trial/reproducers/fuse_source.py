"""The Python with which a script serves a directory through FUSE.

It does what `node.planting.fuse_daemon` does, in as few lines as can still be read.
"""

import shlex
from pathlib import Path

SIGNALS = {"hang": "USR1", "go-stale": "USR2"}
GAVE_UP = 142
"""The daemon's status once a process has waited on it for $PATIENCE seconds: SIGALRM."""

QUOTED = shlex.quote(Path(__file__).with_name("fuse_daemon.txt").read_text().rstrip())
"""One word of shell. It serves its argument on descriptor 3."""

MAPPER = (
    "import mmap, os, time; held = mmap.mmap(3, 0, prot=1); os.closerange(3, 9); os.dup2(0, 9); "
    "time.sleep(600)"
)
"""It maps descriptor 3 and closes it. Descriptor 9 shows that it has."""
