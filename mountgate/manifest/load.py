"""YAML -> documents."""

import yaml

from mountgate.manifest.objects import Document


def documents(content: bytes, name: str) -> list[Document]:
    """Every object in a file, with Lists opened."""
    found: list[Document] = []
    for document in filter(
        None, yaml.load_all(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    ):
        found += document["items"] if document["kind"] == "List" else [document]
    return found
