"""--csi-cmd: an unmodified CSI node plugin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mountgate import csi
from mountgate.builtin.driver import Builtin
from mountgate.csi import deployment, volume_file
from mountgate.csi.deployment import Deployment
from mountgate.errors import SetupError, UsageError
from mountgate.options import option
from mountgate.trial.subject import GuestNeeds, Kind, Subject
from mountgate.trial.surroundings import Surroundings


@dataclass(frozen=True)
class CsiCommandKind(Kind):
    profiles = ("csi",)

    csi_cmd: str | None = option("CMD", "a CSI node plugin, which listens on $CSI_ENDPOINT")
    csi_volume: str | None = option("FILE", "Kubernetes YAML with the volumes to ask it for")

    def subjects(self, surroundings: Surroundings) -> list[Subject]:
        if not (line := self.csi_cmd):
            raise UsageError("--csi-volume describes the volumes of --csi-cmd, and none is given.")
        file = volume_file.read(self.csi_volume) if self.csi_volume else volume_file.VolumeFile()
        if not csi.is_installed():
            raise SetupError(f"--csi-cmd needs mountgate's `csi` extra: {csi.REMEDY}")
        variables = (*surroundings.env, f"CSI_ENDPOINT={deployment.ENDPOINT}")
        plugin = Deployment(replace(surroundings, env=variables).command(line), file)
        return [Subject("--csi-cmd", line, self.profiles, Builtin(), surroundings, plugin=plugin)]

    def secrets(self) -> Sequence[tuple[str, bytes]]:
        return volume_file.read(self.csi_volume).secrets if self.csi_volume else ()

    def combined(self, named: list[Subject]) -> list[Subject]:
        """Beside a plugin, real Kubernetes is not judged: it makes the calls."""
        real = [each for each in named if each.option in ("--kubelet", "--kubernetes")]
        return [
            replace(each, title=f"{each.title} under {real[0].title}", kubelet=real[0])
            if real and each.option == "--csi-cmd"
            else each
            for each in named
            if each not in real
        ]

    def guest_needs(self) -> GuestNeeds:
        return GuestNeeds([self.csi_volume] if self.csi_volume else [])
