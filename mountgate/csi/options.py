"""--csi-cmd: an unmodified CSI node plugin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from mountgate.csi import deployment, extra, sidecar, volume_file
from mountgate.csi.shares import server
from mountgate.csi.source import VolumeFile
from mountgate.csi.subject import OWN_ROOT, Deployment, PluginSubject
from mountgate.errors import SetupError, UsageError
from mountgate.kube.kubelet import releases
from mountgate.options import choice, option, repeatable, switch
from mountgate.trial.subject import Appetite, GuestNeeds, Reference, Subject, SubjectOptions
from mountgate.trial.surroundings import Surroundings

_API_SERVER = "1.34.3"


@dataclass(frozen=True)
class CsiOptions(SubjectOptions):
    csi_cmd: str | None = option(
        "CMD", "test a CSI node plugin: CMD starts it, and it listens on $CSI_ENDPOINT"
    )
    csi_volume: str | None = option(
        "FILE", "Kubernetes YAML that describes the volumes to ask that plugin for"
    )
    csi_disk: tuple[str, ...] = repeatable(
        "PATH",
        "give each of those volumes a disk, with a link at PATH, such as "
        "'/dev/disk/by-id/virtio-{handle}'",
    )
    csi_api_server: bool = switch(
        "give the plugin a real API server, with the objects of --csi-volume and of each scenario"
    )
    csi_file_server: str | None = choice(
        server.PROTOCOLS, "play the file server that the plugin mounts its volumes from"
    )
    csi_sidecar_cmd: str | None = option(
        "CMD", "run CMD in each pod before its containers, as the daemon of a FUSE volume"
    )

    def _volumes(self) -> VolumeFile:
        if self.csi_volume:
            return volume_file.read(self.csi_volume, self.csi_disk)
        if self.csi_disk:
            raise UsageError("--csi-disk needs --csi-volume, with a PersistentVolume as a pattern.")
        return VolumeFile()

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        if not (line := self.csi_cmd):
            given = self.as_arguments()[0].partition("=")[0]
            raise UsageError(f"{given} needs --csi-cmd, to say which plugin to test.")
        file = self._volumes()
        if not extra.is_installed():
            raise SetupError(f"--csi-cmd needs mountgate's `csi` extra: {extra.REMEDY}")
        variables = (*surroundings.env, f"CSI_ENDPOINT={deployment.ENDPOINT}")
        plugin = Deployment(replace(surroundings, env=variables).command(line), file)
        if self.csi_api_server:
            from mountgate.csi import api_server  # It brings in ssl and asyncio.

            api_server.validate(file)
            supplier = partial(api_server.ApiServer, releases.install(_API_SERVER), file)
            plugin = plugin._replace(suppliers=(supplier,))
        if self.csi_file_server:
            plugin = server.added_to(plugin, self.csi_file_server)
        if self.csi_sidecar_cmd:
            plugin = sidecar.added_to(plugin, surroundings.command(self.csi_sidecar_cmd))
        driver = reference(own_root=OWN_ROOT)
        # With disks, much of the time goes into waiting for the kernel and for late devices.
        appetite = Appetite(workers_per_core=2 if self.csi_disk else 1)
        if self.csi_api_server:
            appetite = appetite._replace(workers_per_core=1, mebibytes=900)
        return [
            PluginSubject("--csi-cmd", line, driver, surroundings, appetite=appetite, plugin=plugin)
        ]

    def secrets(self) -> Sequence[tuple[str, bytes]]:
        return self._volumes().secrets if self.csi_volume else ()

    def narrowed(self) -> Sequence[str]:
        return [server.stand_in(self.csi_file_server)] if self.csi_file_server else ()

    def combined(self, named: list[Subject]) -> list[Subject]:
        """Beside a plugin, real Kubernetes is not judged: it makes the calls."""
        real = [each for each in named if each.option in ("--kubelet", "--kubernetes")]
        if real and self.csi_sidecar_cmd:
            raise UsageError("--csi-sidecar-cmd cannot be combined with the real kubelet.")
        subjects: list[Subject] = []
        for each in named:
            if real and isinstance(each, PluginSubject):
                title, check = f"{each.title} under {real[0].title}", real[0].check_host
                subjects.append(replace(each, title=title, kubelet=real[0], check_host=check))
            elif each not in real:
                subjects.append(each)
        return subjects

    def guest_needs(self) -> GuestNeeds:
        files = [self.csi_volume] if self.csi_volume else []
        if not self.csi_api_server:
            return GuestNeeds(files)
        return releases.in_guest(_API_SERVER, releases.DAEMONS, files)
