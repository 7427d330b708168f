"""Write paths and requests for the shell, with a variable for each long or changing value."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from mountgate.node.sandbox.layout import DISKS
from mountgate.trial.reproducers.script import NoReproducer

_PLAIN = re.compile(r"[\w./:@+~=,-]+", re.ASCII)
_SAFE_IN_JSON = re.compile(r"[\w ./:@+~=,#-]+", re.ASCII)
_OTHER_DISKS = "/mnt/disks"
_WIDTH = 100


def _escaped(text: str) -> str:
    return re.sub(r'([\\"$`])', r"\\\1", text.replace(DISKS, _OTHER_DISKS))


def secret_variables(secrets: Sequence[tuple[str, bytes]]) -> dict[str, str]:
    """Return the name of the environment variable for each value of the user's Secrets."""
    names: dict[str, str] = {}
    for key, value in secrets:
        name = first = "SECRET_" + re.sub(r"\W", "_", key, flags=re.ASCII).upper()
        if value and (text := value.decode(errors="surrogateescape")) not in names:
            while name in names.values():
                name = f"{first}_{len(names) + 1}" if name == first else f"{name}_"
            names[text] = name
    return names


class Raw(str):
    """Members of a JSON object, as the shell will fill them in."""


class Words:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._names: dict[str, str] = {}
        """By the text that each stands for."""
        self._prefixes: dict[str, str] = {}
        """For those that get their number when they are first used."""
        self.constants: dict[str, str] = {}
        """The paths that have been used, by the names of their variables."""
        self.used_secrets: dict[str, None] = {}

    def bind(self, text: str, name: str) -> None:
        """From now on, the script's own variable stands for this text."""
        self._names[text] = name

    def offer(self, path: str, prefix: str) -> None:
        """Give a path a variable, if it comes to be used."""
        if _SAFE_IN_JSON.fullmatch(path):
            self._prefixes.setdefault(path, prefix)

    def _name(self, text: str) -> str:
        if text not in self._names:
            prefix = self._prefixes[text]
            number = 1 + sum(name.startswith(prefix) for name in self.constants)
            self._names[text] = f"{prefix}{number}"
            self.constants[self._names[text]] = text
        return self._names[text]

    def inside(self, text: str, *, but: str = "") -> str:
        """Return a text as it is written between double quotes."""
        known = sorted({*self._names, *self._prefixes} - {but}, key=len, reverse=True)
        pattern = rf"(?<![\w.-])({'|'.join(map(re.escape, known))})(?![\w.-])"
        parts = re.split(pattern, text) if known else [text]
        return "".join(f"${self._name(p)}" if at % 2 else _escaped(p) for at, p in enumerate(parts))

    def word(self, text: str) -> str:
        if name := self._secret(text):
            if "\n" in text.rstrip("\n"):
                raise NoReproducer("It would have grep look for a secret of several lines.")
            return f'"$(printf %s "${name}")"' if text.endswith("\n") else f'"${name}"'
        inside = self.inside(text)
        return inside if _PLAIN.fullmatch(inside) and inside[0] != "~" else f'"{inside}"'

    def _secret(self, text: str) -> str | None:
        if name := self._secrets.get(text):
            self.used_secrets[name] = None
        return name

    def _string(self, text: str) -> str:
        return "'" + self.inside(json.dumps(text)[1:-1].replace("'", r"\u0027")) + "'"

    def _pieces(self, value: object, *, is_secret: bool = False) -> Iterator[str]:
        """Yield JSON with single quotes, and an empty piece wherever a line may be broken."""
        if isinstance(value, dict | list | tuple):
            is_object = isinstance(value, dict)
            items = value.items() if isinstance(value, dict) else (("", each) for each in value)
            yield "{" if is_object else "["
            for at, (key, each) in enumerate(items):
                if isinstance(each, Raw):
                    yield f"${{{each}:+,${each}}}" if at else f"${each}"
                    continue
                yield from (",", "") if at else ()
                yield from (f"{self._string(key)}: ",) if is_object else ()
                yield from self._pieces(each, is_secret=is_secret or key == "secrets")
            yield "}" if is_object else "]"
        elif not isinstance(value, str):
            yield json.dumps(value)
        elif is_secret and (name := self._secret(value)):
            yield f"""'$(json "${name}")'"""
        else:
            yield self._string(value)

    def request(self, fields: object, indent: int) -> str:
        """Return one word, on as many lines as it needs. Its first starts at this column."""
        parts = "".join(piece or "\0" for piece in self._pieces(fields)).split("\0")
        lines, room = [parts[0]], _WIDTH - indent
        for part in parts[1:]:
            if len(lines[-1]) + len(part) + 3 > room:
                lines.append(f"  {part}")
                room = _WIDTH
            else:
                lines[-1] += f" {part}"
        return '"' + "\n".join(lines) + '"'
