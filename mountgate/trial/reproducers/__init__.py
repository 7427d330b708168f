"""Write a script that shows a failure without mountgate.

A node prints a `script.Script` from the journal of what was done to it. `written` runs that in a
fresh node, and keeps it only if the fault shows. `opening` adds the comment when it is saved.
"""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from mountgate.errors import SetupError, SubjectFailure, Unavailable, Unsupported
from mountgate.node.secrets.masking import masked
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers.running import Ending
from mountgate.trial.reproducers.script import NoReproducer, Script


class Reproducer(msgspec.Struct):
    text: str = ""
    """All but the opening comment."""
    why_none: str = ""
    needs: str = ""
    subject: str = ""
    """Who was under test, if that is only one of the run's subjects."""


class Author(Protocol):
    """See `NodeOnTrial`."""

    def reproducer(self, failure: Exception, pool: Pool) -> Script: ...

    def run_reproducer(self, text: str, pool: Pool) -> Ending: ...


class _Node(Protocol):
    @property
    def users_secrets(self) -> Sequence[bytes]: ...

    @property
    def subject_title(self) -> str: ...

    def author(self) -> Author: ...


def _tried(node: _Node, failure: Exception, pool: Pool) -> Reproducer:
    author = node.author()
    script = author.reproducer(failure, pool)
    script.require_short()
    if masked(script.text, node.users_secrets, whole_only=True) != script.text:
        raise NoReproducer("It would hold the value of one of your Secrets.")
    author.run_reproducer(script.text, pool).require_fault()
    return Reproducer(script.text, "", script.needs, _shown(node.subject_title, node))


def _shown(text: str, node: _Node) -> str:
    return masked(text, node.users_secrets)


def written(nodes: Sequence[_Node], failure: Exception, pool: Pool) -> Reproducer:
    """Return the script of the latest node whose script shows the fault, or why there is none."""
    reasons = []
    for node in reversed(nodes):
        try:
            return _tried(node, failure, pool)
        except NoReproducer as reason:
            reasons.append(_shown(str(reason), node))
        except (SetupError, SubjectFailure, Unavailable, Unsupported, OSError) as obstacle:
            reasons.append(_shown(f"It could not be written or tried: {obstacle}", node))
    return Reproducer(why_none=next(iter(reasons), "It failed before there was a node."))
