"""Find the few operations that a teardown's fault needs, by running scripts in fresh nodes."""

import itertools
import json
import posixpath
import shlex
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.planting import operations as op
from mountgate.node.sandbox.layout import DISKS, PRIVATE
from mountgate.teardown.reproducer.composer import Composer
from mountgate.teardown.reproducer.looks import Look, Looks
from mountgate.teardown.reproducer.selection import CONTENTS, Selection, path_of
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import own_node
from mountgate.trial.reproducers.running import Ending
from mountgate.trial.reproducers.script import SOUND, NoReproducer, Script
from mountgate.trial.reproducers.trimming import Budget, fewest

_MOST_LOOKS = 6
_SHORT_PATIENCE = {"PATIENCE": "0.3"}
"""For a teardown that is known to wait on a hung mount without end."""


class _Trimmer:
    def __init__(self, composer: Composer, pool: Pool) -> None:
        self._composer, self._pool, self._budget = composer, pool, Budget()
        self._operations = composer.planting.operations
        self._selection = Selection(self._operations, composer.planting.bound_files)
        self._variables = _SHORT_PATIENCE if composer.has_blocked else {}
        self._endings: dict[tuple[str, bool], Ending] = {}
        self.first_ending: Ending | None = None
        territory = composer.territory
        options = {"directories": territory.directories, "kept": territory.kept}
        program = Path(__file__).with_name("sound_teardown.py")
        settings = json.dumps(options | {"deletes": territory.deletes})
        self._sound = shlex.join([sys.executable, "-ISB", str(program), settings])

    def _ending(self, script: Script, *, is_sound: bool = False) -> Ending:
        if (key := (script.text, is_sound)) not in self._endings:
            variables = {"SUBJECT": self._sound} if is_sound else self._variables
            subject = self._composer.subject
            self._endings[key] = own_node.run(self._pool, subject, script.text, variables)
        return self._endings[key]

    def _pinned(self, look: Look) -> set[int]:
        """Return the operations that lay out the root, and those without which the look is void."""
        composer, selection = self._composer, self._selection
        before = composer.runs[look.run].position if look.position is None else look.position
        pinned = {*look.operations}
        for index, each in enumerate(self._operations[: composer.laid_out]):
            if not isinstance(each, op.MakeLink) or each.path in composer.root.links:
                pinned.add(index)
        for path in look.entries:
            makers = selection.maker_of(path, before)
            pinned |= {*makers, *selection.mount_under(path, before)}
            for maker in makers:
                pinned |= {*selection.mount_under(path_of(self._operations[maker]), maker)}
        return selection.with_needs(pinned)

    def _starts(self, look: Look) -> Iterator[set[int]]:
        """Yield the mounts alone, then with the files in the root, then with those near it."""
        root, territory = self._composer.root, self._composer.territory
        planted = self._operations[: self._composer.runs[look.run].position]
        chosen = {index for index, each in enumerate(planted) if not isinstance(each, CONTENTS)}
        yield chosen
        inside = (root.path, root.real, root.origin, *territory.directories)
        for places in (inside, (DISKS, PRIVATE, *map(posixpath.dirname, inside))):
            chosen = chosen | {
                index
                for index, each in enumerate(planted)
                if any(is_within(path_of(each), place) for place in places)
            }
            yield chosen

    def trimmed(self, look: Look) -> Script | None:
        pinned = self._pinned(look)

        def script(indices: Collection[int]) -> Script:
            return self._composer.script(self._selection.completed({*pinned, *indices}), look)

        for start in map(self._selection.with_needs, self._starts(look)):
            if not self._budget.take():
                return None
            ending = self._ending(whole := script(start))
            self.first_ending = self.first_ending or ending
            if ending.shows_fault:
                break
        else:
            return None
        is_fair = self._ending(whole, is_sound=True).status == SOUND

        def suffices(units: list[list[int]]) -> bool:
            less = script({*itertools.chain(*units)})
            if (less.text, False) not in self._endings and not self._budget.take():
                return False
            if not self._ending(less).shows_fault:
                return False
            return not is_fair or self._ending(less, is_sound=True).status == SOUND

        return script({*itertools.chain(*fewest(self._selection.units(start - pinned), suffices))})


def trimmed(composer: Composer, failure: Exception, pool: Pool) -> Script:
    trimmer = _Trimmer(composer, pool)
    looks = [*itertools.islice(Looks(composer.runs, composer.planting).at(failure), _MOST_LOOKS)]
    for look in looks:
        if script := trimmer.trimmed(look):
            return script
    if composer.stubs_systemctl and looks:  # It may depend on what systemctl answers.
        composer.stubs_systemctl = False
        return trimmed(composer, failure, pool)
    if trimmer.first_ending:
        trimmer.first_ending.require_fault()
    raise NoReproducer("A script cannot look for what this scenario asserts.")
