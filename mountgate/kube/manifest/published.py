"""The fields of a pod, with their types, as Kubernetes' published schema has them.

The schema does not say which values the API server takes, or which fields it insists on. Those
are *rules*: a shape with only the fields that there is more to say about.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.shapes import ANYTHING, FLAG, STRINGS, TEXT, Scalar, Shape, between

Rules = Mapping[str, Any]
_Type = str | list[Any] | dict[str, Any]


class _Table(msgspec.Struct):
    modelled: str
    newer: dict[str, list[str]]
    types: dict[str, dict[str, _Type]]


_TABLE = msgspec.json.decode(
    Path(__file__).with_name("published_fields.json").read_bytes(), type=_Table
)
MODELLED = _TABLE.modelled
_SCALARS = {
    "string": TEXT,
    "boolean": FLAG,
    "int32": between(-(2**31), 2**31 - 1),
    "int64": between(-(2**63), 2**63 - 1),
}


def required(names: str, **rules: object) -> dict[str, Any]:
    """Return the rules that these fields must be given, with further rules for any field."""
    needed = {f"{name}!": rules.pop(name, None) for name in names.split()}
    return needed | rules


def _shape(kind: _Type, rule: Any) -> Shape:
    if isinstance(rule, Scalar):
        return rule
    if isinstance(kind, list):
        return [_shape(kind[0], rule and rule[0])]
    if isinstance(kind, dict):
        return STRINGS if kind["*"] == "string" else ANYTHING
    return shape(kind, rule or {}) if kind in _TABLE.types else _SCALARS.get(kind, ANYTHING)


def shape(name: str, rules: Rules) -> dict[str, Shape]:
    """Return all the fields of a type, such as `VolumeMount`."""
    fields = {}
    for field, kind in _TABLE.types[name].items():
        key = f"{field}!" if f"{field}!" in rules else field
        fields[key] = _shape(kind, rules.get(key))
    assert rules.keys() <= fields.keys(), f"{name} lacks {rules.keys() - fields.keys()}"
    return fields


def unchecked(name: str, own: Mapping[str, Shape]) -> dict[str, Shape]:
    """Return all the fields of a type, of which only our `own` are looked at."""
    return {field: ANYTHING for field in _TABLE.types[name] if f"{field}!" not in own} | {**own}


def newer_fields(value: object, name: str) -> Iterator[tuple[str, Location]]:
    """Yield the fields in a value of a type that came after the release that is modelled."""
    for fields in value if isinstance(value, list) else [value]:
        if isinstance(fields, Fields) and name in _TABLE.types:
            for field, inner in fields.items():
                kind = _TABLE.types[name].get(field, "")
                if field in _TABLE.newer.get(name, ()):
                    yield field, fields.at(field)
                else:
                    yield from newer_fields(inner, str(kind[0] if isinstance(kind, list) else kind))
