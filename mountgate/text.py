"""Escape untrusted text for the terminal, XML and Markdown, and put lists into words."""

import os
import re
from collections.abc import Sequence

# Controls but for newline and tab; what reorders text; what XML or UTF-8 cannot hold.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def printable_command(line: str) -> str:
    """Make what `shlex.join` gives fit to print and to copy, while it stays the same command."""

    def spliced(match: re.Match[str]) -> str:
        octal = "".join(f"\\{byte:03o}" for byte in os.fsencode(match[0]))
        return f"""'"$(printf '{octal}')"'"""  # Any such character is inside single quotes.

    return re.sub(f"(?:\t|{_UNSAFE.pattern})+", spliced, line)


def markdown(text: str) -> str:
    """Escape text for a table cell or a sentence."""
    return re.sub(r"[\\`*_\[\]<>|&~#@!$]|:(?=//)", lambda match: f"\\{match[0]}", one_line(text))


def link(report: str) -> str | None:
    """Return the address of a public report that is named as owner/repository#number."""
    match = re.fullmatch(r"([\w.-]+/[\w.-]+)#(\d+)", report)
    return f"https://github.com/{match[1]}/issues/{match[2]}" if match else None


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def first_of(names: Sequence[str]) -> str:
    """Name the first, and count the rest."""
    return names[0] + (f" and {len(names) - 1} more" if names[1:] else "")


def at_most(items: Sequence[str], most: int) -> list[str]:
    """Return the first few, with an ellipsis in place of any others."""
    return [*items[:most], "…"] if items[most:] else [*items]
