"""Run a reproducer in a node, as its reader would on a machine of their own."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from mountgate.errors import Crash, Timeout
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.sandbox.layout import PRIVATE
from mountgate.node.supervision.child import describe_exit
from mountgate.text import one_line
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers.script import CANNOT_TELL, FAULT, SOUND, NoReproducer
from mountgate.trial.subject import Subject

_FILE = f"{PRIVATE}/reproducer.sh"
_MOST_OPERATIONS = 4
"""A script may take so many times --timeout."""
_MOST_QUOTED = 300


class Ending(NamedTuple):
    status: int | None
    """None if it did not end in time, or took the node with it."""
    output: str

    @property
    def shows_fault(self) -> bool:
        return self.status == FAULT

    def require_fault(self) -> None:
        if self.shows_fault:
            return
        if self.status == SOUND:
            raise NoReproducer("Its script did not show the fault in a fresh node.")
        ending = "did not finish" if self.status is None else describe_exit(self.status)
        ending = "could not tell" if self.status == CANNOT_TELL else ending
        last = one_line(self.output.strip().rpartition("\n")[2])[-_MOST_QUOTED:]
        said = f" Its last line was: {last}" if last else ""
        raise NoReproducer(f"In a fresh node, its script {ending}.{said}")


@contextlib.contextmanager
def bare_node(pool: Pool, subject: Subject) -> Iterator[Sandbox]:
    """Yield a node with nothing planted or started. Even --setup-cmd is left to the script."""
    sandbox = pool.sandboxes(subject).create(replace(subject.blueprint, cgroups=False))
    sandbox.seconds = lambda: subject.surroundings.timeout
    try:
        yield sandbox
    finally:
        sandbox.close(wait=False)


def run(
    sandbox: Sandbox,
    subject: Subject,
    text: str,
    variables: Mapping[str, str] = {},
    seconds: float | None = None,
) -> Ending:
    """Run a script from the user's directory, with their PATH and --env, and these variables."""
    surroundings = subject.surroundings
    sandbox.call(apply, op.WriteFile(_FILE, text.encode(errors="surrogateescape")))
    command = surroundings.command(f"exec sh {_FILE}")
    environment = {**command.environment, "THROWAWAY": "yes", **variables}
    if "KUBELET_ROOT" not in variables:  # A reader has not set it.
        del environment["KUBELET_ROOT"]
    process = sandbox.spawn(replace(command, environment=environment), talks=False)
    try:
        status = process.wait(seconds or surroundings.timeout * _MOST_OPERATIONS)
    except (Crash, Timeout):
        status = None
    return Ending(status, process.stderr.decode(errors="replace"))
