"""Share out the collected scenarios among forks of this process.

pytest-xdist would start Python for each worker, which would import and collect all over again.
"""

import contextlib
import os
import selectors
import signal
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pytest

from mountgate.errors import SetupError
from mountgate.node.kernel import forks, syscalls
from mountgate.node.sandbox.channel import Channel
from mountgate.node.supervision.child import describe_exit
from mountgate.plugin.recorder import Recorder, final_record
from mountgate.plugin.session import SESSION
from mountgate.plugin.workers import Workers
from mountgate.run.run import Record
from mountgate.trial.declaration import declaration_of

_QUICK_FACTOR = 4


class _Outbox:
    """A pytest plugin that keeps a worker's records until they are sent."""

    def __init__(self) -> None:
        self.records: list[Record] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if record := final_record(report):
            self.records.append(record)


class ForkedWorkers:
    """A pytest plugin. A worker sends its records, and is told which scenario to run next."""

    def __init__(self, workers: Workers, recorder: Recorder) -> None:
        self._workers = workers
        self._recorder = recorder
        self._run = recorder.run
        self._pids: dict[Channel, int] = {}
        self._simplest: list[str] = []
        self._leading = 0
        """The simplest cases are among so many of the first scenarios."""
        self._upcoming: dict[Channel, int | None] = {}
        """The scenario that each worker starts when it is answered."""
        self._unanswered: list[Channel] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        ours, items = session.config.stash[SESSION], session.items
        declarations = filter(None, map(declaration_of, items))
        appetites = [ours.pool.subjects[each.profile].appetite for each in declarations]
        if ours.config.criteria.quick:  # It is to take a sixth of the time, with few scenarios.
            appetites *= _QUICK_FACTOR
        count = min(self._workers.count(appetites), len(items)) if appetites else 0
        if not count or self._run.cut_short:
            return None
        self._simplest = ours.plan.simplest if ours.plan else []
        ids = (declared and declared.id for declared in map(declaration_of, items))
        self._leading = max((n + 1 for n, id in enumerate(ids) if id in self._simplest), default=0)
        ours.pool.close()  # Each worker needs servers of its own.
        ours.shared = Path(ours.directory_for_workers)
        try:
            for first in range(count):
                channel, theirs = Channel.pair()
                work = partial(self._work, session, items, first, theirs, [*self._pids, channel])
                self._pids[channel] = forks.fork(work)
                self._upcoming[channel] = first
                theirs.close()
            self._deal(iter(range(count, len(items))))
        finally:
            for channel, pid in self._pids.items():
                channel.close()
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGINT)
            for pid in self._pids.values():
                forks.reap(pid)
        return True

    def _deal(self, waiting: Iterator[int]) -> None:
        with selectors.DefaultSelector() as selector:
            for channel in self._pids:
                selector.register(channel, selectors.EVENT_READ, channel)
            while self._pids:
                for key, _ in selector.select():
                    if not self._listen(key.data):
                        selector.unregister(key.data)
                        self._note_end(key.data)
                    if self._run.stopped_by:
                        return
                self._answer(waiting)

    def _listen(self, channel: Channel) -> bool:
        """Return False if the worker is gone."""
        try:
            records = channel.result()
        except (EOFError, ConnectionError):
            return False
        except SetupError as error:
            self._run.give_up(str(error))
            return False
        for record in records:
            self._run.add(record)
        self._unanswered.append(channel)
        return True

    def _answer(self, waiting: Iterator[int]) -> None:
        """No other scenario starts before the simplest cases are over, as they may end the run."""
        # A worker may have died in one of them, and nobody must then wait for its result.
        is_early = self._run.awaits(self._simplest) and any(
            channel not in self._unanswered or (self._upcoming[channel] or 0) < self._leading
            for channel in self._pids
        )
        for channel in [*self._unanswered]:
            if is_early and (self._upcoming[channel] or 0) >= self._leading:
                continue
            self._unanswered.remove(channel)
            self._upcoming[channel] = None if self._run.cut_short else next(waiting, None)
            with contextlib.suppress(ConnectionError):
                channel.send(self._upcoming[channel])

    def _note_end(self, channel: Channel) -> None:
        channel.close()
        self._unanswered = [other for other in self._unanswered if other is not channel]
        with contextlib.suppress(ChildProcessError):  # We were started with SIGCHLD ignored.
            if status := os.waitstatus_to_exitcode(os.waitpid(self._pids.pop(channel), 0)[1]):
                self._recorder.pytest_testnodedown(f"it {describe_exit(status)}")

    def _work(
        self,
        session: pytest.Session,
        items: Sequence[pytest.Item],
        first: int,
        channel: Channel,
        inherited: Sequence[Channel],
    ) -> None:
        syscalls.die_with_parent()
        for other in inherited:
            other.close()
        config = session.config
        config.pluginmanager.unregister(self._recorder)
        config.pluginmanager.register(outbox := _Outbox())
        # Each worker's `tmp_path` is then removed with the run's own directory.
        os.environ["PYTEST_DEBUG_TEMPROOT"] = config.stash[SESSION].directory_for_workers

        def exchange() -> pytest.Item | None:
            channel.send((outbox.records, None))
            outbox.records.clear()
            position, _ = channel.receive()
            return None if position is None else items[position]

        item: pytest.Item | None = items[first]
        try:
            while item:
                following = exchange()  # It tells pytest which fixtures to keep.
                config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                item = following
            exchange()
        except Exception as error:
            channel.send((None, SetupError(f"A worker failed: {error!r}")))
        finally:
            with contextlib.closing(config.stash[SESSION].pool):
                config.hook.pytest_sessionfinish(session=session, exitstatus=pytest.ExitCode.OK)
