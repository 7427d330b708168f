"""Where each container of a pod has which volume."""

import posixpath
from collections.abc import Callable
from functools import cached_property

from mountgate.commands.replay import paths
from mountgate.commands.replay.advice import Advice
from mountgate.commands.replay.commands import Commands
from mountgate.commands.replay.contents import ContainerContents
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.images.files import ImageFile
from mountgate.commands.replay.images.image import ContainerImage
from mountgate.commands.replay.paths import normal
from mountgate.commands.replay.scripts.conditions import Found
from mountgate.commands.replay.users import ContainerUser
from mountgate.commands.replay.variables import Variables
from mountgate.commands.replay.volumes import MOST_FILES, Volumes, WorkloadFile, WorkloadVolume
from mountgate.kube.manifest import validate
from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Fields
from mountgate.kube.manifest.workloads import Workload
from mountgate.node.kernel.mountinfo import is_within

Images = Callable[[str], ContainerImage]

_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"


def implicit_paths(container: Fields) -> list[str]:
    """Return where Kubernetes mounts something unasked."""
    log = str(container.get("terminationMessagePath") or "/dev/termination-log")
    return ["/etc/hosts", normal(log), _TOKEN]


class WorkloadMount:
    def __init__(
        self, container: "WorkloadContainer", volume: WorkloadVolume, path: str, written: Fields
    ) -> None:
        """`written` is the mount as the manifest has it, and empty for one that Kubernetes adds."""
        self.container, self.layout, self.volume = container, container.layout, volume
        self.path, self.written, self.place = path, written, written.place
        self.point = path
        """Where it lands, once the links in the image are followed."""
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
        return self.container.holder(posixpath.dirname(self.point))

    @property
    def is_file(self) -> bool:
        """Tell whether it is known to be one."""
        return self.sub_path in self.volume.files if self.sub_path else self.volume.is_host_file

    @property
    def is_of_unknown_type(self) -> bool:
        """Tell whether it takes more than the input to know if it is a file or a directory."""
        volume = self.volume
        if self.sub_path == "":
            return volume.kind == "hostPath" and not volume.source.get("type")
        if volume.kind == "emptyDir":
            return self.layout.workload.is_custom or bool(self.earlier_writers())
        return not volume.from_api

    @property
    def in_image(self) -> ImageFile | None:
        """What the image has where it lands, unless another mount is in between."""
        is_covered = self.outer or paths.is_of_the_runtime(self.point)
        return None if is_covered else self.container.contents.in_image(self.point)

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
        below = self.container.real(path).removeprefix(self.point)
        return f"{self.sub_path or ''}{below}".strip("/")

    def look(self, path: str) -> Found:
        """Only of an API volume is it known what it holds."""
        volume, name = self.volume, self.in_volume(path)
        if not volume.from_api or self.sub_path is None or self.is_absent or name.startswith(".."):
            return None
        if name in volume.files or name in volume.directories:
            return "file" if name in volume.files else "directory"
        return None if volume.open_ended and "/" not in name else "absent"

    def text(self, path: str) -> str:
        return self.volume.files[self.in_volume(path)].text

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
        self.layout, self.number, self.written = layout, number, written
        self.name: str = written["name"]
        self.image = layout.images(str(written.get("image", "")))
        self.is_init = number < len(spec.listed("initContainers"))
        self.is_lasting = not self.is_init or written.get("restartPolicy") == "Always"
        self.security = spec.section("securityContext") | written.section("securityContext")
        self.user = ContainerUser.of(self.security, self.image)
        self.variables = Variables(written, layout.workload, layout.pod_name, layout.inventory)
        self.mounts = [
            WorkloadMount(self, layout.volumes[mount["name"]], normal(mount["mountPath"]), mount)
            for mount in written.entries("volumeMounts")
        ]
        self.contents = ContainerContents(self.image, self.variables, self.real, self.holder)
        self.by_point: dict[str, WorkloadMount] = {}
        self._covered = [*paths.OF_THE_RUNTIME]
        # A runtime mounts the shortest paths first, and each covers the links beneath it.
        for mount in sorted(self.mounts, key=lambda mount: mount.path.count("/")):
            self._land(mount)
        for path in implicit_paths(written):
            self._add_implicit(path)

    def _land(self, mount: WorkloadMount) -> None:
        mount.point = self.real(mount.path)
        self.by_point[mount.point] = mount
        if self.image.files and self.image.files.beneath(mount.point):
            self._covered.append(mount.point)

    def _add_implicit(self, path: str) -> None:
        """What Kubernetes mounts unasked matters only where it lands inside another mount."""
        layout, outer = self.layout, self.holder(path)
        if not outer or outer.point == self.real(path):
            return
        if path != _TOKEN:
            volume = layout.volumes.invented("kubelet-own-file", "hostPath", type="File")
        elif layout.inventory.gets_token(layout.workload):
            volume = layout.volumes.invented("kubelet-own-token", "projected", path="token")
        else:
            return
        self.mounts.append(WorkloadMount(self, volume, path, Fields(outer.place)))
        self._land(self.mounts[-1])

    @property
    def has_read_only_root(self) -> bool:
        """Tell whether it can write only to the volumes that we know of."""
        is_read_only = self.security.get("readOnlyRootFilesystem") is True
        return is_read_only and not self.layout.workload.is_custom

    @cached_property
    def commands(self) -> Commands:
        return Commands(self.written, self.image, self.variables, self.contents, self.user.is_root)

    @cached_property
    def configuration(self) -> list[str]:
        """The texts of the ConfigMaps that it mounts."""
        files = (file for mount in self.mounts for _, file in mount.files)
        return [*dict.fromkeys(filter(None, (file.text for file in files)))]

    def real(self, path: str) -> str:
        """Return where a normal path leads."""
        files = self.image.files
        return paths.in_usual_image(path) if files is None else files.resolve(path, self._covered)

    def holder(self, path: str) -> WorkloadMount | None:
        """Return the mount that a path lies on."""
        path = self.real(path)
        while path != "/" and path not in self.by_point:
            path = posixpath.dirname(path)
        return self.by_point.get(path) if path != "/" else None


class WorkloadLayout:
    def __init__(
        self, workload: Workload, pod_name: str | None, inventory: Inventory, images: Images
    ) -> None:
        self.workload, self.pod_name = workload, pod_name
        self.inventory, self.images = inventory, images
        self.volumes = Volumes(workload, inventory)
        self.containers = [
            WorkloadContainer(self, number, written)
            for number, written in enumerate(validate.containers_of(workload.spec))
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
