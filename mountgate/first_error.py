"""Find the first error in a program's output, since later ones often only follow from it."""

import re

_ABOUT_STORAGE = re.compile(
    "target is busy|device is busy|resource busy|needs cleaning|input/output error|"
    "read-only file system|not connected|stale file handle|no space left|directory not empty|"
    "not mounted|no mount point|wrong fs type|bad superblock|permission denied|not permitted",
    re.IGNORECASE,
)
_ANY = re.compile(
    r"\b(error|fatal|panic|fail(ed|ure)?|cannot|can't|unable|invalid|not found|no such)\b",
    re.IGNORECASE,
)
_NOT_ITS_WORDS = re.compile(r"\++ |--- |.* \(no-op\)$", re.MULTILINE)
"""A shell's trace, our own headings, and a stub's record of a call."""
_LONGEST = 1000


def first_error(output: str, *, only_storage: bool = False) -> str:
    """Return that line, or its part around the error. One about storage comes before any other."""
    for pattern in (_ABOUT_STORAGE,) if only_storage else (_ABOUT_STORAGE, _ANY):
        for match in pattern.finditer(output):
            start = output.rfind("\n", 0, match.start()) + 1
            if not _NOT_ITS_WORDS.match(output, start):
                start = max(start, match.start() - _LONGEST // 2)
                return output[start : start + _LONGEST].partition("\n")[0]
    return ""


def ending(output: str, size: int) -> str:
    """Return about so many characters of its end, after the first error if that came earlier."""
    if len(output) <= size:
        return output
    error = first_error(output)
    return output[-size:] if error in output[-size:] else f"{error}\n…\n{output[-size:]}"
