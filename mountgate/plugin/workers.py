"""Choose how many scenarios run at once."""

import contextlib
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from mountgate import options
from mountgate.options import Options, option, repeatable
from mountgate.trial.subject import Appetite


class Capacity(NamedTuple):
    cores: float
    mebibytes: int

    @classmethod
    def of_this_machine(cls) -> "Capacity":
        """In a container, the limits of its cgroup count too."""
        counters = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
        cores: float = len(os.sched_getaffinity(0))
        memory = int(counters.get("MemAvailable", counters["MemFree"])) >> 10
        with contextlib.suppress(OSError, ValueError):  # No such file, or `max`.
            quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
            cores = min(cores, int(quota) / int(period))
        for limit in ("memory.max", "memory/memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                memory = min(memory, int(Path("/sys/fs/cgroup", limit).read_text()) >> 20)
        return cls(cores, memory)

    def workers_for(self, scenarios: Sequence[Appetite]) -> int:
        """Return as many as the cores and the memory can feed, and as have enough to do."""
        by_cores = math.ceil(self.cores * max(each.workers_per_core for each in scenarios))
        by_memory = self.mebibytes // max(each.mebibytes for each in scenarios)
        by_work = int(math.fsum(1 / each.scenarios_per_worker for each in scenarios))
        return max(1, min(by_cores, by_memory, by_work))


@dataclass(frozen=True)
class Workers(Options):
    workers: str | None = option(
        "N",
        "run N scenarios at once (default: `auto`, as many as the cores and the memory allow)",
        options.workers,
        flag="-n",
    )
    tx: tuple[str, ...] = repeatable(
        "SPEC", "run scenarios on another machine, named as for pytest-xdist's --tx"
    )

    def count(self, scenarios: Sequence[Appetite]) -> int:
        """Return how many processes to start. With 0, the scenarios run in this one."""
        if self.workers not in (None, "auto"):
            return int(self.workers)
        fitting = Capacity.of_this_machine().workers_for(scenarios)
        return fitting if fitting > 1 else 0

    def in_guest(self) -> Self:
        """An emulated CPU is too slow to leave any waits for a second worker to fill."""
        return replace(self, workers=self.workers or "0")
