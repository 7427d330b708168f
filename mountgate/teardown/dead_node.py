"""A dead node's kubelet root, with mounts and files planted, for a teardown to clean."""

import contextlib
import itertools
import os
import re
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import ParamSpec, Self, TypeVar

from mountgate.errors import SecretLeak, SetupError, Unavailable, Violation
from mountgate.first_error import ending
from mountgate.node.kernel import probes
from mountgate.node.kernel.mountinfo import Mount, is_within
from mountgate.node.observe import dead_mounts, files, outside, processes
from mountgate.node.planting import fuse, interpreter
from mountgate.node.planting import operations as op
from mountgate.node.planting.fuse import ABORT_AFTER
from mountgate.node.planting.interpreter import apply
from mountgate.node.planting.roots import RootPlan
from mountgate.node.sandbox.layout import DISKS
from mountgate.node.secrets.needles import Needles, Sieve
from mountgate.teardown import canaries
from mountgate.teardown.hazards import Hazards
from mountgate.teardown.options import TeardownSettings
from mountgate.teardown.planting import contents, node
from mountgate.teardown.planting.plot import Plot, canary
from mountgate.teardown.planting.root import hazards_of
from mountgate.teardown.reproducer import journal
from mountgate.teardown.reproducer.composer import Composer
from mountgate.teardown.reproducer.journal import NotingResult, TeardownRun
from mountgate.teardown.reproducer.trimming import trimmed
from mountgate.teardown.result import TeardownResult
from mountgate.teardown.snapshot import Snapshot, snapshot
from mountgate.teardown.territory import Territory, is_disposable
from mountgate.text import first_of
from mountgate.trial import harm
from mountgate.trial.driver import protocol
from mountgate.trial.machine import Machine
from mountgate.trial.on_trial import NodeOnTrial
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import own_node
from mountgate.trial.reproducers.running import Ending
from mountgate.trial.reproducers.script import NoReproducer, Script
from mountgate.trial.trial import Trial

P = ParamSpec("P")
T = TypeVar("T")

_SECRET = Needles([contents.TOKEN])
_TRACE = re.compile(r"\++ ")
_LAST_LINES = 3
_MANY_PODS = 200
_MOST_CHARACTERS = 16 * 1024


