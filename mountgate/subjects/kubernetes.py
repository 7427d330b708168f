"""--kubernetes and --kubelet: the real kubelet, and a release's kubeadm."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mountgate import programs
from mountgate.drivers.kubelet import releases
from mountgate.drivers.protocol import PROFILES
from mountgate.errors import UsageError
from mountgate.options import option
from mountgate.sandbox.layout import KUBELET_ROOT
from mountgate.subjects.kind import GuestNeeds, Kind, Subject
from mountgate.subjects.surroundings import Surroundings
from mountgate.subjects.teardown_command import TeardownCommandKind

_CYCLES = 3
"""A sync takes a second, since the kubelet relists its containers between any two."""
_SHIMS = ("containerd-shim", "containerd-shim-runc-v2")


@dataclass(frozen=True)
class KubernetesKind(Kind):
    profiles = PROFILES

    kubelet: str | None = option("DIR", "a directory with kubelet, kube-apiserver and etcd")
    kubernetes: str | None = option("VERSION", "a real release, such as 1.34, installed on demand")

    def subjects(self, surroundings: Surroundings) -> list[Subject]:
        found = []
        if self.kubelet:
            found.append(_kubelet(releases.own_build(self.kubelet), surroundings))
        if self.kubernetes:
            if surroundings.kubelet_root != KUBELET_ROOT:
                raise UsageError(f"--kubernetes: kubeadm reset knows no root but {KUBELET_ROOT}.")
            directory = releases.install(self.kubernetes)
            reset = TeardownCommandKind(shlex.join([f"{directory}/kubeadm", "reset", "-f"]))
            kubelet = replace(_kubelet(directory, surroundings), profiles=("writer", "mounts"))
            found += [
                replace(part, option="--kubernetes", title=f"Kubernetes {self.kubernetes}")
                for part in (kubelet, *reset.subjects(surroundings))
            ]
        return found

    def pinned(self) -> Self:
        return replace(self, kubernetes=self.kubernetes and releases.resolve(self.kubernetes))

    @property
    def runs_kubelet(self) -> bool:
        return bool(self.kubelet or self.kubernetes)

    def guest_needs(self) -> GuestNeeds:
        if not self.runs_kubelet:
            return GuestNeeds()
        programs.require("The real kubelet needs a container runtime", programs.RUNTIME)
        files = list(filter(None, map(programs.find, (*programs.RUNTIME, *_SHIMS))))
        if not self.kubernetes:
            own = [os.path.abspath(f"{self.kubelet}/{name}") for name in releases.DAEMONS]
            return GuestNeeds(files + own)
        directory = releases.install(self.kubernetes)
        files += [str(directory / name) for name in (*releases.DAEMONS, "kubeadm")]
        return GuestNeeds(files, {"MOUNTGATE_CACHE": str(directory.parents[2])})


def _kubelet(directory: Path, surroundings: Surroundings) -> Subject:
    from mountgate.drivers.kubelet.driver import Kubelet  # It brings in ssl and tarfile.

    title, driver = f"{directory}/kubelet", Kubelet(directory)
    return Subject("--kubelet", title, None, driver, surroundings, cgroups=True, cycles=_CYCLES)
