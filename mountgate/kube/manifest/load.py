"""Parse YAML and JSON into objects, as Kubernetes does.

Objects are built from the parser's events, without recursion, and a List gives up its items one by
one. So the limits hold before memory or the stack runs out.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from mountgate.kube.manifest.located import Fields, Location, Unusable
from mountgate.kube.manifest.parts import Part, parts

DEEPEST_NESTING = 200
MOST_ALIASED = 1_000_000
"""Values that aliases may stand for in one file. Every 100 characters count as one more."""
LARGEST_OBJECT = 16 << 20
MOST_VALUES = 800_000
"""In one object. The API server stores 1.5 MiB at most, and a value takes two bytes or more."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TEMPLATE = "This is an unrendered template. Give the directory that has its Chart.yaml."
_TOO_DEEP = f"The nesting is deeper than {DEEPEST_NESTING} levels."
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in {True: "y yes true on", False: "n no false off", None: "null ~"}.items()
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_TYPED = (":int", ":bool", ":null", ":float")
_INTEGER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,18})"
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")


def _scalar(event: yaml.ScalarEvent) -> object:
    text: str = event.value
    if not event.implicit[0] and not (event.tag or "").endswith(_TYPED):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _INTEGER.fullmatch(digits := text.replace("_", "")):
        return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
    if not _FLOAT.fullmatch(digits):
        return text
    # On its way to the server it becomes JSON, where 1e+09 is spelt as a whole number.
    return int(number) if (number := float(digits)).is_integer() else number


@dataclass(slots=True)
class _Open:
    """A mapping or a list whose end has not come yet."""

    value: Fields | list[Any]
    anchor: str | None
    holds_objects: bool
    """It is the list at the top of a document, or the `items` there."""
    size: int = 1
    key: tuple[str, Location] | None = None
    merged: set[str] = field(default_factory=set)
    overridden: set[str] = field(default_factory=set)

    def add(self, value: object, place: Location) -> None:
        if isinstance(own := self.value, list):
            own.append(value)
        elif self.key is None:
            if isinstance(value, Fields | list):
                raise place.refusal(_TEMPLATE if isinstance(value, Fields) else "A key is a list.")
            self.key = (value if isinstance(value, str) else json.dumps(value), place)
        else:
            (key, place), self.key = self.key, None
            if key == "<<" and self._merge(own, value if isinstance(value, list) else [value]):
                return
            if key in own and key not in self.merged and own[key] and own[key] != value:
                self.overridden.add(key)
                own.overridden = self.overridden
            _assign(own, key, value, place)

    def _merge(self, own: Fields, sources: list[Any]) -> bool:
        """Unlike in YAML's standard, a merge replaces the keys that stand before it."""
        if not all(isinstance(source, Fields) for source in sources):
            return False
        for source in reversed(sources):
            self.merged.update(source.places)
            for key, place in source.places.items():
                _assign(own, key, source.get(key), place)
        return True


def _assign(fields: Fields, key: str, value: object, place: Location) -> None:
    fields.places[key], fields[key] = place, value
    if value is None:
        del fields[key]


