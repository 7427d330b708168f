"""Load, update and save a baseline: the failures that a user knows of, each with a reason."""

import os
from collections.abc import Collection, Mapping
from typing import ClassVar, Generic, Protocol, Self, TypeVar

import msgspec

from mountgate import storage
from mountgate.errors import UsageError


class _Explained(Protocol):
    @property
    def reason(self) -> str: ...


K = TypeVar("K")
E = TypeVar("E", bound=_Explained)


class BaselineFile(msgspec.Struct, Generic[K, E], forbid_unknown_fields=True):
    """A subclass has the fields of the stored format, and says what identifies an entry."""

    noun: ClassVar[str]

    @classmethod
    def of(cls, entries: Mapping[K, E]) -> Self:
        raise NotImplementedError

    def entries(self) -> Mapping[K, E]:
        raise NotImplementedError

    @classmethod
    def decoded(cls, content: object, path: str) -> Self:
        return storage.convert(content, cls, path, cls.noun)

    @classmethod
    def shipped(cls) -> Mapping[str, str]:
        """Return the files of those that come with mountgate, by name."""
        return {}

    @classmethod
    def load(cls, path: str | None, *, to_update: bool = False) -> Self:
        """Read a file, or else the shipped baseline of that name. One `to_update` may be new."""
        if path is None:
            if to_update:
                raise UsageError("--update-baseline needs --baseline FILE.")
            return cls.of({})
        shipped = cls.shipped()
        file = path if os.path.isfile(path) else shipped.get(path, path)
        is_absent = not os.path.lexists(file)
        if to_update and file != path:
            raise UsageError(
                f"The baseline {path} comes with mountgate. To update it, copy {file} and name "
                "the copy."
            )
        if to_update:
            storage.check_outputs(path)
            if is_absent:
                return cls.of({})
        if is_absent and shipped and "/" not in path and not path.endswith(".json"):
            names = ", ".join(sorted(shipped))
            raise UsageError(
                f"No file is named {path}. These baselines come with mountgate: {names}."
            )
        return cls.decoded(storage.load(file, cls.noun), path)

    def stale(self, current: Collection[K]) -> list[K]:
        """Return the keys of the entries that match nothing current."""
        return [key for key in self.entries() if key not in current]

    def updated(self, found: Mapping[K, E], gone: Collection[K] = ()) -> Self:
        """Record what was found, and drop what is gone. A reason is never rewritten."""
        listed = self.entries()
        entries = {key: entry for key, entry in listed.items() if key not in gone}
        for key, entry in found.items():
            entries[key] = msgspec.structs.replace(entry, reason=listed.get(key, entry).reason)  # type: ignore[type-var]
        return self.of(entries)

    def save(self, path: str) -> None:
        storage.save(path, storage.as_json(self))
