"""Parsed YAML that remembers where each part stood."""

from typing import Any, NamedTuple

from mountgate.errors import UsageError


class Location(NamedTuple):
    file: str
    line: int
    template: str = ""
    """What Helm has rendered this document from."""

    def __str__(self) -> str:
        template = f" ({self.template})" if self.template else ""
        return f"{self.file}:{self.line}{template}"

    def refusal(self, cause: str) -> "Unusable":
        """The cause must never quote a value that could be a secret's."""
        return Unusable(self, cause)


class Unusable(UsageError):
    """A document that cannot be used."""

    def __init__(self, place: Location, cause: str) -> None:
        super().__init__(place, cause)
        self.place, self.cause = place, cause

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


class Fields(dict[str, Any]):
    """A mapping. As in Kubernetes, a field that is null is absent, though its place is kept."""

    __slots__ = ("overridden", "place", "places")

    def __init__(self, place: Location) -> None:
        self.place = place
        self.places: dict[str, Location] = {}
        self.overridden: set[str] | tuple[()] = ()
        """The keys that are given twice, so that a value is lost."""

    def at(self, key: str) -> Location:
        return self.places.get(key, self.place)

    def only(self, *keys: str) -> dict[str, Any]:
        return {key: self[key] for key in keys if key in self}

    def section(self, *path: str) -> "Fields":
        """Return the mapping at a path of keys. One that is absent is empty."""
        found = self
        for key in path:
            parent, found = found, found[key] if key in found else Fields(found.place)
            if not isinstance(found, Fields):
                raise parent.at(key).refusal(f"`{key}` must be a mapping.")
        return found

    def entries(self, key: str) -> list["Fields"]:
        """Return the mappings in the list at a key. A null among them is an empty one."""
        found = self.get(key, [])
        if isinstance(found, list):
            found = [Fields(self.at(key)) if each is None else each for each in found]
            if all(isinstance(each, Fields) for each in found):
                return found
        raise self.at(key).refusal(f"`{key}` must be a list of mappings.")

    def peek(self, *path: str) -> "Fields":
        """Do as `section` does, for a field that is not validated: anything else is empty."""
        found = self
        for key in path:
            inner = found.get(key)
            found = inner if isinstance(inner, Fields) else Fields(found.place)
        return found

    def listed(self, key: str) -> list[Any]:
        """Return the list at a key that is not validated: anything else is empty."""
        return found if isinstance(found := self.get(key), list) else []

    def mappings(self, key: str) -> list["Fields"]:
        return [each for each in self.listed(key) if isinstance(each, Fields)]
