"""Where each container of a pod has which volume."""

import posixpath
from functools import cached_property

from mountgate.commands.replay.advice import Advice
from mountgate.commands.replay.commands import Commands
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.paths import normal, real
from mountgate.commands.replay.variables import Variables
from mountgate.commands.replay.volumes import MOST_FILES, Volumes, WorkloadFile, WorkloadVolume
from mountgate.kube.manifest import validate
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Fields
from mountgate.kube.manifest.workloads import Workload
from mountgate.node.kernel.mountinfo import is_within

_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"


class WorkloadMount:
    def __init__(
        self, container: "WorkloadContainer", volume: WorkloadVolume, path: str, written: Fields
    ) -> None:
        """`written` is the mount as the manifest has it, and empty for one that Kubernetes adds."""
        self.container, self.layout, self.volume = container, container.layout, volume
        self.path, self.written, self.place = path, written, written.place
        self.is_implicit = not written
        self.is_read_only: bool = volume.is_read_only or written.get("readOnly", False)
        name = written.get("subPath", "")
        if expression := written.get("subPathExpr"):
            name = container.variables.expand(expression)
        if name:
            name = posixpath.normpath(name)
            if name == "." or (volume.from_api and is_within(name, "..data")):
                name = name.partition("/")[2]
        self.sub_path: str | None = name
        """None if only the cluster can expand it."""

    @cached_property
    def outer(self) -> "WorkloadMount | None":
        return self.container.holder(posixpath.dirname(real(self.path)))

    @property
    def is_file(self) -> bool:
        """Tell whether it is known to be one."""
        return self.sub_path in self.volume.files if self.sub_path else self.volume.is_host_file

    @property
    def is_absent(self) -> bool:
        """Tell whether its subPath names what an API volume lacks."""
        volume, name = self.volume, self.sub_path
        is_there = name in volume.files or name in volume.directories
        return volume.from_api and name is not None and not is_there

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

    def earlier_writers(self) -> list["WorkloadMount"]:
        """Return the writable mounts of its volume in the containers that start before its own."""
        writable = (each for each in self.layout.uses[self.volume] if not each.is_read_only)
        return [each for each in writable if each.container.number < self.container.number]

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


class WorkloadContainer:
    def __init__(self, layout: "WorkloadLayout", number: int, written: Fields) -> None:
        """They are numbered in the order in which they start."""
        spec = layout.workload.spec
        self.layout, self.number = layout, number
        self.name: str = written["name"]
        self.is_init = number < len(spec.listed("initContainers"))
        self.is_lasting = not self.is_init or written.get("restartPolicy") == "Always"
        self.security = spec.section("securityContext") | written.section("securityContext")
        # runAsNonRoot alone leaves the choice to the image.
        default_user = "not root" if self.security.get("runAsNonRoot") else 0
        self.user: object = self.security.get("runAsUser", default_user)
        self.commands = Commands(written)
        self.variables = Variables(written, layout.workload, layout.pod_name, layout.inventory)
        self.mounts: list[WorkloadMount] = []
        self.by_path: dict[str, WorkloadMount] = {}
        for mount in written["volumeMounts"]:
            self._add(layout.volumes[mount["name"]], normal(mount["mountPath"]), mount)
        log = str(written.get("terminationMessagePath") or "/dev/termination-log")
        for path in ("/etc/hosts", normal(log), _TOKEN):
            self._add_implicit(path)

    def _add(self, volume: WorkloadVolume, path: str, written: Fields) -> None:
        self.mounts.append(WorkloadMount(self, volume, path, written))
        self.by_path[real(path)] = self.mounts[-1]

    def _add_implicit(self, path: str) -> None:
        """What Kubernetes mounts unasked matters only where it lands inside another mount."""
        layout, outer = self.layout, self.holder(path)
        if not outer or real(outer.path) == real(path):
            return
        if path != _TOKEN:
            volume = layout.volumes.invented("kubelet-own-file", "hostPath", type="File")
            self._add(volume, path, Fields(outer.place))
        elif layout.inventory.gets_token(layout.workload):
            volume = layout.volumes.invented("kubelet-own-token", "projected", path="token")
            self._add(volume, path, Fields(outer.place))

    def holder(self, path: str) -> WorkloadMount | None:
        """Return the mount that a path lies on."""
        path = real(path)
        while path != "/" and path not in self.by_path:
            path = posixpath.dirname(path)
        return self.by_path.get(path) if path != "/" else None


class WorkloadLayout:
    def __init__(self, workload: Workload, pod_name: str | None, inventory: Inventory) -> None:
        self.workload, self.pod_name, self.inventory = workload, pod_name, inventory
        self.volumes = Volumes(workload, inventory)
        self.containers = [
            WorkloadContainer(self, number, written)
            for number, written in enumerate(validate.containers_of(workload.spec))
            if written.get("volumeMounts")
        ]
        self.mounts = [mount for container in self.containers for mount in container.mounts]
        self.uses: dict[WorkloadVolume, list[WorkloadMount]] = {}
        for mount in self.mounts:
            self.uses.setdefault(mount.volume, []).append(mount)
        for volume, mounts in self.uses.items():
            volume.expect(mount.sub_path for mount in mounts if mount.sub_path)
        count = 0
        for mount in self.mounts:
            if (count := count + len(mount.volume.asked)) > MOST_FILES:
                raise mount.place.refusal(f"This pod mounts more than {MOST_FILES:,} files.")
