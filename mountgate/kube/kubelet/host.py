"""Tell which kubelets can work with this host's containerd and cgroups."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mountgate import programs
from mountgate.errors import SetupError
from mountgate.kube.kubelet import releases


def required_programs(oci_runtime: str | None) -> list[str]:
    """Return their names, or raise if one is missing."""
    names = ["containerd", "ctr", oci_runtime or "runc", "busybox"]
    programs.require("The real kubelet needs a container runtime", names)
    return names


def with_runtime(oci_runtime: str | None) -> str:
    """Return the end of a title."""
    return f" with {os.path.basename(oci_runtime)}" if oci_runtime else ""


class Limit(NamedTuple):
    cause: str
    first: int = releases.OLDEST
    last: int | None = None

    def admits(self, minor: int) -> bool:
        is_too_new = self.last is not None and self.last < minor != releases.UNTAGGED
        return not is_too_new and (minor >= self.first or self.first == releases.OLDEST)


class Host(NamedTuple):
    containerd: tuple[int, ...]
    """Its major and minor version. Empty if it does not say."""
    has_only_cgroup_v2: bool

    @classmethod
    def this_one(cls) -> "Host":
        """This runs containerd, so call it inside a node."""
        program = programs.find("containerd")
        banner = subprocess.check_output([program, "--version"], text=True) if program else ""
        match = re.search(r" v?(\d+)\.(\d+)", banner)
        version = tuple(map(int, match.groups())) if match else ()
        return cls(version, os.path.exists("/sys/fs/cgroup/cgroup.controllers"))

    def __str__(self) -> str:
        return f"{self._runtime} and cgroup {'v2' if self.has_only_cgroup_v2 else 'v1'}"

    @property
    def _runtime(self) -> str:
        return f"containerd {'.'.join(map(str, self.containerd))}".rstrip()

    def _limits(self) -> Iterator[Limit]:
        if self.containerd >= (2,):
            yield Limit(f"{self._runtime}, which has dropped CRI v1alpha2", first=23)
        elif self.containerd >= (1, 6):
            yield Limit(f"{self._runtime}, since it needs containerd 2", last=37)
        elif self.containerd:
            yield Limit(f"{self._runtime}, which lacks CRI v1", last=25)
        if self.has_only_cgroup_v2:
            yield Limit("cgroup v2", first=19)

    @property
    def runnable(self) -> str:
        """The words for the kubelets that can run here."""
        first = max((limit.first for limit in self._limits()), default=releases.OLDEST)
        last = min((limit.last for limit in self._limits() if limit.last), default=None)
        return f"1.{first} to 1.{last}" if last else f"1.{first} and later"

    def obstacle(self, build: releases.Build) -> str | None:
        for limit in self._limits():
            if not limit.admits(build.minor):
                instead = ", or test only `kubeadm reset` with -k teardown"
                return (
                    f"Kubelet {build.version} cannot work with this host's {limit.cause}. Choose "
                    f"from {self.runnable}{instead if releases.has_kubeadm(build.version) else ''}."
                )
        return None


def survey(oci_runtime: str | None = None) -> Host:
    """Raise unless some kubelet can run here. Call it inside a node that has asked for cgroups."""
    required_programs(oci_runtime)
    programs.static_busybox()
    if oci_runtime:
        done = subprocess.run([oci_runtime, "--version"], capture_output=True, text=True)
        if done.returncode:
            raise SetupError(f"`{oci_runtime} --version` fails: {done.stderr.strip()}")
    if not os.path.ismount("/sys/fs/cgroup"):
        raise SetupError("The real kubelet needs cgroups: use sudo, on Linux 4.6 or later.")
    return Host.this_one()


def check(directory: Path, oci_runtime: str | None) -> None:
    """Do as `survey` does, for the kubelet in a directory."""
    if obstacle := survey(oci_runtime).obstacle(releases.identify(directory)):
        raise SetupError(obstacle)
