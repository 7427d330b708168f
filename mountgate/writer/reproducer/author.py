"""Find the few syncs and keys that a writer's fault needs, by running scripts in fresh nodes."""

import os
from collections.abc import Iterator
from dataclasses import replace

from mountgate.trial.driver import writes
from mountgate.trial.on_trial import NodeOnTrial
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import own_node
from mountgate.trial.reproducers.running import Ending
from mountgate.trial.reproducers.script import NoReproducer, Script
from mountgate.trial.reproducers.trimming import Budget, fewest
from mountgate.writer.reproducer import history as histories
from mountgate.writer.reproducer import looks
from mountgate.writer.reproducer.composer import MOST_SPELT_OUT, Composer
from mountgate.writer.reproducer.history import History
from mountgate.writer.reproducer.looks import Looker

_MOST_VOLUMES = 3
_RECENT = 4


class WriterAuthor:
    """Writes the reproducers of a node whose volumes --writer-cmd has written."""

    def __init__(self, node: NodeOnTrial, command: str) -> None:
        self._node, self._command, self._subject = node, command, node.machine.subject
        self._budget = Budget()
        self._endings: dict[str, Ending] = {}

    def run_reproducer(self, text: str, pool: Pool) -> Ending:
        return own_node.run(pool, self._subject, text)

    def reproducer(self, failure: Exception, pool: Pool) -> Script:
        for whole in self._histories(failure)[:_MOST_VOLUMES]:
            for looker in looks.at(failure, whole):
                for history in _windows(whole):
                    if self._shows(history, looker, pool):
                        script = self._script(self._trimmed(history, looker, pool), looker)
                        assert script
                        return script
                    if (look := looker(history)) and look.grows:  # The others end alike.
                        break
        for ending in self._endings.values():
            ending.require_fault()
        raise NoReproducer("A script cannot look for what this scenario asserts.")

    def _histories(self, failure: Exception) -> list[History]:
        """Return that of each volume, likeliest first."""
        node, message = self._node, str(failure)
        journal = node.sandbox.call(writes.read, node.machine.driver.process.pid)

        def likelihood(history: History) -> tuple[object, ...]:
            is_named = any(f"`{os.fsdecode(each.data)}`" in message for each in history.links_out)
            changes = len(history.without_idle_syncs().syncs)
            return is_named, bool(history.links_out), bool(history.mount_points), changes

        found = histories.of_volumes(journal, node.interruptions, node.emulated)
        return sorted(found, key=likelihood, reverse=True)

    def _script(self, history: History, looker: Looker) -> Script | None:
        if not (history.is_possible and (look := looker(history))):
            return None
        is_loop = look.grows or len(history.syncs) > MOST_SPELT_OUT
        if is_loop and (look.held or look.is_marked or look.repeats_last or history.is_interrupted):
            return None
        return Composer(self._subject, self._command, history, look).script()

    def _shows(self, history: History, looker: Looker, pool: Pool) -> bool:
        if not (script := self._script(history, looker)):
            return False
        if script.text not in self._endings:
            if not self._budget.take():
                return False
            self._endings[script.text] = self.run_reproducer(script.text, pool)
        return self._endings[script.text].shows_fault

    def _trimmed(self, history: History, looker: Looker, pool: Pool) -> History:
        def shows(less: History) -> bool:
            return self._shows(less, looker, pool)

        look = looker(history)
        if (look and look.grows) or len(history.syncs) > MOST_SPELT_OUT:  # Each try is slow.
            return history
        whole = history
        history = whole.with_keys(fewest(whole.keys, lambda keys: shows(whole.with_keys(keys))))
        if not (look and look.counts_leftovers):  # A writer with slots needs its first syncs.
            keyed, (*earlier, last) = history, history.syncs
            earlier = fewest(earlier, lambda syncs: shows(keyed.with_syncs([*syncs, last])))
            history = keyed.with_syncs([*earlier, last])
        history = plainer if shows(plainer := replace(history, fs_group=None)) else history
        history = plainer if shows(plainer := replace(history, mount_points={})) else history
        return plainer if shows(plainer := replace(history, values="short")) else history


def _windows(whole: History) -> Iterator[History]:
    """Yield its last syncs, then more of them, and then those before the last."""
    brief = whole.without_idle_syncs()
    yield brief.with_syncs(brief.syncs[-_RECENT:])
    yield brief.with_syncs(brief.syncs[-MOST_SPELT_OUT:])
    if len(brief.syncs) > MOST_SPELT_OUT:
        yield brief.with_syncs([brief.syncs[0], *brief.syncs[1 - MOST_SPELT_OUT :]])
    if len(whole.syncs) > MOST_SPELT_OUT:
        yield whole
    if len(brief.syncs) > 1:
        yield brief.with_syncs(brief.syncs[:-1][-_RECENT:])
