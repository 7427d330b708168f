"""Parsed YAML that remembers where each part stood."""

from typing import Any, NamedTuple

from mountgate.errors import UsageError


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def refusal(self, cause: str) -> UsageError:
        """The cause must never quote a value that could be a secret's."""
        return UsageError(f"{self}: {cause}")


class Fields(dict[str, Any]):
    """A mapping. As in Kubernetes, a field that is null is absent, though its place is kept."""

    __slots__ = ("place", "places")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}

    def at(self, key: str) -> Place:
        return self.places.get(key, self.place)

    def only(self, *keys: str) -> dict[str, Any]:
        return {key: self[key] for key in keys if key in self}

    def section(self, *path: str) -> "Fields":
        """The mapping at a path of keys. One that is absent is empty."""
        found: Any = self
        for key in path:
            parent, found = found, found.get(key, Fields(found.place))
            if not isinstance(found, Fields):
                raise parent.at(key).refusal(f"`{key}` must be a mapping.")
        return found  # type: ignore[no-any-return]

    def entries(self, key: str) -> list["Fields"]:
        """The mappings in the list at a key."""
        found = self.get(key, [])
        if not isinstance(found, list) or not all(isinstance(each, Fields) for each in found):
            raise self.at(key).refusal(f"`{key}` must be a list of mappings.")
        return found
