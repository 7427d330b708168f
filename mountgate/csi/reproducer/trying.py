"""Run a script in a fresh node, and find the shortest one that shows a failure there."""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from mountgate import programs
from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.reproducer import faults, history
from mountgate.csi.reproducer.printer import SERVER_ORDERS, Printer
from mountgate.csi.reproducer.selection import Selection
from mountgate.csi.reproducer.words import secret_variables
from mountgate.errors import SetupError, SubjectFailure
from mountgate.kube.kubelet import conda
from mountgate.node.disks import lending
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.shares import server
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import running
from mountgate.trial.reproducers.running import Ending
from mountgate.trial.reproducers.script import NoReproducer, Script
from mountgate.trial.subject import Subject

_MOST_TRIES = 6
_ATTACHING = re.compile(r"^ *attach \S+?(?: (--read-only|--offset \d+))?(?:;|$)", re.MULTILINE)
_WHY_NOT = {
    "--csi-api-server": "The plugin needs an API server with each pod's objects, and a script "
    "does not start one.",
    "--csi-sidecar-cmd": "The plugin needs a sidecar in each pod, and a script does not start one.",
}


def _grpcurl_directory() -> str:
    if found := programs.find("grpcurl"):
        return os.path.dirname(found)
    try:
        return str(conda.environment("grpcurl", ["grpcurl"]) / "bin")
    except SetupError as error:
        raise NoReproducer(f"To try its script, put grpcurl in PATH. {error}") from None


def run(
    pool: Pool,
    subject: Subject,
    text: str,
    variables: Mapping[str, str] = {},
    file_server: str = "",
) -> Ending:
    """Run a script in a node that has grpcurl, and a loop device for each that it will ask for."""
    path = [subject.surroundings.environment()["PATH"], _grpcurl_directory(), "/usr/sbin:/sbin"]
    if subject.is_builtin:
        path.insert(0, os.path.dirname(sys.executable))
    with running.bare_node(pool, subject) as sandbox, contextlib.ExitStack() as afterwards:
        variables = {**variables}
        if options := _ATTACHING.findall(text):
            path.insert(0, sandbox.call(lending.lend, options))
            afterwards.callback(_take_back, sandbox)
        if file_server:
            sandbox.call(server.start, file_server)
            orders = {word: order for order, word in SERVER_ORDERS.items()}
            variables["SERVER"] = server.command_for(orders)
        return running.run(sandbox, subject, text, variables | {"PATH": ":".join(path)})


def _take_back(sandbox: Sandbox) -> None:
    with contextlib.suppress(SubjectFailure, SetupError, OSError):
        sandbox.call(lending.take_back)


class Attempts:
    """The scripts for one node. None is run twice."""

    def __init__(self, csi: NodeWithVolumes) -> None:
        self._csi = csi
        self._endings: dict[str, Ending] = {}

    def ending(self, text: str, pool: Pool) -> Ending:
        if text not in self._endings:
            plugin, subject = self._csi.plugin, self._csi.machine.subject
            secrets = {name: v for v, name in secret_variables(plugin.volumes.secrets).items()}
            protocol = "".join(supply.protocol for supply in plugin.supplies)
            self._endings[text] = run(pool, subject, text, secrets, protocol)
        return self._endings[text]

    def shortest(self, failure: Exception, pool: Pool) -> Script:
        """Return the first script that shows the failure, or else the last that was tried."""
        if self._csi.is_on_kubelet:
            raise NoReproducer("The real kubelet made the calls. Run it without that for a script.")
        for supply in self._csi.plugin.supplies:
            if not supply.protocol:
                raise NoReproducer(
                    _WHY_NOT.get(supply.option, "The plugin needs more than a node.")
                )
        if self._csi.root.links:
            raise NoReproducer(
                "It needs a container that sees no link on the way to the kubelet root, and a "
                "script runs the plugin in none."
            )
        if not (cases := [*history.cases(self._csi, failure)]):
            raise NoReproducer(history.why_no_case(self._csi))
        for script in itertools.islice(self._scripts(cases), _MOST_TRIES):
            if self.ending(script.text, pool).shows_fault:
                break
        return script

    def _scripts(self, cases: Sequence[history.Case]) -> Iterator[Script]:
        """Yield at least one, or raise why there is none."""
        seen: set[str] = set()
        reason = None
        selections = (Selection(self._csi, case).shortest_first() for case in cases)
        for case in itertools.chain(*zip(*selections, strict=True)):
            for guess in faults.guesses(case.steps):
                try:
                    script = Printer(self._csi, case, guess).script()
                except NoReproducer as error:
                    reason = error
                    continue
                if script.text not in seen:
                    seen.add(script.text)
                    yield script
        if reason and not seen:
            raise reason
