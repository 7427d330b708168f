"""--kubernetes and --kubelet: the real kubelet, and a release's kubeadm."""

import os
import shlex
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from mountgate import programs
from mountgate.errors import UsageError
from mountgate.kube.kubelet import host, releases
from mountgate.node.sandbox.layout import KUBELET_ROOT
from mountgate.node.stepping import stepper
from mountgate.options import option
from mountgate.teardown.options import TeardownOptions
from mountgate.trial.subject import Appetite, GuestNeeds, Reference, Subject, SubjectOptions
from mountgate.trial.surroundings import Surroundings

_CYCLES = 3
"""A sync takes a second, since the kubelet relists its containers between any two."""
_APPETITE = Appetite(workers_per_core=4, mebibytes=900, scenarios_per_worker=3)
"""Between any two syncs it is idle. The memory is that of two nodes: one shared, and one fresh."""
_USUAL = "1.34"
_SHIMS = ("containerd-shim", "containerd-shim-runc-v2")


@dataclass(frozen=True)
class KubernetesOptions(SubjectOptions):
    kubelet: str | None = option(
        "DIR", "your build of the kubelet: a directory with kubelet, kube-apiserver and etcd"
    )
    kubernetes: str | None = option(
        "VERSION", "a Kubernetes release, such as 1.34, which is downloaded if need be"
    )
    oci_runtime: str | None = option(
        "PATH", f"use this in place of runc, under --kubelet or --kubernetes (default: {_USUAL})"
    )

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        found = []
        if self.kubelet:
            found.append(self._kubelet(releases.own_build(self.kubelet), surroundings))
        if self.kubernetes:
            has_kubeadm = releases.has_kubeadm(self.kubernetes)
            if has_kubeadm and surroundings.kubelet_root != KUBELET_ROOT:
                raise UsageError(
                    f"--kubernetes: `kubeadm reset` only cleans {KUBELET_ROOT}, "
                    "so leave out --kubelet-root."
                )
            directory = releases.install(self.kubernetes)
            reset = TeardownOptions(shlex.join([f"{directory}/kubeadm", "reset", "-f"]))
            kubelet = replace(self._kubelet(directory, surroundings), profiles=("writer", "mounts"))
            title = f"Kubernetes {self.kubernetes}{host.with_runtime(self.oci_runtime)}"
            parts = (
                [kubelet, *reset.subjects(surroundings, reference)] if has_kubeadm else [kubelet]
            )
            found += [replace(part, option="--kubernetes", title=title) for part in parts]
        return found

    def pinned(self) -> Self:
        runtime, release = self.oci_runtime, self.kubernetes
        if runtime:
            if not (found := programs.find(runtime)):
                raise UsageError(f"--oci-runtime: {runtime} is not an executable file.")
            runtime, release = os.path.abspath(found), release or (None if self.kubelet else _USUAL)
        return replace(self, kubernetes=release and releases.resolve(release), oci_runtime=runtime)

    @property
    def runs_kubelet(self) -> bool:
        return bool(self.kubelet or self.kubernetes or self.oci_runtime)

    def guest_needs(self) -> GuestNeeds:
        if not self.runs_kubelet:
            return GuestNeeds()
        needed = host.required_programs(self.oci_runtime)
        files = list(filter(None, map(programs.find, (*needed, *_SHIMS))))
        if not self.kubernetes:
            own = [os.path.abspath(f"{self.kubelet}/{name}") for name in releases.DAEMONS]
            return GuestNeeds(files + own)
        kubeadm = ["kubeadm"] if releases.has_kubeadm(self.kubernetes) else []
        return releases.in_guest(self.kubernetes, (*releases.DAEMONS, *kubeadm), files)

    def narrowed(self) -> list[str]:
        if self.kubernetes and not releases.has_kubeadm(self.kubernetes):
            return [f"conda-forge has no kubeadm {self.kubernetes}, so that was not tested."]
        return []

    def _kubelet(self, directory: Path, surroundings: Surroundings) -> Subject:
        from mountgate.kube.kubelet.driver import Kubelet  # It brings in ssl and tarfile.

        return Subject(
            "--kubelet",
            f"{directory}/kubelet",
            Kubelet(directory, self.oci_runtime),
            surroundings,
            cgroups=True,
            cycles=_CYCLES,
            appetite=_APPETITE,
            start_patience=4,
            stepped_driver=Kubelet(directory, self.oci_runtime, stepper.join),
            check_host=partial(host.check, directory, self.oci_runtime),
        )
