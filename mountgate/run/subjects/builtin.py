"""--sut: the reference, and the models of real releases."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mountgate.builtin import csi_plugin, models
from mountgate.builtin.csi.disks import LINKS
from mountgate.builtin.driver import Builtin
from mountgate.csi import volume_file
from mountgate.csi.shares import server
from mountgate.csi.source import VolumeFile
from mountgate.csi.subject import OWN_ROOT, Deployment, PluginSubject
from mountgate.locations import SUITE
from mountgate.node.nfs import kernel_server
from mountgate.options import repeatable
from mountgate.teardown.options import TeardownSettings
from mountgate.trial.subject import Appetite, Reference, Subject, SubjectOptions
from mountgate.trial.surroundings import Surroundings

_MANIFESTS = SUITE / "fixtures" / "manifests"


@dataclass(frozen=True)
class BuiltinOptions(SubjectOptions):
    sut: tuple[str, ...] = repeatable(
        "NAME", f"an implementation that comes with mountgate: {', '.join(models.MODELS)}"
    )

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        return [each for name in self.sut for each in _subjects(name, surroundings)]


def _subjects(name: str, surroundings: Surroundings) -> Iterator[Subject]:
    model = models.find(name)
    profiles = [profile for profile in model.profiles if profile != "csi"]
    driver = Builtin(
        model.title,
        profiles,
        model.flaws,
        fixed_root=surroundings.kubelet_root if model.has_fixed_root else None,
        teardown_dirs=surroundings.of(TeardownSettings).teardown_dir,
    )
    node = Subject(
        f"--sut {name}",
        model.title,
        driver,
        surroundings,
        profiles,
        appetite=Appetite(scenarios_per_worker=50),
        is_builtin=True,
        runs_in_reference=True,
    )
    yield node
    if "csi" in model.profiles:
        yield PluginSubject(
            node.option,
            node.title,
            Builtin(own_root=OWN_ROOT),
            surroundings,
            modules=(csi_plugin.__name__,),
            appetite=node.appetite,
            is_builtin=True,
            runs_in_reference=True,
            plugin=_plugin(model.flaws),
            disk_plugin=_plugin(model.flaws, disks=True),
            share_plugin=_share_plugin(model.flaws),
        )


def with_flaw(reference: Subject, flaw: str) -> Subject:
    if isinstance(reference, PluginSubject):
        return replace(
            reference,
            plugin=_plugin([flaw]),
            disk_plugin=_plugin([flaw], disks=True),
            share_plugin=_share_plugin([flaw]),
        )
    return replace(reference, driver=Builtin(flaws=[flaw]))


def _plugin(flaws: Sequence[str], *, disks: bool = False) -> Deployment:
    """Return a reference CSI plugin with these flaws, and the volumes that it is asked for."""
    return Deployment(partial(csi_plugin.main, flaws, disks), _volumes(disks))


def _share_plugin(flaws: Sequence[str]) -> Deployment:
    protocol = "nfs" if kernel_server.is_available() else "cifs"
    plugin = Deployment(partial(csi_plugin.main, flaws, shares=True), _share_volumes(protocol))
    return server.added_to(plugin, protocol)


@functools.cache
def _share_volumes(protocol: str) -> VolumeFile:
    name = {"cifs": "csi-shares.yaml", "nfs": "csi-nfs-shares.yaml"}[protocol]
    file = volume_file.read(str(_MANIFESTS / name))
    return replace(file, sources={"share": file.sources["persistent"]})


@functools.cache
def _volumes(disks: bool) -> VolumeFile:
    if disks:
        return volume_file.read(str(_MANIFESTS / "csi-disks.yaml"), (f"{LINKS}/{{handle}}",))
    return volume_file.read(str(_MANIFESTS / "csi-volumes.yaml"))
