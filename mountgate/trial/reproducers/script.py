"""What every reproducer has: the guard, SUBJECT, and the three exit codes.

The body runs under `set -e`, so a command that fails unexpectedly makes it exit 125. It may call
`fault WHAT…`, which exits 1, and `unsure WHY…`, which exits 125; neither works in a subshell or a
pipeline. A body that reaches its end exits 0.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mountgate.trial.reproducers import opening
from mountgate.trial.reproducers.shell import quoted
from mountgate.trial.surroundings import Surroundings

SOUND, FAULT, CANNOT_TELL = 0, 1, 125
MOST_LINES = 50
"""For a teardown or a writer."""


class NoReproducer(Exception):
    """Its message is a sentence that says why."""


@dataclass(frozen=True)
class Script:
    subject: str
    """The command line that `$SUBJECT` has, unless the reader gives another."""
    body: Sequence[str]
    needs: str = "root, util-linux and coreutils"
    cleanup: str = ""
    """A command to run at any exit. It may fail."""
    most_lines: int | None = None
    """With the opening comment."""
    danger: str = "This mounts and deletes for real."

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self._lines())

    def _lines(self) -> Iterator[str]:
        refusal = quoted(f"{self.danger} Set THROWAWAY=yes.")
        yield f'[ "$THROWAWAY" = yes ] || {{ echo {refusal} >&2; exit {CANNOT_TELL}; }}'
        yield '[ -n "$SUBJECT" ] || SUBJECT=' + quoted(self.subject.rstrip("\n"))
        at_exit = f"set +e; {self.cleanup}; exit $verdict" if self.cleanup else "exit $verdict"
        yield f"set -e; verdict={CANNOT_TELL}; trap {quoted(at_exit)} EXIT"
        yield f"""fault() {{ printf 'FAULT: %s\\n' "$*"; verdict={FAULT}; exit; }}"""
        if any(re.search(r"\bunsure ", line) for line in self.body):
            yield """unsure() { printf 'Cannot tell: %s\\n' "$*"; exit; }"""
        yield from self.body
        yield f"echo 'The fault does not show.'; verdict={SOUND}"

    @property
    def length(self) -> int:
        """The most lines that its file can have."""
        return opening.MOST_LINES + self.text.count("\n")

    def require_short(self) -> None:
        if self.most_lines and self.length > self.most_lines:
            raise NoReproducer(
                f"Its script would have {self.length} lines, and the limit is {self.most_lines}."
            )


def exports(surroundings: Surroundings) -> list[str]:
    """Return the lines for --env. A value that was not on the command line may be a credential."""
    given = [entry.partition("=") for entry in surroundings.env]
    lines = []
    if inherited := [name for name, has_value, _ in given if not has_value]:
        lines.append(": " + " ".join(f'"${{{name}?must be set}}"' for name in inherited))
    if values := [f"{name}={quoted(value)}" for name, has_value, value in given if has_value]:
        lines.append(f"export {' '.join(values)}")
    return lines


def setup(surroundings: Surroundings) -> list[str]:
    """Return the line for --setup-cmd, if that was given."""
    line = (surroundings.setup_cmd or "").rstrip("\n")
    return [f"sh -c {quoted(line)} </dev/null"] if line else []
