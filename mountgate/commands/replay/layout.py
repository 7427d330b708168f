"""Where each container of a pod has which volume."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mountgate.commands.replay.advice import Advice
from mountgate.commands.replay.commands import Commands
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.paths import normal, real
from mountgate.commands.replay.variables import Variables
from mountgate.commands.replay.volumes import MOST_FILES, Volumes, WorkloadFile, WorkloadVolume
from mountgate.kube.manifest import validate
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.workloads import Workload
from mountgate.node.kernel.mountinfo import is_within

_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"


@dataclass(eq=False)
class WorkloadMount:
    container: "WorkloadContainer" = field(repr=False)
    volume: WorkloadVolume
    path: str
    written: Fields
    """As the manifest has it. For a mount that Kubernetes adds it is empty."""
    sub_path: str | None = ""
    """None if only the cluster can expand it."""

    @property
    def place(self) -> Location:
        return self.written.place

    @property
    def is_implicit(self) -> bool:
        return not self.written

    @property
    def is_read_only(self) -> bool:
        return self.volume.is_read_only or self.written.get("readOnly", False)

    @property
    def is_file(self) -> bool:
        """Tell whether it is known to be one."""
        return self.sub_path in self.volume.files if self.sub_path else self.volume.is_host_file

    @property
    def is_absent(self) -> bool:
        """Tell whether its subPath names what an API volume lacks."""
        volume, name = self.volume, self.sub_path
        return (
            volume.from_api
            and name is not None
            and name not in volume.files
            and name not in volume.directories
        )

    @cached_property
    def files(self) -> list[tuple[str, WorkloadFile]]:
        """What it is to show, by the path in the container."""
        if (top := self.sub_path) is None:
            return []
        return [
            (posixpath.normpath(f"{self.path}/{file.path[len(top) :]}"), file)
            for file in self.volume.asked
            if not top or is_within(file.path, top)
        ]

    def in_volume(self, path: str) -> str:
        """Return where a path beneath this mount is in its volume."""
        below = real(path).removeprefix(real(self.path))
        return f"{self.sub_path or ''}{below}".strip("/")

    def fault(
        self, kind: str, message: str, advice: Advice, path: str = "", about: str = ""
    ) -> WorkloadFault:
        name = self.container.name
        return WorkloadFault(
            kind, name, path or self.path, self.place, message, advice, self.volume.name, about
        )

    def cannot_start(self, reason: str, advice: Advice, about: str = "") -> WorkloadFault:
        message = f"The container cannot start: {reason}."
        return self.fault("cannot-start", message, advice, about=about)


@dataclass(eq=False)
class WorkloadContainer:
    written: Fields
    is_init: bool
    security: dict[str, Any]
    """Its securityContext, over the pod's."""
    variables: Variables
    mounts: list[WorkloadMount] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.written["name"])

    @property
    def is_lasting(self) -> bool:
        return not self.is_init or self.written.get("restartPolicy") == "Always"

    @property
    def user(self) -> object:
        """runAsNonRoot alone leaves the choice to the image."""
        return self.security.get(
            "runAsUser", "not root" if self.security.get("runAsNonRoot") else 0
        )

    @cached_property
    def commands(self) -> Commands:
        return Commands(self.written)

    @cached_property
    def by_path(self) -> dict[str, WorkloadMount]:
        return {real(mount.path): mount for mount in self.mounts}

    def holder(self, path: str) -> WorkloadMount | None:
        """Return the mount that a path lies on."""
        path = real(path)
        while path != "/" and path not in self.by_path:
            path = posixpath.dirname(path)
        return self.by_path.get(path) if path != "/" else None

    def outer(self, inner: WorkloadMount) -> WorkloadMount | None:
        return self.holder(posixpath.dirname(real(inner.path)))


class WorkloadLayout:
    def __init__(self, workload: Workload, pod_name: str | None, inventory: Inventory) -> None:
        self.workload, self.inventory = workload, inventory
        self.volumes = Volumes(workload, inventory)
        self.containers: list[WorkloadContainer] = []
        """In the order in which they start."""
        spec = workload.spec
        for number, written in enumerate(validate.containers_of(spec)):
            if written.get("volumeMounts"):
                security = spec.section("securityContext") | written.section("securityContext")
                variables = Variables(written, workload, pod_name, inventory)
                is_init = number < len(spec.get("initContainers", ()))
                self.containers.append(
                    container := WorkloadContainer(written, is_init, security, variables)
                )
                container.mounts += (self._mount(container, m) for m in written["volumeMounts"])
                self._add_implicit(container)
        for volume, mounts in self.uses.items():
            volume.expect(mount.sub_path for mount in mounts if mount.sub_path)
        count = 0
        for mount in self.mounts():
            if (count := count + len(mount.volume.asked)) > MOST_FILES:
                raise mount.place.refusal(f"This pod mounts more than {MOST_FILES:,} files.")

    def mounts(self) -> Iterator[WorkloadMount]:
        return (mount for container in self.containers for mount in container.mounts)

    @cached_property
    def uses(self) -> dict[WorkloadVolume, list[WorkloadMount]]:
        found: dict[WorkloadVolume, list[WorkloadMount]] = {}
        for mount in self.mounts():
            found.setdefault(mount.volume, []).append(mount)
        return found

    def earlier_writers(self, mount: WorkloadMount) -> list[WorkloadMount]:
        """Return the writable mounts of its volume in the containers that start before its own."""
        earlier = self.containers[: self.containers.index(mount.container)]
        writable = (each for each in self.uses[mount.volume] if not each.is_read_only)
        return [each for each in writable if each.container in earlier]

    def _mount(self, container: WorkloadContainer, written: Fields) -> WorkloadMount:
        volume, name = self.volumes[written["name"]], written.get("subPath", "")
        if expression := written.get("subPathExpr"):
            name = container.variables.expand(expression)
        if name:
            name = posixpath.normpath(name)
            if name == "." or (volume.from_api and is_within(name, "..data")):
                name = name.partition("/")[2]
        return WorkloadMount(container, volume, normal(written["mountPath"]), written, name)

    def _add_implicit(self, container: WorkloadContainer) -> None:
        """What Kubernetes mounts unasked matters only where it lands inside another mount."""
        log = str(container.written.get("terminationMessagePath") or "/dev/termination-log")
        for path in ("/etc/hosts", normal(log), _TOKEN):
            outer = container.holder(path)
            if not outer or real(outer.path) == real(path):
                continue
            if path != _TOKEN:
                volume = self.volumes.invented("kubelet-own-file", "hostPath", type="File")
            elif self.inventory.gets_token(self.workload):
                volume = self.volumes.invented("kubelet-own-token", "projected", path="token")
            else:
                continue
            container.mounts.append(
                mount := WorkloadMount(container, volume, path, Fields(outer.place))
            )
            container.by_path[real(path)] = mount
