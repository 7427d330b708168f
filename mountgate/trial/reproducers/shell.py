"""Put any text into a POSIX shell script, so that it stays text."""

import os
import shlex

from mountgate.text import one_line

_ESCAPES = {"\\": "\\\\", "%": "%%", "\n": "\\n", "\t": "\\t"}


def pattern(data: bytes) -> str:
    """Return the format, of one line, for which `printf` prints exactly these bytes."""

    def escaped(character: str) -> str:
        if character in _ESCAPES or character.isprintable():
            return _ESCAPES.get(character, character)
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))

    text = "".join(map(escaped, data.decode(errors="surrogateescape")))
    return f"\\055{text[1:]}" if text.startswith("-") else text  # It must not be an option.


def printf(data: bytes) -> str:
    """Return a command of one line that prints exactly these bytes."""
    return f"printf {shlex.quote(pattern(data))}"


def quoted(text: str) -> str:
    """Return one word with this value. It takes one line, unless the text ends in a newline."""
    if text.isprintable():
        return shlex.quote(text)
    start = text.rstrip("\n")  # A command substitution would drop these.
    word = shlex.quote(start) if start.isprintable() else f'"$({printf(os.fsencode(start))})"'
    return word if start == text else f"{word}'{text.removeprefix(start)}'"


def words(*texts: str) -> str:
    return " ".join(map(quoted, texts))


def comment(text: str) -> str:
    return f"# {one_line(text)}"


def here_document(command: str, text: str) -> str:
    """Return the lines that give a command this text as its input, with nothing expanded."""
    end = "EOF"
    while end in text.split("\n"):
        end += "_"
    return "\n".join((f"{command} <<'{end}'", text.removesuffix("\n"), end))
