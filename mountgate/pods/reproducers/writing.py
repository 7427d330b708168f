"""Write the shortest script that shows a real kubelet's failure in a fresh cluster."""

from collections.abc import Sequence

from mountgate import programs
from mountgate.kube.kubelet import conda
from mountgate.node.planting import interpreter
from mountgate.pods.reproducers import diagnosis, printing, trimming
from mountgate.pods.reproducers.diagnosis import Case
from mountgate.pods.reproducers.journal import KeptJournal
from mountgate.pods.reproducers.spelling import IMAGES, Paths
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import running
from mountgate.trial.reproducers.running import Ending
from mountgate.trial.reproducers.script import NoReproducer, Script
from mountgate.trial.subject import Subject

_KUBECTL = "1.34"
_MOST_SYNCS = 3
"""In a row."""
_MOST_STEPS = 120
_SECONDS = 600
"""Each wait in a script has a limit of its own, so this is a last resort."""


def is_real(subject: Subject) -> bool:
    """Tell whether it is a real kubelet, and so has an API server."""
    return subject.option in ("--kubernetes", "--kubelet")


def _kubectl() -> str:
    if found := programs.find("kubectl"):
        return found
    specs = [f"kubernetes-client {_KUBECTL}.*"]
    return str(conda.environment(f"kubectl-{_KUBECTL}", specs) / "bin" / "kubectl")


def run(text: str, pool: Pool, subject: Subject) -> Ending:
    """Run a script on the node of a new cluster."""
    from mountgate.kube.kubelet import for_kubectl  # It brings in ssl and tarfile.

    kubectl = _kubectl()
    with pool.live_machine(subject, shared=False) as machine:
        assert machine.agent
        variables = machine.sandbox.call(for_kubectl.prepare, machine.agent, IMAGES)
        variables |= {"SUBJECT": kubectl, "KUBELET_ROOT": machine.root.real}
        machine.sandbox.spawn(for_kubectl.schedule, talks=False)
        return running.run(machine.sandbox, subject, text, variables, _SECONDS)


class Writer:
    def __init__(self, journal: KeptJournal, scratch: str) -> None:
        self._journal, self._scratch = journal, scratch
        self._endings: dict[str, Ending] = {}

    def ending(self, text: str, pool: Pool) -> Ending:
        if text not in self._endings:
            self._endings[text] = run(text, pool, self._journal.machine.subject)
        return self._endings[text]

    def _printed(self, case: Case, *, shortens: bool) -> Script:
        if len(case.steps) > _MOST_STEPS:
            raise NoReproducer(f"It takes {len(case.steps)} steps, which nobody would read.")
        machine = self._journal.machine
        files = machine.sandbox.call(interpreter.bound_files)
        paths = Paths(case.steps, machine.root.real, self._scratch, files)
        return printing.script(case, paths, shortens=shortens)

    def script(
        self, containers: Sequence[diagnosis.Container], failure: Exception, pool: Pool
    ) -> Script:
        """Return the trimmed script if that shows the fault, and otherwise one with every step."""
        case = diagnosis.diagnosed(self._journal, containers, failure)
        short = self._printed(trimming.trimmed(case), shortens=True)
        if self.ending(short.text, pool).shows_fault:
            return short
        whole = Case(trimming.with_few_syncs(case.steps, _MOST_SYNCS), case.check)
        try:
            return self._printed(whole, shortens=False)
        except NoReproducer:
            return short  # How that has ended says more.
