"""Recognise a secret in a file, raw or in base64."""

import base64
import re
from collections.abc import Iterable

_RUN = re.compile(rb"[\w -]{12,48}")
_SHORTEST_ENCODED = 8
_LINE_BREAKS = b"\r\n"
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def telltale(value: bytes) -> bytes | None:
    """Return a part of a value that would not be in a file by chance, if it has one.

    That is a run of at least 12 letters, digits, spaces and dashes, with a letter and a digit.
    """
    runs = (match[0] for match in _RUN.finditer(value, 0, 4096))
    return next((r for r in runs if re.search(rb"\d", r) and re.search(rb"[A-Za-z]", r)), None)


def _encodings(value: bytes) -> list[bytes]:
    """Return what base64 makes of a value, wherever in a longer text it starts."""
    parts = (value[skipped:] for skipped in range(3))
    encoded = (base64.b64encode(part[: len(part) // 3 * 3]) for part in parts)
    return [each for each in encoded if len(each) >= _SHORTEST_ENCODED]


class Needles:
    """Values to look for."""

    def __init__(self, values: Iterable[bytes | None]) -> None:
        self._raw = {value for value in values if value}
        self._encoded = {each for value in self._raw for each in _encodings(value)}
        self.longest = max(map(len, self._raw), default=0) * 3 // 2
        """Even in base64, with line breaks."""

    def __bool__(self) -> bool:
        return bool(self._raw)

    def are_in(self, data: bytes) -> bool:
        if any(needle in data for needle in self._raw):
            return True
        unwrapped = data.translate(_URL_SAFE, _LINE_BREAKS)
        return any(needle in unwrapped for needle in self._encoded)
