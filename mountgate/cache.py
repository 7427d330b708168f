"""Keep what is downloaded or built once. An entry is either whole or absent."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from mountgate.errors import SetupError


def directory(kind: str) -> Path:
    """Under `sudo -E` the cache is root's, so that the user's own stays theirs."""
    if chosen := os.environ.get("MOUNTGATE_CACHE"):
        return Path(chosen).absolute() / kind
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    nearest = next(path for path in (base, *base.parents) if path.exists())
    if os.geteuid() == 0 and nearest.stat().st_uid != 0:
        base = Path("~root/.cache").expanduser()
    return base / "mountgate" / kind


def entry(kind: str, name: str, build: Callable[[Path, Path], None]) -> Path:
    """A cached directory. If it is absent, `build` gets an empty one, and another for scratch."""
    final = directory(kind) / name
    if final.exists():
        return final
    draft = final.with_name(f".{name}.draft")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        with open(final.with_name(f".{name}.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not final.exists():
                shutil.rmtree(draft, ignore_errors=True)  # Left by a build that was killed.
                try:
                    for part in ("entry", "scratch"):
                        (draft / part).mkdir(parents=True)
                    build(draft / "entry", draft / "scratch")
                    (draft / "entry").rename(final)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise SetupError(f"Could not fill the cache at {final}: {error}") from None
    return final
