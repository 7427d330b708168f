"""A workload as a pod that is safe to run: its own mounts, and stand-ins for all the rest.

Nothing of the original is copied over but what shapes the volumes. So no command, image, host path
or secret value can reach the node.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from mountgate.kernel.mountinfo import is_within
from mountgate.manifest import expected
from mountgate.manifest.inventory import Inventory, Workload
from mountgate.manifest.located import Fields, Place
from mountgate.manifest.objects import Document
from mountgate.replay.volumes import Notice, Volumes

TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"

_KERNEL = ("/dev", "/proc", "/sys")
_FIRST_ID = 1000


class Origin(NamedTuple):
    """What is known of a mount besides what the node is told."""

    place: Place
    implicit: bool = False


def real(path: str) -> str:
    """Where a mount path lands, in an image whose /var/run links to /run, as most do."""
    path = expected.normal(path)
    return path.removeprefix("/var") if is_within(path, "/var/run") else path


def _sub_path(mount: Fields, container: Fields) -> str:
    values = {str(each.get("name")): each.get("value") for each in container.entries("env")}

    def substitute(variable: re.Match[str]) -> str:
        value = values.get(variable[1])
        return (
            value
            if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,99}", value)
            else variable[1]
        )

    return mount.get("subPath") or re.sub(r"\$\((\w+)\)", substitute, mount.get("subPathExpr", ""))


def _located(value: Any, place: Place) -> Any:
    if isinstance(value, dict):
        fields = Fields(place)
        fields.update({key: _located(inner, place) for key, inner in value.items()})
        return fields
    return [_located(inner, place) for inner in value] if isinstance(value, list) else value


class StandIn:
    def __init__(
        self, workload: Workload, inventory: Inventory, scratch: str, has_ids: bool
    ) -> None:
        self.workload = workload
        self.has_ids = has_ids
        """Whether the node has users and groups other than root."""
        self.volumes = Volumes(inventory, workload, scratch)
        self.origins: dict[tuple[str, str], Origin] = {}
        """By container and mount path."""
        self.short_lived: set[str] = set()
        """Init containers. Here they run beside the others, but they never see an update."""
        self.security: dict[str, Document] = {}
        """Each container's securityContext, over the pod's."""
        self._gets_token = inventory.gets_token(workload)
        self._ids: dict[object, int] = {0: 0}
        self._originals = {each["name"]: each for each in workload.spec.entries("volumes")}
        for claim in workload.claims:
            self._originals[claim] = self._invented(claim, "persistentVolumeClaim", {})
        containers = (
            self._container(container, is_init)
            for is_init, key in ((True, "initContainers"), (False, "containers"))
            for container in workload.spec.entries(key)
        )
        self._containers = [container for container in containers if container["volumeMounts"]]
        sub_paths = defaultdict(list)
        for mount in (mount for each in self._containers for mount in each["volumeMounts"]):
            sub_paths[mount["name"]].append(mount["subPath"])
        for name, named in sub_paths.items():
            self.volumes.add(self._originals[name], named)

    def user(self, container: str) -> int | str:
        """As the manifest has it. runAsNonRoot alone leaves the choice to the image."""
        security = self.security[container]
        return security.get("runAsUser", "not root" if security.get("runAsNonRoot") else 0)  # type: ignore[no-any-return]

    def _invented(self, name: str, kind: str, source: Document) -> Fields:
        return _located({"name": name, kind: source}, self.workload.spec.place)  # type: ignore[no-any-return]

    def _id(self, original: object) -> int:
        """Small ids, which a user namespace has too. Only sameness and being root matter."""
        return self._ids.setdefault(original, _FIRST_ID + len(self._ids))

    def _container(self, container: Fields, is_init: bool) -> Document:
        name, mounts = container["name"], []
        if is_init and container.get("restartPolicy") != "Always":
            self.short_lived.add(name)
        for mount in container.entries("volumeMounts"):
            path = expected.normal(mount["mountPath"])
            if "hostPath" in self._originals[mount["name"]] and any(
                is_within(path, top) for top in _KERNEL
            ):
                self.volumes.notices.append(
                    Notice(mount.place, f"The hostPath on {path} is left out.")
                )
            elif (name, path) not in self.origins:
                own = {"mountPath": path, "subPath": _sub_path(mount, container)}
                mounts.append(mount.only("name", "readOnly") | own)
                self.origins[name, path] = Origin(mount.place)
        mounts += self._implicit_mounts(name, [mount["mountPath"] for mount in mounts])
        security = self.workload.spec.section("securityContext") | container.section(
            "securityContext"
        )
        self.security[name] = security
        ids = {
            "runAsUser": self._id(self.user(name)),
            "runAsGroup": self._id(security.get("runAsGroup", 0)),
        }
        return {
            "name": name,
            "volumeMounts": mounts,
            "securityContext": ids if self.has_ids else {},
        }

    def _implicit_mounts(self, container: str, paths: list[str]) -> Iterator[Document]:
        """What Kubernetes mounts unasked. It matters only where it lands inside another mount."""
        token = {"sources": [{"serviceAccountToken": {"path": "token"}}]}
        additions = {
            "/etc/hosts": self._invented("kubelet-etc-hosts", "hostPath", {"type": "File"})
        }
        if self._gets_token:
            additions[TOKEN] = self._invented("kube-api-access", "projected", token)
        for target, volume in additions.items():
            outer = max(
                (path for path in paths if is_within(real(target), real(path))), key=len, default=""
            )
            if outer and real(outer) != real(target):
                self._originals.setdefault(volume["name"], volume)
                self.origins[container, target] = Origin(
                    self.origins[container, outer].place, implicit=True
                )
                yield {"name": volume["name"], "mountPath": target, "subPath": ""}

    def pod(self, version: int) -> Document:
        security, groups = self.workload.spec.section("securityContext"), Document()
        if self.has_ids:
            groups = {key: self._id(value) for key, value in security.only("fsGroup").items()}
            groups["supplementalGroups"] = [*map(self._id, security.get("supplementalGroups", ()))]
        spec = {
            "containers": self._containers,
            "volumes": self.volumes.specs,
            "securityContext": groups,
        }
        metadata = {"name": "replayed", "annotations": self.volumes.annotations(version)}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
