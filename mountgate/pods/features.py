"""Say which optional features a driver must declare before it is sent a pod."""

from collections.abc import Iterator

from mountgate.kube.manifest.objects import Document

BY_FIELD = {
    "medium": "memory-empty-dir",
    "mountPropagation": "mount-propagation",
    "recursiveReadOnly": "recursive-read-only",
    "subPathExpr": "subpath-expr",
    "serviceAccountToken": "tokens",
}


def fields_in(value: object) -> Iterator[str]:
    """Yield the name of every field, at any depth."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from fields_in(inner)


def needed_by(document: Document) -> set[str]:
    return {BY_FIELD[name] for name in fields_in(document.get("spec")) if name in BY_FIELD}
