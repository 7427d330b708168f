"""Find a kubelet: a release from conda-forge, or a developer's own build."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mountgate import cache
from mountgate.errors import SetupError, UsageError
from mountgate.kube.kubelet import conda
from mountgate.trial.subject import GuestNeeds

DAEMONS = ("kubelet", "kube-apiserver", "etcd")
UNTAGGED = 999
"""A build from a checkout without tags calls itself 0.0.0, and is taken for the newest."""

OLDEST = 15
"""The first minor version that the driver can run. conda-forge's 1.9 needs Docker."""

_FIRST_WITH_KUBEADM = 17
"""Before that, conda-forge has one package, `kubernetes`, which lacks kubeadm."""
_PREFIX = "kubernetes-"
_ETCD = "etcd 3.4.*"


class Build(NamedTuple):
    directory: Path
    version: str

    @property
    def minor(self) -> int:
        return _minor(self.version)


def _minor(version: str) -> int:
    match = re.match(r"1\.(\d+)", version)
    return int(match[1]) if match else UNTAGGED


def has_kubeadm(version: str) -> bool:
    return _minor(version) >= _FIRST_WITH_KUBEADM


def _in_order(versions: Iterable[str]) -> list[str]:
    numeric = (version for version in versions if re.fullmatch(r"\d+\.\d+\.\d+", version))
    return sorted(numeric, key=lambda version: [int(part) for part in version.split(".")])


def resolve(wanted: str) -> str:
    """The exact version that 1.34 or v1.34.3 stands for."""
    wanted = wanted.removeprefix("v")

    def matching(versions: Iterable[str]) -> list[str]:
        return _in_order(version for version in versions if f"{version}.".startswith(f"{wanted}."))

    installed = cache.directory("conda").glob(f"{_PREFIX}*")
    cached = matching(path.name.removeprefix(_PREFIX) for path in installed)
    if wanted in cached:
        return wanted
    try:
        offered = conda.versions("kubernetes-node") & conda.versions("kubernetes-server")
        bundles = (each for each in conda.versions("kubernetes") if not has_kubeadm(each))
        offered |= {each for each in bundles if _minor(each) >= OLDEST}
    except SetupError:
        if cached:
            return cached[-1]
        raise
    if not offered:
        raise SetupError(
            f"conda-forge has no Kubernetes for {platform.machine()}. Put kubelet, kube-apiserver "
            "and etcd in a directory, and pass that to --kubelet."
        )
    if "." not in wanted or not (found := matching(offered)):
        raise UsageError(
            f"--kubernetes: conda-forge has no {wanted}. It has {', '.join(_in_order(offered))}."
        )
    return found[-1]


def install(version: str) -> Path:
    names = ("kubernetes-node", "kubernetes-server") if has_kubeadm(version) else ("kubernetes",)
    specs = [*(f"{name} =={version}" for name in names), _ETCD]
    return conda.environment(_PREFIX + version, specs) / "bin"


def in_guest(version: str, programs: Iterable[str], other_files: Iterable[str]) -> GuestNeeds:
    """Return what a guest needs to find these programs of a release in its cache."""
    directory = install(version)
    files = [*other_files, *(str(directory / name) for name in programs)]
    return GuestNeeds(files, {"MOUNTGATE_CACHE": str(directory.parents[2])})


def own_build(directory: str) -> Path:
    path = Path(directory).absolute()
    if missing := [name for name in DAEMONS if not os.access(path / name, os.X_OK)]:
        raise UsageError(f"--kubelet: {directory} has no executable {', '.join(missing)}.")
    return path


def identify(directory: Path) -> Build:
    """This runs the kubelet, so call it inside a node."""
    banner = subprocess.check_output([directory / "kubelet", "--version"], text=True)
    return Build(directory, banner.strip().removeprefix("Kubernetes v"))
