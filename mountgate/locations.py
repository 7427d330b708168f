"""Where the suite's data and the user's cache are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent

# A wheel carries the suite inside the package; a clone has it at the top level.
SUITE = PACKAGE / "_suite" if (PACKAGE / "_suite").is_dir() else PACKAGE.parent


def cache(name: str) -> Path:
    """A directory for downloads. Under `sudo -E` it is root's, so that the user's stays theirs."""
    if chosen := os.environ.get("MOUNTGATE_CACHE"):
        return Path(chosen).absolute() / name
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    nearest = next(path for path in (base, *base.parents) if path.exists())
    if os.geteuid() == 0 and nearest.stat().st_uid != 0:
        base = Path("~root/.cache").expanduser()
    return base / "mountgate" / name
