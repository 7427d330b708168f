"""--sut: the reference, and the models of real releases."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from mountgate.builtin import models
from mountgate.builtin.csi import serve
from mountgate.builtin.driver import Builtin
from mountgate.csi import volume_file
from mountgate.csi.deployment import Deployment
from mountgate.csi.volume_file import VolumeFile
from mountgate.locations import SUITE
from mountgate.options import repeatable
from mountgate.trial.subject import Appetite, Kind, Subject
from mountgate.trial.surroundings import Surroundings


@dataclass(frozen=True)
class BuiltinKind(Kind):
    profiles = models.MODELS["reference"].profiles

    sut: tuple[str, ...] = repeatable("NAME", f"a built-in: {', '.join(models.MODELS)}")

    def subjects(self, surroundings: Surroundings) -> list[Subject]:
        return [subject(name, surroundings) for name in self.sut]


def subject(name: str, surroundings: Surroundings) -> Subject:
    """Return the built-in of this name."""
    model = models.find(name)
    fixed_root = surroundings.kubelet_root if model.has_fixed_root else None
    node = Builtin(
        model.title,
        model.profiles,
        model.flaws,
        fixed_root=fixed_root,
        teardown_dirs=surroundings.teardown_dir,
    )
    return Subject(
        f"--sut {name}",
        model.title,
        model.profiles,
        node,
        surroundings,
        appetite=Appetite(scenarios_per_worker=50),
        is_builtin=True,
        runs_in_reference=True,
        plugin=plugin(model.flaws) if "csi" in model.profiles else None,
    )


def plugin(flaws: Sequence[str]) -> Deployment:
    """Return the reference CSI plugin with these flaws, and the volumes that it is asked for."""
    return Deployment(partial(serve.main, flaws), _volumes())


@functools.cache
def _volumes() -> VolumeFile:
    return volume_file.read(str(SUITE / "fixtures" / "manifests" / "csi-volumes.yaml"))
