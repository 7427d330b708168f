"""The ways in which programs print a value: escaped, in base64, or as a list of numbers."""

import base64
import codecs
import functools
import itertools
import json
import re
from collections.abc import Iterator

_BACKSLASHES = r"\\{1,8}"
"""Each further round of quoting doubles them."""
_LETTERS = dict(zip("\0\a\b\t\n\v\f\r\x1b", "0abtnvfre", strict=True))
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_REPEATS = {"'": 3, '"': 2, ",": 2, "\\": 16}
"""How many of each can stand for one: a shell writes '\\'', CSV "", and mount.cifs takes ,,."""
_ALPHANUMERIC = re.compile(rb"[A-Za-z0-9]+")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def _literal(data: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in data)


def _escapes(character: str) -> Iterator[str]:
    """Yield a pattern for each thing that some quoting makes of one character."""
    number, raw = ord(character), character.encode(errors="surrogateescape")
    yield _literal(raw) if character == "\\" else rf"\\{{0,8}}{_literal(raw)}"
    # URLs, and the bytes of Go, Python, C and protobuf.
    yield "".join(
        f"(?i:%(?:25)*{byte:02x}|{_BACKSLASHES}(?:x{byte:02x}|{byte:03o}))" for byte in raw
    )
    if 0xDC80 <= number <= 0xDCFF:  # A byte that is not UTF-8, which many programs replace.
        yield from _escapes("\ufffd")
        return
    # `encode` would import the codec, which fails in a container's root.
    units = codecs.utf_16_be_encode(character)[0].hex(" ", 2).split()
    yield "".join(f"{_BACKSLASHES}u(?i:{unit})" for unit in units)
    yield rf"{_BACKSLASHES}(?i:U{number:08x}|x{number:02x}|u\{{{number:x}\}})"
    yield f"&(?:#0*{number}|(?i:#x0*{number:x})|{_ENTITIES.get(character, '(?!)')});"
    if letter := _LETTERS.get(character):
        yield _BACKSLASHES + letter
    if other := {" ": r"\+", "'": '"\'"', "\n": r"\r\n"}.get(character):
        yield other


@functools.lru_cache(maxsize=4096)
def _pattern(value: bytes) -> re.Pattern[bytes]:
    parts = []
    for character, run in itertools.groupby(value.decode(errors="surrogateescape")):
        count = len(list(run))
        if character.isascii() and character.isalnum():  # No quoting touches these.
            parts.append(character * count)
        else:
            most = count * _REPEATS.get(character, 1)
            parts.append(f"(?:{'|'.join(_escapes(character))}){{{count},{most}}}")
    return re.compile("".join(parts).encode())


class Escaped:
    """One value, plain or with any of its characters escaped in any of the usual ways."""

    def __init__(self, value: bytes) -> None:
        self._value = value
        # The rarest first: a long word, and above all one with a digit.
        words = {*_ALPHANUMERIC.findall(value)}
        self._words = sorted(words, key=lambda word: (word.isalpha(), -len(word)))

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        # The pattern takes milliseconds to compile, and most data can be ruled out without it.
        if all(word in data for word in self._words):
            yield from (match.span() for match in _pattern(self._value).finditer(data))

    def is_in(self, data: bytes) -> bool:
        if self._words and data.find(self._words[0]) < 0:
            return False
        return self._value in data or any(self.spans(data))


def in_base64(value: bytes) -> set[bytes]:
    """Return what base64 makes of a value, or of it in JSON, wherever in a longer text it lies."""
    in_json = json.dumps(value.decode(errors="replace"))[1:-1].encode()
    return {
        base64.b64encode(bytes(lead) + text)[-(-lead * 8 // 6) : (lead + len(text)) * 8 // 6]
        for text in (value, in_json)
        for lead in range(3)
    }


def unwrapped_base64(data: bytes) -> bytes:
    """Undo what line breaks, JSON and URLs do to base64, to compare with `in_base64`."""
    for escape, plain in ((b"\\n", b""), (b"%2B", b"+"), (b"%2F", b"/")):
        data = data.replace(escape, plain)
    return data.translate(_URL_SAFE, b"\r\n\\")


def in_numbers(value: bytes, separator: str = "") -> set[bytes]:
    """Return a value's bytes in hex, as Go's `%#v` prints them, and in decimal."""
    prefixed = "0x{:x}" if separator else "0{:x}"
    forms = ("{:02x}", prefixed, "{:d}")
    return {separator.join(map(form.format, value)).encode() for form in forms}


def bare_numbers(data: bytes) -> bytes:
    """Drop what stands between the numbers of a list, to compare with `in_numbers`."""
    return data.lower().translate(None, b" ,:\\x\r\n")
