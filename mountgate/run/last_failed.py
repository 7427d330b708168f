"""Remember which scenarios have failed, for --lf. The memory is in mountgate's cache."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from mountgate import cache
from mountgate.run.config import RunConfig
from mountgate.verdict.results import Result

_KEPT_SECONDS = 30 * 24 * 3600


class LastFailed:
    """One file of ids for each working directory and subject.

    Other options are no part of its name, so that --lf can try another --stub or --timeout.
    """

    def __init__(self, config: RunConfig) -> None:
        words = [os.getcwd(), *(word for kind in config.who for word in kind.as_arguments())]
        self._name = hashlib.sha256(os.fsencode("\0".join(words))).hexdigest()

    @property
    def _path(self) -> Path:
        return cache.directory("last-failed") / self._name

    def read(self) -> frozenset[str]:
        with contextlib.suppress(OSError, RuntimeError):  # The latter, if there is no home.
            return frozenset(self._path.read_text(errors="replace").splitlines())
        return frozenset()

    def update(self, results: Iterable[Result]) -> None:
        """What did not run stays on record. A cache that cannot be written costs no verdict."""
        failed = {*(before := self.read())}
        for result in results:
            if result.effect == "rejects" or result.outcome == "error":
                failed.add(result.id)
            elif not result.is_failure and (result.outcome != "skipped" or not result.applies):
                failed.discard(result.id)
        with contextlib.suppress(OSError, RuntimeError):
            if failed:
                self._write(failed)
            elif before:
                self._path.unlink()

    def _write(self, ids: Iterable[str]) -> None:
        path = self._path
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text("".join(f"{id}\n" for id in sorted(ids)))
        draft.replace(path)
        for other in path.parent.iterdir():
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                other.unlink()
