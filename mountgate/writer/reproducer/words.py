"""Spell a sync as the arguments of a script's `write`: each key's path, mode and content."""

import re
import string

from mountgate.trial.reproducers.shell import pattern, quoted
from mountgate.writer.reproducer.history import File, History, Sync

_LONGEST_EXACT = 300
_HEAD, _TAIL = 60, 16


class _Disguise:
    """Puts others of their kind in place of the characters of secrets.

    Values that started alike still do, and those that differed still do.
    """

    def __init__(self) -> None:
        self._followers: dict[str, list[str]] = {}

    def __call__(self, data: bytes) -> bytes:
        text, shown = data.decode(errors="surrogateescape"), []
        for at, character in enumerate(text):
            if character not in (followers := self._followers.setdefault(text[:at], [])):
                followers.append(character)
            alphabet = _alphabet(character)
            shown.append(alphabet[(at + followers.index(character)) % len(alphabet)])
        return "".join(shown).encode(errors="surrogateescape")


def _alphabet(character: str) -> str:
    if character in "\0\t\n\r ":
        return character
    if character.isascii():
        return string.ascii_lowercase if character.isalnum() else "\",'-\\$%"
    return "éüžß" if character.isprintable() else "\udcff\udcfe\udcfd\udcfc"


class Words:
    def __init__(self, history: History, *, is_marked: bool) -> None:
        """If the values are `is_marked`, each starts with a text that no other file can have."""
        self._history, self._is_marked = history, is_marked
        self._shown = bytes if history.plugin.endswith("configmap") else _Disguise()
        values = (file.data for sync in history.syncs for file in sync.files.values())
        self._numbers = {data: number for number, data in enumerate(dict.fromkeys(values), 1)}

    def mark(self, data: bytes) -> str:
        number = self._numbers[data]
        return f"secret-{number}-of-$$" if self._is_marked else f"value-{number}"

    def _faithful(self, data: bytes) -> str:
        """A long value keeps its length, its start and its end."""
        if len(data) <= _LONGEST_EXACT:
            return quoted(pattern(self._shown(data)))
        head, tail = (pattern(self._shown(part)) for part in (data[:_HEAD], data[-_TAIL:]))
        return quoted(f"{head}%0{len(data) - _HEAD - _TAIL}d{tail}")

    def _value(self, data: bytes) -> str:
        if not data:
            return "''"
        if self._history.values == "short":
            return self.mark(data)
        return (f"{self.mark(data)}:" if self._is_marked else "") + self._faithful(data)

    def _key(self, path: str, file: File) -> str:
        if numbers := file.numbers:
            one = f"{path} {file.mode:o} {self.mark(file.data)} "
            return f'$(printf "{one}" $(seq {numbers[0]} {numbers[-1]}))'
        return f"{quoted(path)} {file.mode:o} {self._value(file.data)}"

    def of(self, sync: Sync) -> str:
        return "  ".join(["write", *(self._key(*pair) for pair in sync.files.items())])

    def in_loop(self, sync: Sync, earlier: Sync, tag: str) -> str:
        """Spell it with $n in the names and values that were others in an earlier round."""
        words = ["write"]
        for path, file in sync.files.items():
            if file.numbers or earlier.files.get(path) == file:
                words.append(self._key(path, file))
                continue
            parts = [path] if path in earlier.files else re.split(r"\d+", path)
            name = f"${{n}}{tag}".join(quoted(part) if part else "" for part in parts)
            words.append(f"{name} {file.mode:o} value-${{n}}{tag}")
        return "  ".join(words)
