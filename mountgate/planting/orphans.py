"""Plant the directories of pods that no longer exist, under a live node's root."""

import shutil
from dataclasses import dataclass, field

from mountgate.kernel import mountinfo, mounts, syscalls
from mountgate.planting import pod_directories, users
from mountgate.planting.plot import Plot
from mountgate.planting.volume import Volume
from mountgate.spec.hazards import Hazards
from mountgate.spec.territory import Territory


@dataclass
class Orphans(Plot):
    directories: list[str] = field(default_factory=list)

    def new_pod(self, base: str) -> str:
        """Return a pod that sorts before every real one, or after it, by turns."""
        digit = "0f"[len(self.directories) % 2]
        self.directories.append(f"{base}/pods/{digit * 8}-0000-4000-8000-{self.number():012}")
        return self.directories[-1]


def plant(territory: Territory, hazards: Hazards, first_number: int) -> Orphans:
    plot = Orphans(territory, patience=0, _count=first_number)
    for _ in range(2):
        Volume(plot, territory.root, hazards).plant()
    return plot


def remove(plot: Orphans) -> None:
    users.end(plot.obstacles)
    for directory in plot.directories:
        for mount in mountinfo.read().beneath(directory)[:1]:
            mounts.set_propagation(mount.path, syscalls.MS_PRIVATE, recursive=True)
        pod_directories.unmount_all(directory)
        shutil.rmtree(directory, ignore_errors=True)
