"""Check a Secret or a ConfigMap as the API server does, and drop a Secret's values."""

import base64
import json
import re
from collections.abc import Iterable
from typing import Self

import msgspec

from mountgate.kube.manifest import shapes, validate
from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.shapes import (
    ANYTHING,
    FLAG,
    STRINGS,
    TEXT,
    Partial,
    Shape,
    template_hint,
)
from mountgate.kube.manifest.volume_fields import OBJECT_NAME

KEY = re.compile(r"(?!\.\.|\.\Z)[-._a-zA-Z0-9]{1,253}")

_LARGEST_OBJECT = 1 << 20
_SECTIONS = {
    "Secret": {"data": True, "stringData": False},
    "ConfigMap": {"data": False, "binaryData": True},
}
"""For each, whether its values are in base64."""
_WATCHED = (*validate.WATCHED, "metadata", "name", "data", "stringData", "binaryData", "spec")
_METADATA = Partial({"name": OBJECT_NAME, "labels": STRINGS, "annotations": STRINGS}, _WATCHED)
_TOKEN_TYPE = "kubernetes.io/service-account-token"
_KEYS_OF_A_TYPE = {
    "kubernetes.io/tls": [["tls.crt"], ["tls.key"]],
    "kubernetes.io/basic-auth": [["username", "password"]],
    "kubernetes.io/ssh-auth": [["ssh-privatekey"]],
    "kubernetes.io/dockercfg": [[".dockercfg"]],
    "kubernetes.io/dockerconfigjson": [[".dockerconfigjson"]],
}
"""A Secret must have one key of each list."""
_FILLED_LATER = re.compile(r"(?i)inject-.*(ca|bundle)|reflects|replicate-from|generator|autogen")
"""A label or an annotation that asks a controller to add keys."""


class SourceObject(msgspec.Struct, frozen=True):
    """A ConfigMap, or a Secret without its values, so that no output can have them."""

    keys: list[str]
    immutable: bool = False
    is_open: bool = False
    """It may have further keys by the time that a pod starts."""
    texts: dict[str, str] = {}
    """The `data` of a ConfigMap, in which scripts and settings name paths."""
    unrunnable: dict[str, str] = {}
    """For each key that the kernel would not run, why."""
    overridden: dict[str, Location] = {}
    """What is given twice, so that a value is lost."""

    @classmethod
    def any_of(cls, variants: Iterable[Self]) -> Self:
        """Return what is certain of an object that the input has several times."""
        first, *others = variants = list(variants)
        if not others:
            return first
        keys = [*dict.fromkeys(key for each in variants for key in each.keys)]
        is_immutable = all(each.immutable for each in variants)
        return cls(keys, is_immutable, any(each.is_open for each in variants))


def _value(value: object, is_encoded: bool, key: str, place: Location) -> bytes:
    if is_encoded and isinstance(value, list) and all((n or 0) in range(256) for n in value):
        return bytes(int(number or 0) for number in value)
    if not isinstance(value, str):
        raise place.refusal(f"The value of {key} must be a string. Quote it.")
    if not is_encoded:
        return value.encode()
    try:
        if len(digits := re.sub("[\r\n]", "", value)) % 4:
            raise ValueError
        return base64.b64decode(digits, validate=True)
    except ValueError:
        hint = " Plain text goes in a Secret's stringData, or a ConfigMap's data."
        cause = f"The value of {key} is not valid base64.{template_hint(value) or hint}"
        raise place.refusal(cause) from None


def values_of(document: Fields) -> dict[str, bytes]:
    values: dict[str, bytes] = {}
    for name, is_encoded in _SECTIONS[document["kind"]].items():
        section = document.section(name)
        for key, place in section.places.items():
            # What looks like a key in a secret may be a value that was indented wrongly.
            if not KEY.fullmatch(key):
                raise place.refusal(
                    "A key may have only letters, digits, `-`, `_` and `.`, and no `..` first."
                )
            if key in values and name == "binaryData":
                raise place.refusal(f"The key {key} is in both `data` and `binaryData`.")
            values[key] = _value(section.get(key, ""), is_encoded, key, place)
    if sum(map(len, values.values())) > _LARGEST_OBJECT:
        raise document.place.refusal(
            f"The values of this {document['kind']} total more than 1 MiB."
        )
    return values


def _check_fields(document: Fields) -> None:
    fields: dict[str, Shape] = dict.fromkeys(_SECTIONS[document["kind"]], ANYTHING)
    fields |= {"immutable": FLAG, "metadata": _METADATA}
    fields |= {"type": TEXT} if document["kind"] == "Secret" else {}
    shapes.check(document, Partial(fields, (*_WATCHED, *fields)), document["kind"], document.place)
    if not document.section("metadata").only("name", "generateName"):
        raise document.at("metadata").refusal("`name` is missing.")


def _check_type(secret: Fields, values: dict[str, bytes]) -> None:
    kind, place = secret.get("type", ""), secret.at("type")
    account = "kubernetes.io/service-account.name"
    if kind == _TOKEN_TYPE and not secret.peek("metadata", "annotations").get(account):
        raise place.refusal(f"A Secret of this type needs the annotation {account}.")
    for keys in _KEYS_OF_A_TYPE.get(kind, ()):
        key = next((key for key in keys if key in values), None)
        if key is None or (key == "ssh-privatekey" and not values[key]):
            raise place.refusal(f"A Secret of this type needs the key {' or '.join(keys)}.")
        if key.startswith(".docker") and not _is_json_object(values[key]):
            raise place.refusal(f"The value of {key} must be a JSON object.")


def _is_json_object(text: bytes) -> bool:
    try:
        return isinstance(json.loads(text), dict | None)
    except (ValueError, RecursionError):
        return False


def _why_unrunnable(value: bytes) -> str:
    if value.startswith(b"#!"):
        is_broken = re.fullmatch(rb"#! *\S+\r", value.partition(b"\n")[0])
        return "its `#!` line ends in a carriage return" if is_broken else ""
    return "" if value.startswith(b"\x7fELF") else "it does not start with `#!`"


def read(document: Fields) -> SourceObject:
    _check_fields(document)
    is_immutable, names = document.get("immutable", False), _SECTIONS[document["kind"]]
    if "sops" in document:  # Its values are encrypted until they are applied.
        sections = map(document.section, names)
        return SourceObject(
            [key for each in sections for key in each if KEY.fullmatch(key)], is_immutable
        )
    values = values_of(document)
    if document["kind"] == "Secret":
        _check_type(document, values)
    marks = (*document.peek("metadata", "labels"), *document.peek("metadata", "annotations"))
    keys = [*values]
    if is_token := document.get("type") == _TOKEN_TYPE:
        keys = [*dict.fromkeys([*keys, "token", "ca.crt", "namespace"])]
    unrunnable = {key: why for key, value in values.items() if (why := _why_unrunnable(value))}
    overridden = {key: document.at(key) for key in names if key in document.overridden}
    for section in map(document.section, names):
        overridden |= {key: section.at(key) for key in sorted(section.overridden)}
    is_open = is_token or any(map(_FILLED_LATER.search, marks))
    texts = {**document.section("data")} if document["kind"] == "ConfigMap" else {}
    return SourceObject(keys, is_immutable, is_open, texts, unrunnable, overridden)
