"""Recognise a secret in a file, raw or in base64, and keep it out of a text."""

import base64
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence

_RUN = re.compile(rb"[\w -]{12,48}")
_SHORTEST_ENCODED = 8
_STRETCH = 8
"""So many characters of a secret in a row are concealed, wherever a log has cut or escaped it."""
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


def _spellings(value: bytes) -> Iterator[str]:
    """Yield the ways in which programs print a value."""
    text = value.decode(errors="replace")
    yield from (text, *text.splitlines(), json.dumps(text)[1:-1], repr(value)[2:-1])
    yield from (each.decode() for each in (base64.b64encode(value), *_encodings(value)))
    if len(value) >= _STRETCH:
        yield from (value[:4096].hex(), " ".join(map(str, value[:4096])))


@functools.lru_cache(maxsize=1)
def _telling_parts(values: tuple[bytes, ...]) -> frozenset[str]:
    """Return each stretch of each spelling, and the whole of a spelling that is shorter."""
    spellings = {spelling.strip() for value in values for spelling in _spellings(value)} - {""}
    return frozenset(
        spelling[at : at + _STRETCH]
        for spelling in spellings
        for at in range(max(1, len(spelling) - _STRETCH + 1))
    )


def concealed(text: str, values: Sequence[bytes]) -> str:
    """Put [secret] in place of each value, and of any long part of one."""
    if not (parts := _telling_parts(tuple(values))):
        return text
    hidden = [False] * len(text)
    for start, size in itertools.product(range(len(text)), range(1, _STRETCH + 1)):
        if text[start : (end := start + size)] in parts and end <= len(text):
            # One or two characters are part of many other words.
            is_inside = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            if size > 2 or not is_inside:
                hidden[start:end] = [True] * size
    runs = itertools.groupby(zip(hidden, text, strict=True), key=lambda pair: pair[0])
    return "".join("[secret]" if hide else "".join(c for _, c in run) for hide, run in runs)
