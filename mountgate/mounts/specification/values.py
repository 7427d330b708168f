"""The values that a node makes up for a pod: its tokens, and what the downward API tells it."""

import base64
import json
import math
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

_QUANTITY = re.compile(r"\+?(\d+\.?\d*|\.\d+)(?:[eE]([-+]?\d\d?)|([KMGTPE])i|([mkMGTPE]))?")
_POWERS = {"m": -1, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}


class Open(bytes):
    """A value that the node or the API server chooses. Its own bytes only describe it."""

    admits: Callable[[bytes], object]


def _open(description: str, admits: Callable[[bytes], object]) -> Open:
    value = Open(description.encode())
    value.admits = admits
    return value


def amount(quantity: object) -> Fraction | None:
    """Return the number that a quantity such as 500M stands for, or None if it is not known."""
    if not (match := _QUANTITY.fullmatch(str(quantity))):
        return None
    number, exponent, binary, decimal = match.groups()
    if exponent:
        return Fraction(number) * Fraction(10) ** int(exponent)
    base = Fraction(1024 if binary else 1000)
    return Fraction(number) * base ** _POWERS.get(binary or decimal, 0)


def token(audience: str, pod: str) -> Open:
    """Without an audience, a token has the API server's own."""
    return _open(f"a token of pod {pod} for {audience}", partial(_is_token, audience, pod))


def _is_token(audience: str, pod: str, data: bytes) -> bool:
    if not (match := re.fullmatch(rb"ey[\w-]+\.(ey[\w-]+)\.[\w-]*", data)):
        return False
    try:
        claims = json.loads(base64.urlsafe_b64decode(match[1] + b"=="))
        is_for_audience = not audience or claims["aud"] in (audience, [audience])
        return is_for_audience and claims["kubernetes.io"]["pod"]["name"] == pod
    except (ValueError, LookupError, TypeError):
        return False


def of_field(metadata: Mapping[str, Any], path: str) -> bytes:
    name, _, key = path.removeprefix("metadata.").partition("['")
    if name == "uid":
        return _open("the pod's uid", re.compile(rb"[\w-]+").fullmatch)
    if name in ("name", "namespace"):
        return str(metadata[name]).encode()
    pairs = metadata.get(name, {})
    if key:
        return str(pairs.get(key.removesuffix("']"), "")).encode()
    lines = [f"{k}={json.dumps(v, ensure_ascii=False)}".encode() for k, v in sorted(pairs.items())]
    if name == "labels":
        return b"\n".join(lines)
    # A kubelet adds annotations of its own.
    return _open(f"{lines}", lambda data: {*lines} <= {*data.split(b"\n")})


def of_resource(resources: Mapping[str, Any], reference: Mapping[str, Any]) -> bytes:
    bound, _, name = reference["resource"].partition(".")
    given = resources.get(bound, {}).get(name, resources.get("limits", {}).get(name, 0))
    if not (number := amount(given) or 0) and bound == "limits":
        return _open("all that the node has", bytes.isdigit)
    return b"%d" % math.ceil(number / (amount(reference.get("divisor", 1)) or 1))
