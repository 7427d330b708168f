"""Keeping text from an implementation or a manifest text, wherever it is shown."""

import re

# Controls but for newline and tab; what reorders text; what XML or UTF-8 cannot hold.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def markdown(text: str) -> str:
    """For a table cell or a sentence."""
    return re.sub(r"[\\`*_\[\]<>|&~#@!$]|:(?=//)", lambda match: f"\\{match[0]}", one_line(text))


def link(report: str) -> str | None:
    """The address of a public report that is named as owner/repository#number."""
    match = re.fullmatch(r"([\w.-]+/[\w.-]+)#(\d+)", report)
    return f"https://github.com/{match[1]}/issues/{match[2]}" if match else None
