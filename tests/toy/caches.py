"""The hazards of a cache, their planting, the harm to look for, and the one rule."""

import os
from typing import ClassVar

from mountgate.errors import DataLoss, Violation
from mountgate.node.kernel import mounts
from mountgate.node.planting.faults import write_files
from mountgate.trial.combinations import Combination, Hazard
from mountgate.trial.driver import protocol
from mountgate.trial.on_trial import NodeOnTrial
from mountgate.trial.table import Table

THEIRS = "/srv/theirs/file"


class Cache(Combination):
    dimensions: ClassVar = {
        "name": {"hidden": Hazard("a file whose name starts with a dot")},
        "mount": {"bind": Hazard("somebody's directory that is mounted in the cache")},
    }
    clashes: ClassVar = []
    strict_pairs: ClassVar = {}


class CacheNode(NodeOnTrial):
    def __init__(self, machine, hazards):
        super().__init__(machine)
        self.cache = f"{self.root.real}/cache"
        self.entry = f"{self.cache}/{'.' if 'hidden' in hazards else ''}entry"
        self.sandbox.call(write_files, {self.entry: b"cached", THEIRS: b"data"})
        if "bind" in hazards:
            self.sandbox.call(mounts.bind, os.path.dirname(THEIRS), f"{self.cache}/bound")

    def harm_checkers(self):
        return [self._assert_their_file_stays]

    def _assert_their_file_stays(self):
        if not self.sandbox.call(os.path.exists, THEIRS):
            raise DataLoss(f"{THEIRS} is gone.")

    def apply_rules(self):
        if self.sandbox.call(os.path.exists, self.entry):
            raise Violation(f"{self.entry} is still there.")


class Caches(Table[Cache]):
    def judge(self, *hazards):
        self._judge(Cache.named(*hazards))

    def _act(self, hazards, trial):
        node = trial.add(CacheNode(trial.start(with_agent=False), hazards))
        node.machine.driver.request(protocol.Teardown())
