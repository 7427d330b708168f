"""Check parsed fields against a shape: their names, their types, and which must be given.

A shape is a `Scalar`, a list that holds the shape of its entries, or a dict of fields. A field
whose name ends in `!` must be given, and not be empty.
"""

import difflib
import functools
import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from mountgate.kube.manifest.located import Fields, Location

_LIKENESS = 0.85


class Scalar(NamedTuple):
    wanted: str
    """The end of the sentence "It must be"."""
    types: tuple[type, ...]
    holds: Callable[[Any], object] = lambda _: True


class Partial(NamedTuple):
    """A mapping of which only some fields concern us. Others are refused if like `watched`."""

    fields: dict[str, "Shape"]
    watched: tuple[str, ...]


Shape = Scalar | Partial | list["Shape"] | dict[str, "Shape"]

ANYTHING = Scalar("anything", (str, int, float, bool, list, Fields))
TEXT = Scalar("a string", (str,))
FLAG = Scalar("true or false", (bool,))
STRINGS = Scalar(
    "a mapping of strings", (Fields,), lambda found: all(type(v) is str for v in found.values())
)


def matching(pattern: str, wanted: str) -> Scalar:
    return Scalar(wanted, (str,), re.compile(pattern, re.DOTALL | re.ASCII).fullmatch)


def one_of(*values: str) -> Scalar:
    return Scalar(f"one of {', '.join(filter(None, values))}", (str,), values.__contains__)


def between(least: int, most: int, wanted: str = "") -> Scalar:
    wanted = wanted or f"a whole number from {least} to {most}"
    return Scalar(wanted, (int,), lambda number: least <= number <= most)


def template_hint(text: object) -> str:
    is_template = isinstance(text, str) and re.search(r"\{\{|\$\{", text)
    return " Is this an unrendered template?" if is_template else ""


@functools.lru_cache(maxsize=4096)
def likest(word: str, known: Collection[str], likeness: float = _LIKENESS) -> str | None:
    """Return the known word that one is probably a misspelling of."""
    spellings = {each.lower(): each for each in known}
    matches = difflib.get_close_matches(
        unicodedata.normalize("NFKC", word).lower(), spellings, 1, likeness
    )
    return spellings[matches[0]] if matches else None


def check(value: object, shape: Shape, name: str, place: Location) -> None:
    if isinstance(shape, Scalar):
        if type(value) not in shape.types or not shape.holds(value):
            shown = f", not {value!r:.80}" if isinstance(value, str | int | float) else ""
            raise place.refusal(f"`{name}` must be {shape.wanted}{shown}.{template_hint(value)}")
    elif isinstance(shape, list):
        if not isinstance(value, list):
            raise place.refusal(f"`{name}` must be a list.{template_hint(value)}")
        for entry in value:
            if entry is None:  # The API server takes it for an empty one.
                entry = shape[0].types[0]() if isinstance(shape[0], Scalar) else Fields(place)
            check(entry, shape[0], name, getattr(entry, "place", place))
    elif not isinstance(value, Fields):
        raise place.refusal(f"`{name}` must be a mapping.{template_hint(value)}")
    else:
        _check_fields(value, shape, name)


def _check_fields(given: Fields, shape: Partial | dict[str, Shape], name: str) -> None:
    fields = shape.fields if isinstance(shape, Partial) else shape
    for key, place in given.places.items():
        if inner := fields.get(key + "!") or (not key.endswith("!") and fields.get(key)):
            if key in given:
                check(given[key], inner, key, place)
        elif not isinstance(shape, Partial) or likest(key[:99], shape.watched):
            meant = likest(key[:99], tuple(each.rstrip("!") for each in fields), 0.6)
            is_misspelt = meant and not (isinstance(shape, Partial) and key in shape.watched)
            advice = f"Write `{meant}`." if is_misspelt else "Does it belong at another level?"
            raise place.refusal(f"`{key:.80}` is not a field of `{name}`. {advice}")
    for key in fields:
        if key.endswith("!") and given.get(key[:-1], "") in ("", []):
            raise given.at(key[:-1]).refusal(f"`{key[:-1]}` is missing.")