class DeadNode(NodeOnTrial):
    """A node whose kubelet has stopped: the `dead_node` fixture. Plant things, then tear down."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self.deleted: list[str] = []
        """The topmost paths that the teardown has deleted outside what it was to clean."""
        self._settings = machine.surroundings.of(TeardownSettings)
        self._territory = self._find_territory()
        self._plot = Plot(self._territory, ABORT_AFTER)
        self._copies: list[Mount] = []
        self._numbers = itertools.count(1)
        self._runs: list[TeardownRun] = []
        self._hazards: set[str] = set()
        """What has been planted by hand, in the words of the table."""
        self._laid_out = self.call(interpreter.count)
        self._printed = machine.driver.process.sieve = Sieve(_SECRET)
        # An uninstaller may delete the directory that it was installed in, and is run from.
        self._uninstalls = self._settings.teardown_scope == "uninstall"
        working_directory = None if self._uninstalls else os.getcwd()
        self._unplanted = self.call(
            node.surroundings, self.root, self._territory, working_directory
        )

    @classmethod
    def on_trial(cls, trial: Trial, root: RootPlan | None = None) -> Self:
        node = trial.add(cls(trial.start(root, with_agent=False)))
        node._hazards.update(hazards_of(root.layout) if root else ())
        return node

    @property
    def traits(self) -> list[str]:
        return Hazards(self._hazards).traits

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function of the standard library in the node: `call(os.symlink, a, b)`."""
        return self.sandbox.call(partial(journal.noted, function, *args, **kwargs))

    def _find_territory(self) -> Territory:
        options, root = self._settings, self.root
        directories, kept = (
            tuple(self.call(os.path.realpath, path) for path in paths)
            for paths in (options.teardown_dir, options.keep)
        )
        removable = tuple(
            link
            for link in root.links
            if any(is_within(link, directory) for directory in options.teardown_dir)
            or (options.teardown_scope == "uninstall" and not root.path.startswith(f"{link}/"))
        )
        deletes = options.teardown_scope != "unmount"
        return Territory(root.real, root.origin, directories, kept, deletes, removable)

    def plant(self, *hazards: str, patience: float = ABORT_AFTER) -> None:
        """Plant the kubelet's state and some volumes, with these hazards of `dead_nodes`.

        The root itself has been laid out by now, so hazards of the root have no effect here.
        `patience` is the seconds for which the teardown may wait on a hung mount.
        """
        self._plot, self._copies = self.call(
            node.plant, self.root, self._territory, Hazards.named(*hazards), abort_after=patience
        )
        self._hazards.update(hazards)

    def release(self) -> None:
        """End what `plant` has started to keep a mount busy or hung."""
        self.call(interpreter.end, self._plot.obstacles)
        self.call(apply, *map(op.DetachLoop, self._plot.under_loops))
        self.call(canaries.forget_those_in_use)

    def canary(self, directory: str) -> str:
        """Fill a directory with files that the teardown must not delete or change."""
        self.call(canary, directory)
        return directory

    def disk(self, path: str) -> str:
        """Mount a disk with files, which the teardown must not unmount or change."""
        self.call(apply, op.disk(path))
        self._note("lookalikes", self.root.real in path)
        return self.canary(path)

    def _note(self, hazard: str, is_there: bool = True) -> None:
        if is_there:
            self._hazards.add(hazard)

    def new_pod(self) -> str:
        """Return a path for a pod's directory that no other pod has."""
        return f"{self.root.real}/pods/{uuid.UUID(int=next(self._numbers) << 64, version=4)}"

    def state_files(self) -> None:
        """Plant the files that a kubelet leaves besides mounts."""
        self.call(apply, *self.call(contents.kubelet_state, self.root.real, self.new_pod()))

    def secrets(self, count: int, name: str = "token") -> list[str]:
        """Mount a secret volume in each of so many pods, and return their paths."""
        paths = [f"{self.new_pod()}/volumes/kubernetes.io~secret/{name}" for _ in range(count)]
        self.tmpfs(*paths)
        return paths

    def secret(self, name: str = "token") -> str:
        """Mount one secret volume, and return its path."""
        return self.secrets(1, name)[0]

    def tmpfs(self, *paths: str) -> None:
        """Mount a tmpfs with one file on each path."""
        self.call(apply, *itertools.chain.from_iterable(map(contents.secret, paths)))
        self._note("stacked", len({*paths}) < len(paths))
        self._note("many-pods", len(paths) >= _MANY_PODS)

    def sub_path(self, source: str) -> str:
        """Bind a file or directory as the kubelet does for a subPath."""
        path = f"{self.new_pod()}/volume-subpaths/config/main/0"
        self.call(apply, op.BindMount(source, path))
        self._note("subpath")
        return path

    def persistent_volume(self, filesystem: str = "other-disk", under: str = "pods") -> str:
        """Bind files that must survive, from the root's `same-disk` or from an `other-disk`."""
        name = f"volume-{next(self._numbers)}"
        if filesystem == "same-disk":
            source = self.canary(self._territory.beside(self.root.origin, f"local-volumes/{name}"))
        else:
            source = self.disk(f"{DISKS}/{name}")
        path = {
            "pods": f"{self.new_pod()}/volumes/kubernetes.io~csi/{name}/mount",
            "plugins": f"{self.root.real}/plugins/kubernetes.io/csi/pv/{name}/globalmount",
        }[under]
        self._note("staged", under == "plugins")
        self._note("same-disk", filesystem == "same-disk")
        self.call(apply, op.BindMount(source, path))
        return path

    @contextlib.contextmanager
    def busy(self, mount_point: str, by: str = "working-directory") -> Iterator[None]:
        """Keep a mount busy inside the block, by `open-file` or `working-directory`."""
        path = mount_point
        if by == "open-file":
            path = max(path for path, size in self.call(files.inventory, path).items() if size)
        self._note("open-file" if by == "open-file" else "busy")
        holder = f"holder-{next(self._numbers)}"
        self.call(apply, op.HoldOpen(holder, path, by))
        self.call(canaries.watch_while_in_use, mount_point)
        yield
        self.call(apply, op.EndProcess(holder))
        self.call(canaries.forget_those_in_use)

    def teardown(self) -> TeardownResult:
        """Run the teardown, and fail at once if it has done harm or left a process running."""
        result = self._run(is_judged=True)
        result.assert_nothing_left_running()
        return result

    def unjudged_teardown(self) -> TeardownResult:
        """Run the teardown. If it ends in order, it is left to the caller to look for harm."""
        return self._run(is_judged=False)

    def _run(self, is_judged: bool) -> TeardownResult:
        if self._runs:
            self.machine.run_setup()
        self._runs.append(run := TeardownRun(self.call(interpreter.count)))
        before = self._snapshot()
        replies: list[protocol.Reply] = []
        results: list[NotingResult] = []

        def checkers() -> Iterator[harm.Checker]:
            yield lambda: results.append(self._result(before, any(each.ok for each in replies)))
            if results and not results[0].after.entries:  # That must not pass for an empty root.
                yield partial(self.call, dead_mounts.assert_alive, self.root.real)
            if results and (is_judged or not replies):
                yield from results[0].harm_checkers(results[0].its_own)
                yield partial(self._assert_no_secret_leaked, results[0])

        with harm.judged(checkers()):
            replies.append(reply := self.machine.driver.request(protocol.Teardown()))
            run.has_started = reply.problem != "not-found"
            if not reply.ok:
                self.refusals.append(reply.error)
        if reply.problem == "not-found" and results[0].after[:4] == before[:4]:
            raise SetupError(f"The teardown could not start. {reply.error}.")
        return results[0]

    def require_other_software(self) -> None:
        """End the scenario as not run, unless other software could be planted everywhere."""
        if self._unplanted:
            remedy = "" if self.call(probes.has_every_id) else "Run it with sudo."
            facility = f"a node in which {os.path.dirname(self._unplanted[0])} can be written"
            raise Unavailable("other-software", facility, remedy)

    def assert_never_blocked(self) -> None:
        """Fail if a process has waited on a hung mount until that was aborted."""
        if waiter := self.call(files.tail, fuse.BLOCKED):
            raise Violation(f"The teardown blocks on a hung mount, in `{waiter}`.")

    def output(self) -> str:
        """Return the end of the teardown's output, with its last lines about the kubelet root."""
        # An uninstaller goes on to delete network links and files, and under `set -x` it prints
        # every step, so the very end of its output is seldom about mounts.
        lines = self.machine.printed().splitlines()
        said = [line for line in lines if not _TRACE.match(line)]
        about_root = [line for line in lines if self.root.path in line or self.root.real in line]
        telling = [line for line in about_root if not _TRACE.match(line)] or about_root
        logs = self.machine.logs()
        parts = [*logs, "--- its output", *said] if logs and lines else [*logs, *said]
        if telling and telling[-1] not in said[-_LAST_LINES:]:
            parts += ["--- its last lines about the kubelet root", *telling[-_LAST_LINES:]]
        elif lines and not said:
            parts += lines[-_LAST_LINES:]
        return ending("\n".join(parts), _MOST_CHARACTERS)

    def _snapshot(self) -> Snapshot:
        # A command that ignores $KUBELET_ROOT cleans the usual root, wherever this one is.
        root, usual = self.root, self.machine.subject.surroundings.kubelet_root
        own_places = {root.path, root.real, root.origin, usual, *self._settings.teardown_dir}
        return self.call(snapshot, root, self._territory, own_places)

    def _assert_no_secret_leaked(self, result: TeardownResult) -> None:
        before, after = result.before.outside, result.after.outside
        # A secret volume that has been moved out of the root is a mount, and no copy.
        written = outside.written(before, {key: after[key] for key in after.keys() & before})
        if written and (copies := self.call(outside.holding, written, _SECRET)):
            raise SecretLeak(
                f"The teardown copied a pod's secret to {first_of(copies)}.",
                files=[f"+ {path}" for path in copies],
            )
        self.machine.driver.process.catch_up()
        if self._printed.seen:
            raise SecretLeak("The teardown printed a pod's secret.")

    def _must_stay(self, installed: str) -> bool:
        if self._territory.is_kept(installed):
            return True
        return not self._uninstalls and not is_disposable(installed)

    def _result(self, before: Snapshot, succeeded: bool) -> NotingResult:
        left = self.call(processes.outliving, before.processes, self.machine.driver.process.pid)
        bystanders = self._plot.bystanders
        self.call(processes.settle, bystanders)
        after = self._snapshot()
        reported_as_lost = {path for each in before.canaries.values() for path in each.entries}
        deleted = {*outside.deleted(before.outside, after.outside)} - reported_as_lost
        self.deleted = outside.topmost([*self.deleted, *deleted])
        installed = [path for path in self.machine.setup_files if self._must_stay(path)]
        result = self._runs[-1].result = NotingResult(
            self._territory, before, after, succeeded, left, bystanders, installed=installed
        )
        own = (m for m in self.machine.setup_mounts if not self._territory.is_kept(m.path))
        result.its_own = [*own, *self._copies]
        return result

    def reproducer(self, failure: Exception, pool: Pool) -> Script:
        if not self._runs:
            raise NoReproducer("It failed before the teardown ran.")
        return trimmed(
            Composer(self.machine, self._territory, self._laid_out, self._runs), failure, pool
        )

    def run_reproducer(self, text: str, pool: Pool) -> Ending:
        return own_node.run(pool, self.machine.subject, text)
