"""The comment with which a reproducer opens."""

import textwrap
from typing import NamedTuple

from mountgate.text import link, one_line

MOST_LINES = 8

_WIDTH = 100
_MOST_CHARACTERS = 360


class Finding(NamedTuple):
    claim: str
    seen: str
    subject: str
    kernel: str
    report: str = ""


def _cut(text: str, most: int = _MOST_CHARACTERS) -> str:
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _two_lines(label: str, text: str) -> list[str]:
    text = _cut(text) or "(not stated)"
    width = max(_WIDTH - 10, len(text) // 2 + 10)
    first, *rest = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [f"# {label:8}{first}", *([f"# {'':8}{' '.join(rest)}"] if rest else [])]


def whole_script(finding: Finding, text: str, needs: str, name: str) -> str:
    """Return the file of this name: the comment, and then the script's own text."""
    report = f" Compare {link(finding.report) or finding.report}" if finding.report else ""
    lines = [
        "#!/bin/sh",
        *_two_lines("Claim:", finding.claim),
        *_two_lines("Seen:", finding.seen),
        one_line(f"# With:   {_cut(finding.subject, _WIDTH)}, on Linux {finding.kernel}.{report}"),
        one_line(f"# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh {name}"),
        one_line(
            f"# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs {needs}."
        ),
    ]
    return "\n".join([*lines, text])
