"""Unpack the images that the workloads name, and choose what the node needs of each.

That is only what lies on the way to a mount: directories, links, and files without their content.
"""

import stat
from collections.abc import Iterable

from mountgate.commands.replay import paths
from mountgate.commands.replay.images.image import ContainerImage
from mountgate.commands.replay.images.library import Library
from mountgate.commands.replay.layout import implicit_paths
from mountgate.kube.manifest import validate
from mountgate.kube.manifest.workloads import Workload
from mountgate.node.sandbox import image as stand_in
from mountgate.node.sandbox.client import Sandboxes


class Outlines:
    def __init__(self) -> None:
        self.names: dict[ContainerImage, str] = {}
        """What each image is called on the node."""
        self.by_name: dict[str, dict[str, str | bool]] = {}

    def gather(self, workloads: Iterable[Workload], library: Library, sandboxes: Sandboxes) -> None:
        for workload in workloads:
            for container in validate.containers_of(workload.spec):
                library.unpack(name := str(container.get("image", "")), sandboxes)
                if mounts := [each["mountPath"] for each in container.entries("volumeMounts")]:
                    self._add(library.find(name), [*mounts, *implicit_paths(container)])

    def _add(self, image: ContainerImage, mount_paths: list[str]) -> None:
        if image.files is None:
            return
        name = self.names.setdefault(image, f"{stand_in.NAME}-outline-{len(self.names)}")
        outline = self.by_name.setdefault(name, {})
        for path in map(paths.normal, mount_paths):
            for step, file in image.files.on_the_way(path, paths.OF_THE_RUNTIME).items():
                outline[step] = file.text if stat.S_ISLNK(file.mode) else file.is_directory