class _Builder:
    """Builds the values of one part. It is also the stream that the parser reads."""

    def __init__(self, part: Part, aliased: int) -> None:
        self.aliased = aliased
        self._part, self._place = part, part.start
        self._stack: list[_Open] = []
        self._anchors: dict[str, tuple[object, int]] = {}
        self._position = self._values = self._bytes = 0
        self._before_item = (0, 0, 0)

    def read(self, count: int) -> bytes:
        block = bytes(self._part.text[self._position : self._position + count])
        self._position += len(block)
        self._bytes += len(block)
        if self._bytes > LARGEST_OBJECT:
            raise self._place.refusal(f"One object is larger than {LARGEST_OBJECT >> 20} MiB.")
        return block

    def values(self) -> Iterator[object]:
        stack, (file, first, template) = self._stack, self._part.start
        for event in yaml.parse(self, _LOADER):  # type: ignore[arg-type]
            assert event.start_mark is not None
            if (line := first + event.start_mark.line) != self._place.line:
                self._place = Location(file, line, template)
            if (finished := self._take(event)) is None:
                continue
            value, size, anchor = finished
            if anchor:
                self._anchors[anchor] = value, size
            self._values += 1
            if self._values > MOST_VALUES:
                raise self._place.refusal(f"One object has more than {MOST_VALUES:,} values.")
            if not stack:
                yield value
            elif stack[-1].holds_objects and self._name_kind(value):
                yield value
                if len(self._anchors) == self._before_item[0]:  # Nothing of it is kept.
                    _, self._values, self._bytes = self._before_item
            else:
                stack[-1].add(value, self._place)
                stack[-1].size += size
            if len(stack) == 1 or (stack and stack[-1].holds_objects):
                self._before_item = len(self._anchors), self._values, self._bytes

    def _take(self, event: yaml.Event) -> tuple[object, int, str | None] | None:
        """Return the value that an event completes, with its size and its anchor."""
        if isinstance(event, yaml.ScalarEvent):
            return _scalar(event), 1 + len(event.value) // 100, event.anchor
        if isinstance(event, yaml.CollectionStartEvent):
            self._open(event)
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._stack.pop()
            return done.value, done.size, done.anchor
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                cause = "An alias has no anchor before it. Quote a value that starts with *."
                raise self._place.refusal(cause)
            value, size = self._anchors[event.anchor]
            self.aliased += size
            if self.aliased > MOST_ALIASED:
                raise self._place.refusal(f"Aliases expand to more than {MOST_ALIASED:,} values.")
            return value, size, None
        return None

    def _open(self, event: yaml.CollectionStartEvent) -> None:
        stack, is_list = self._stack, isinstance(event, yaml.SequenceStartEvent)
        if len(stack) == DEEPEST_NESTING:
            raise self._place.refusal(_TOO_DEEP)
        is_at_top = not stack or (len(stack) == 1 and (stack[0].key or "-")[0] == "items")
        value: Fields | list[Any] = [] if is_list else Fields(self._place)
        stack.append(_Open(value, event.anchor, is_list and is_at_top and not event.anchor))

    def _name_kind(self, item: object) -> bool:
        """Tell whether an item's kind is known yet. That of a `PodList` need not be given."""
        if isinstance(item, Fields) and isinstance(whole := self._stack[0].value, Fields):
            _inherit(item, whole)
        return isinstance(item, Fields) and "kind" in item


def _inherit(item: Fields, whole: Fields) -> None:
    if "kind" not in item and (typed := re.fullmatch(r"(\w+)List", str(whole.get("kind")))):
        item.update(whole.only("apiVersion"), kind=typed[1])


def _syntax_error(error: yaml.YAMLError, part: Part) -> Unusable:
    """The parser's own message quotes the line, which may hold a secret."""
    text, first = bytes(part.text), part.start.line
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        place = part.start._replace(line=first + text.count(b"\n", 0, vars(error).get("position")))
        return place.refusal("Broken YAML: control characters are not allowed.")
    line = error.problem_mark.line
    start = error.context_mark.line if error.context_mark else line
    context = f" ({error.context}, from line {first + start})" if start != line else ""
    cause = re.sub(r"(found character|but found|but got) '.*?'", r"\1", f"{error.problem}{context}")
    place = part.start._replace(line=first + line)
    if "nesting depth" in cause:  # libyaml reads ahead, and may get there first.
        return place.refusal(_TOO_DEEP)
    if re.match(rb"(?:.*\n){%d}+(?:.*\n)?.*\{\{" % max(0, line - 1), text):
        return place.refusal(_TEMPLATE)
    return place.refusal(f"Broken YAML: {cause}.")


def _objects(top: object) -> Iterator[Fields]:
    pending = [top]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, Fields):
            if str(value.get("kind")).endswith("List") and "items" in value.places:
                for item in (items := value.entries("items")):
                    _inherit(item, value)
                pending += reversed(items)
            else:
                yield value


def readings(content: bytes, name: str) -> Iterator[Fields | Unusable]:
    """Yield every mapping at the top of a file, with Lists opened, or why it cannot be read."""
    pending, aliased = parts(content, name), 0
    del content
    try:
        for part in pending:
            builder = _Builder(part, aliased)
            try:
                for value in builder.values():
                    yield from _objects(value)
                    del value  # Two of the largest would take too much memory.
            except yaml.YAMLError as error:
                yield _syntax_error(error, part)
            except Unusable as refusal:
                yield Unusable(refusal.place, refusal.cause)  # Its traceback holds the object.
            aliased = builder.aliased
    except Unusable as refusal:
        yield refusal


def documents(content: bytes, name: str) -> Iterator[Fields]:
    """Do as `readings` does, but stop at the first that cannot be read."""
    for reading in readings(content, name):
        if isinstance(reading, Unusable):
            raise reading
        yield reading
