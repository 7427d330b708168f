"""Cut a file into its documents, as kubectl does, so that a broken one hides no other."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from mountgate.kube.manifest.located import Location

LARGEST_INPUT = 64 << 20

_BLOCK = 1 << 20
_SEPARATOR = re.compile(rb"^(?:%.*\n){0,9}---(?=\s|\Z)", re.MULTILINE)
_SOURCE = re.compile(rb"(?:---)?\s*# Source: *(\S[^\r\n]{0,499})")
_JSON = re.compile(rb'(?:---\s)?[\s\[]*+\{\s*+"')
_BETWEEN_JSON = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[}\]]\s*+(?=[{\[])')
_TWO_HALVES = re.compile(rb"(?i)\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\)")


class Part(NamedTuple):
    text: memoryview
    """In UTF-8. A `str` could take four times the memory."""
    start: Location


def _as_utf8(content: bytes, name: str) -> bytes:
    if len(content) > LARGEST_INPUT:
        raise Location(name, 1).refusal(f"The input is larger than {LARGEST_INPUT >> 20} MiB.")
    blocks = (content[start : start + _BLOCK] for start in range(0, len(content), _BLOCK))
    text = io.BytesIO()
    try:
        for block in codecs.iterdecode(blocks, json.detect_encoding(content)):
            text.write(block.encode())
    except UnicodeDecodeError as error:
        line = text.getvalue().count(b"\n") + error.object.count(b"\n", 0, error.start) + 1
        raise Location(name, line).refusal("This is neither UTF-8 nor UTF-16 text.") from None
    # Files that were joined with cat keep their marks.
    return text.getvalue().replace(b"\n" + codecs.BOM_UTF8, b"\n")


def _json_as_yaml(text: memoryview) -> memoryview:
    """JSON may escape a character in two halves, and YAML may not."""
    joined, done = io.BytesIO(), 0
    for escape in (each for each in _TWO_HALVES.finditer(text) if len(each[0]) > 2):
        joined.writelines([text[done : escape.start()], json.loads(b'"%s"' % escape[0]).encode()])
        done = escape.end()
    if not done:
        return text
    joined.write(text[done:])
    return joined.getbuffer()


def parts(content: bytes, name: str) -> Iterator[Part]:
    """Yield what stands between two `---`. JSON objects may follow each other without one."""
    text = _as_utf8(content, name)
    del content
    view, line = memoryview(text), 1
    separators = (separator.start() for separator in _SEPARATOR.finditer(text))
    for start, end in itertools.pairwise(itertools.chain([0], separators, [len(text)])):
        source = _SOURCE.match(text, start, end)
        template = source[1].decode(errors="replace").strip() if source else ""
        is_json = _JSON.match(text, start, end)
        tokens = _BETWEEN_JSON.finditer(text, start, end) if is_json else ()
        gaps = (token.end() for token in tokens if text[token.start()] != ord('"'))
        for first, last in itertools.pairwise(itertools.chain([start], gaps, [end])):
            own = _json_as_yaml(view[first:last]) if is_json else view[first:last]
            yield Part(own, Location(name, line, template))
            line += text.count(b"\n", first, last)
