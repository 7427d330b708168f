"""Parse YAML and JSON into documents, as Kubernetes does.

Documents are built from the parser's events, without recursion, so that the limits hold before
memory or the stack runs out.
"""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from mountgate.manifest.located import Fields, Place

LARGEST_INPUT = 64 << 20
DEEPEST_NESTING = 200
MOST_ALIASED = 1_000_000
"""Values that aliases may stand for in one file. Every 100 characters count as one more."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TEMPLATE = "This is an unrendered template. Render it first: helm template … | mountgate replay -"
_TOO_DEEP = f"The nesting is deeper than {DEEPEST_NESTING} levels."
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in {True: "y yes true on", False: "n no false off", None: "null ~"}.items()
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,18})"
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_SURROGATES = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\.")


def _decoded(content: bytes, name: str) -> str:
    if len(content) > LARGEST_INPUT:
        raise Place(name, 1).refusal(f"The input is larger than {LARGEST_INPUT >> 20} MiB.")
    encoding = "utf-8"
    if content.startswith(codecs.BOM_UTF16_LE) or content[1:2] == b"\0":
        encoding = "utf-16-le"
    elif content.startswith((codecs.BOM_UTF16_BE, b"\0")):
        encoding = "utf-16-be"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Place(name, line).refusal("This is neither UTF-8 nor UTF-16 text.") from None
    # Files that were joined with cat keep their marks.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def _parts(text: str) -> list[tuple[int, str]]:
    """The text as YAML, with the lines before each part. JSON objects may follow each other."""
    if not text.lstrip().startswith(("{", "[")):
        return [(0, text)]
    parts, start, line = [], 0, 0
    try:
        while first := re.compile(r"\S").search(text, start):
            end = json.JSONDecoder().raw_decode(text, first.start())[1]
            # JSON may indent with tabs and escape a character in two halves; YAML may do neither.
            part = _SURROGATES.sub(
                lambda m: json.loads(f'"{m[0]}"') if m[0][2:] else m[0], text[start:end]
            )
            parts.append((line, part.replace("\t", " ")))
            start, line = end, line + text.count("\n", start, end)
    except (ValueError, RecursionError):
        return [(0, text)]
    return parts


def _scalar(event: yaml.ScalarEvent) -> object:
    text: str = event.value
    if not event.implicit[0] and not (event.tag or "").endswith(
        (":int", ":bool", ":null", ":float")
    ):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(digits := text.replace("_", "") if text[0] != "_" else text):
        return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
    return float(digits) if _FLOAT.fullmatch(digits) else text


@dataclass
class _Open:
    """A mapping or a list whose end has not come yet."""

    value: Fields | list[Any]
    anchor: str | None = None
    size: int = 1
    key: tuple[str, Place] | None = None
    merged: list[Fields] = field(default_factory=list)

    def add(self, value: object, place: Place) -> None:
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is None:
            if isinstance(value, Fields | list):
                raise place.refusal(_TEMPLATE if isinstance(value, Fields) else "A key is a list.")
            self.key = (value if isinstance(value, str) else json.dumps(value), place)
        else:
            (key, place), self.key = self.key, None
            sources = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(source, Fields) for source in sources):
                self.merged += sources  # type: ignore[arg-type]
                return
            self.value.places[key], self.value[key] = place, value
            if value is None:
                del self.value[key]

    def closed(self) -> object:
        if isinstance(own := self.value, Fields):
            for source in self.merged:
                for key in [key for key in source.places if key not in own.places]:
                    own.places[key] = source.places[key]
                    own.update({key: source[key]} if key in source else {})
        return own


def _values(text: str, name: str, lines_before: int) -> Iterator[object]:
    stack: list[_Open] = []
    anchors: dict[str, tuple[object, int]] = {}
    aliased = 0
    for event in yaml.parse(text, _LOADER):
        assert event.start_mark is not None
        place, anchor = Place(name, lines_before + event.start_mark.line + 1), None
        if isinstance(event, yaml.ScalarEvent):
            value, size, anchor = _scalar(event), 1 + len(event.value) // 100, event.anchor
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) == DEEPEST_NESTING:
                raise place.refusal(_TOO_DEEP)
            stack.append(
                _Open(
                    Fields(place) if isinstance(event, yaml.MappingStartEvent) else [], event.anchor
                )
            )
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            value, size, anchor = done.closed(), done.size, done.anchor
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise place.refusal(
                    "An alias has no anchor before it. Quote a value that starts with *."
                )
            value, size = anchors[event.anchor]
            if (aliased := aliased + size) > MOST_ALIASED:
                raise place.refusal(f"Aliases expand to more than {MOST_ALIASED:,} values.")
        else:
            continue
        if anchor:
            anchors[anchor] = value, size
        if stack:
            stack[-1].add(value, place)
            stack[-1].size += size
        else:
            yield value


def _syntax_error(error: yaml.YAMLError, text: str, name: str) -> Exception:
    """The parser's own message quotes the line, which may hold a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        line = error.problem_mark.line
        start = error.context_mark.line if error.context_mark else line
        context = f" ({error.context}, from line {start + 1})" if start != line else ""
        cause = re.sub(
            r"(found character|but found|but got) '.*?'", r"\1", f"{error.problem}{context}"
        )
        if "nesting depth" in cause:  # libyaml reads ahead, and may get there first.
            return Place(name, line + 1).refusal(_TOO_DEEP)
        if any("{{" in near for near in text.splitlines()[max(0, line - 1) : line + 1]):
            return Place(name, line + 1).refusal(_TEMPLATE)
        return Place(name, line + 1).refusal(f"Broken YAML: {cause}.")
    line = text.encode().count(b"\n", 0, getattr(error, "position", 0))
    return Place(name, line + 1).refusal("Broken YAML: control characters are not allowed.")


def _objects(top: object) -> Iterator[Fields]:
    pending = [top]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif (
            isinstance(value, Fields)
            and str(value.get("kind")).endswith("List")
            and "items" in value.places
        ):
            for item in value.entries("items"):
                item.setdefault("kind", value["kind"].removesuffix("List"))
            pending += reversed(value.entries("items"))
        elif isinstance(value, Fields):
            yield value


def documents(content: bytes, name: str) -> Iterator[Fields]:
    """Every mapping at the top of a file, with Lists opened."""
    for lines_before, text in _parts(_decoded(content, name)):
        try:
            for value in _values(text, name, lines_before):
                yield from _objects(value)
        except yaml.YAMLError as error:
            raise _syntax_error(error, text, name) from None
