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
_NOT_ITS_WORDS = re.compile(r"\++ |--- |.* \(no-op\)$")
"""A shell's trace, our own headings, and a stub's record of a call."""
_LONGEST = 1000


def _found(output: str, only_storage: bool = False) -> tuple[str, int]:
    """Return the line of the first error, and where in it the error is."""
    for pattern in (_ABOUT_STORAGE,) if only_storage else (_ABOUT_STORAGE, _ANY):
        for line in output.split("\n"):
            if not _NOT_ITS_WORDS.match(line) and (match := pattern.search(line)):
                return line, match.start()
    return "", 0


def first_error(output: str, *, only_storage: bool = False) -> str:
    """Return that line, or its part around the error. One about storage comes before any other."""
    line, at = _found(output, only_storage)
    return line[max(0, at - _LONGEST // 2) :][:_LONGEST]


def ending(output: str, size: int) -> str:
    """Return about so many characters of its end, after the first error if that came earlier."""
    end = output[-size:]
    if end == output or (error := _found(output)[0]) in end or len(error) > size:
        return end
    # Only whole lines, since a secret that is cut in the middle of a text would not be masked.
    return "\n".join((error, "…", end.partition("\n")[2]))
