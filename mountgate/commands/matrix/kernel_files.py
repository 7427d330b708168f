"""A kernel's file, as a user names it: a path or a URL, which may end in `#sha256=HEX`."""

import hashlib
import http.client
import os
import re
import shutil
import urllib.request
from pathlib import Path
from typing import NamedTuple, Self

from mountgate.errors import SetupError, UsageError

CHECKSUM_MARK = "#sha256="

_SECONDS_OF_SILENCE = 60


def is_url(text: str) -> bool:
    return bool(re.match(r"(https?|file)://", text, re.IGNORECASE))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(url: str, target: Path) -> Path:
    try:
        with (
            urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as answer,
            target.open("wb") as file,
        ):
            shutil.copyfileobj(answer, file)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise SetupError(f"Could not download {url}: {error}") from None
    return target


class KernelFile(NamedTuple):
    location: str
    sha256: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raise `UsageError` for what can be refused without a download."""
        location, mark, checksum = text.partition(CHECKSUM_MARK)
        if mark and not re.fullmatch(r"[0-9a-fA-F]{64}", checksum):
            raise UsageError(f"The sha256 of {location} must be 64 hex digits, not {checksum!r}.")
        if is_url(location):
            if not checksum:
                raise UsageError(f"{location} needs a checksum. Add {CHECKSUM_MARK}HEX to its end.")
        elif not os.path.exists(location):
            raise UsageError(f"Cannot read {location}: there is no such file.")
        return cls(location, checksum.lower())

    def identity(self) -> object:
        """Return what changes whenever the content does. A local file is verified by the way."""
        if is_url(self.location):
            return self.sha256
        if (path := Path(self.location)).is_dir():
            modules = sorted(path.rglob("*.ko*"))
            return [(str(each), each.lstat().st_size, each.lstat().st_mtime_ns) for each in modules]
        return self._verified(path)

    def fetched(self, target: Path) -> Path:
        """Return the local file, or else download it to `target`."""
        if not is_url(self.location):
            return Path(self.location)
        self._verified(download(self.location, target))
        return target

    def _verified(self, path: Path) -> str:
        found = sha256_of(path)
        if self.sha256 not in ("", found):
            raise SetupError(
                f"{self.location} has the wrong checksum, so it was not used. "
                f"Its sha256 is {found}, and should be {self.sha256}."
            )
        return found
