"""Keep the values of secrets out of what is printed or stored."""

import base64
import functools
import re
from collections.abc import Iterator, Sequence

from mountgate.node.secrets import spellings
from mountgate.node.secrets.needles import SHORTEST, parts_of

MASK = "[secret]"

_STRETCH = 8
"""So many characters of a secret in a row are masked, wherever a log has cut or wrapped it."""
_MOST_SPELT_OUT = 4096
"""Beyond so many bytes of a value, only the plain text and the base64 are masked."""
_SEPARATORS = ("", " ", ",", ", ", ":")
_WORD_CHARACTER = re.compile(rb"[A-Za-z0-9]")

Span = tuple[int, int]


def _encodings(value: bytes) -> set[bytes]:
    encoded = {base64.b64encode(value), *spellings.in_base64(value)}
    encoded |= {each.replace(b"+", b"-").replace(b"/", b"_") for each in encoded}
    start = value[:_MOST_SPELT_OUT]
    numbers = {each for between in _SEPARATORS for each in spellings.in_numbers(start, between)}
    numbers |= {each.upper() for each in numbers} | {b"".join(b"\\x%02x" % n for n in start)}
    return encoded | numbers if len(value) >= SHORTEST else {base64.b64encode(value)}


def _stretches(text: bytes, size: int) -> Iterator[bytes]:
    return (text[at : at + size] for at in range(max(1, len(text) - size + 1)))


class _Mask:
    def __init__(self, values: Sequence[bytes], whole_only: bool) -> None:
        values = [value.strip() for value in values if value.strip()]
        if whole_only:
            plain = {part for each in values if len(each) >= SHORTEST for part in parts_of(each)}
            self._literal = {each for part in plain for each in _encodings(part)}
        else:
            plain = {part for value in values for part in self._characters(value)}
            encoded = {each for value in values for each in _encodings(value)}
            self._literal = {part for each in encoded for part in self._cut(each)}
            self._literal |= {part for value in values for part in _stretches(value, _STRETCH)}
        self._sizes = {len(each) for each in self._literal}
        self._patterns = [spellings.Escaped(each) for each in plain - {b""}]

    @staticmethod
    def _cut(encoded: bytes) -> Iterator[bytes]:
        """A few numbers in a row are in many logs, so their stretches are longer."""
        is_numbers = not encoded.strip(b"0123456789abcdefABCDEFxX\\ ,:")
        return _stretches(encoded, 2 * _STRETCH if is_numbers else _STRETCH)

    @staticmethod
    def _characters(value: bytes) -> Iterator[bytes]:
        """Yield the stretches that quoting could change, cut between characters."""
        text = value[:_MOST_SPELT_OUT].decode(errors="surrogateescape")
        for at in range(max(1, len(text) - _STRETCH + 1)):
            if not (part := text[at : at + _STRETCH].encode(errors="surrogateescape")).isalnum():
                yield part

    def spans(self, data: bytes) -> Iterator[Span]:
        for pattern in self._patterns:
            yield from pattern.spans(data)
        for size in self._sizes:
            for start in range(len(data) - size + 1):
                if data[start : start + size] in self._literal:
                    yield start, start + size


_mask = functools.lru_cache(maxsize=4)(_Mask)


def _is_part_of_a_word(data: bytes, start: int, end: int) -> bool:
    """One or two characters are in many other words."""
    around = data[max(0, start - 1) : start] + data[end : end + 1]
    return end - start <= 2 and bool(_WORD_CHARACTER.search(around))


def masked(text: str, values: Sequence[bytes], *, whole_only: bool = False) -> str:
    """Put [secret] in place of each value in any spelling, and of any long part of one.

    `whole_only` spares what a text merely shares with a value. It is for a text that was never
    cut and must stay usable, such as a command line.
    """
    if not (values and text):
        return text
    data = text.encode(errors="surrogatepass")
    shown, position = [], -1
    for start, end in sorted(_mask(tuple(values), whole_only).spans(data)):
        if not _is_part_of_a_word(data, start, end):
            if start > position:
                shown += [data[max(0, position) : start], MASK.encode()]
            position = max(position, end)
    if not shown:
        return text
    return b"".join([*shown, data[position:]]).decode(errors="backslashreplace")
