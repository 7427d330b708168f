"""Turn API objects into the payload of a volume."""

import base64
import json
import math
import os
import posixpath
import re
import time
from fractions import Fraction

from msgspec.structs import replace

from mountgate.builtin.payload import Cluster, FileSet, OperationError, PayloadFile
from mountgate.kube.manifest.objects import (
    ConfigMap,
    ContainerSpec,
    DownwardItem,
    Item,
    MountSpec,
    ObjectSource,
    PodObject,
    Quantity,
    ResourceFieldRef,
    Secret,
    TokenSource,
    Variable,
    VolumeProjection,
    VolumeSpec,
)

_VARIABLE = r"\$\((\w+)\)"
_SUFFIXES = {"": Fraction(1), "m": Fraction(1, 1000)}
_SUFFIXES |= {suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", 1)}
_SUFFIXES |= {f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", 1)}


def quantity(value: Quantity) -> Fraction:
    match = re.fullmatch(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)([A-Za-z]*)", str(value))
    if not match or match[2] not in _SUFFIXES:
        raise OperationError(f"{value!r} is not a quantity")
    return Fraction(match[1]) * _SUFFIXES[match[2]]


class Projector:
    def project(self, cluster: Cluster, pod: PodObject, volume: VolumeSpec) -> FileSet:
        files: dict[str, PayloadFile] = {}
        for projection in self.projections(volume):
            for path, data, mode in self.entries(cluster, pod, projection):
                files[posixpath.normpath(path)] = PayloadFile(data, self.mode(volume, mode))
            if token := projection.service_account_token:
                access = self.token_access(pod, self.mode(volume, None))
                files[posixpath.normpath(token.path)] = PayloadFile(self.token(pod, token), *access)
        return FileSet(files, pod.spec.security_context.fs_group)

    def projections(self, volume: VolumeSpec) -> list[VolumeProjection]:
        return volume.projections

    def mode(self, volume: VolumeSpec, own: int | None) -> int:
        return (volume.default_mode or 0) if own is None else own

    def entries(
        self, cluster: Cluster, pod: PodObject, projection: VolumeProjection
    ) -> list[tuple[str, bytes, int | None]]:
        if downward := projection.downward_api:
            return [
                (item.path, self.field(pod, item).encode(), item.mode) for item in downward.items
            ]
        if (source := projection.secret or projection.config_map) is None:
            return []
        kind = "Secret" if projection.secret else "ConfigMap"
        found = self.find(cluster, kind, pod.metadata.namespace, source.object_name)
        if found is None:
            self.tolerate_absence(source, f"{kind} {source.object_name}")
            return []
        content = self.content(found)
        items = self.items(source, content)
        for key in (item.key for item in items if item.key not in content):
            self.tolerate_absence(source, f"key {key} of {kind} {source.object_name}")
        return [(item.path, content[item.key], item.mode) for item in items if item.key in content]

    def find(
        self, cluster: Cluster, kind: str, namespace: str, name: str
    ) -> Secret | ConfigMap | None:
        found = cluster.get((kind, namespace, name))
        return None if isinstance(found, PodObject) else found

    def content(self, found: Secret | ConfigMap) -> dict[str, bytes]:
        return found.content

    def items(self, source: ObjectSource, content: dict[str, bytes]) -> list[Item]:
        return source.items or [Item(key=key, path=key) for key in content]

    def tolerate_absence(self, source: ObjectSource, what: str) -> None:
        if not source.optional:
            raise OperationError(f"{what} not found")

    def token(self, pod: PodObject, source: TokenSource) -> bytes:
        """Return an unsigned JWT, which is renewed by a new agent, and after half of its time."""
        issued = int(time.time() - time.time() % (source.expiration_seconds // 2))
        claims = {
            "aud": [source.audience or "mountgate"],
            "jti": str(os.getpid()),
            "iat": issued,
            "exp": issued + source.expiration_seconds,
            "kubernetes.io": {"pod": {"name": pod.metadata.name, "uid": pod.metadata.uid}},
        }
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        return b"".join(base64.urlsafe_b64encode(part).rstrip(b"=") + b"." for part in parts)

    def token_access(self, pod: PodObject, mode: int) -> tuple[int, int]:
        """Return a token's mode and owner. It is private wherever its readers are known."""
        shared = pod.spec.security_context
        own = (each.security_context.run_as_user for each in pod.spec.all_containers)
        users = {shared.run_as_user if user is None else user for user in own}
        owner = users.pop() if len(users) == 1 else None
        return (mode, 0) if owner is None and shared.fs_group is None else (0o600, owner or 0)

    def expanded(self, pod: PodObject, container: ContainerSpec, mount: MountSpec) -> MountSpec:
        """Return the mount with the subPath that its subPathExpr stands for."""
        if not mount.sub_path_expr:
            return mount
        values = {each.name: self.variable(pod, each) for each in container.env}

        def value(reference: re.Match[str]) -> str:
            if not values.get(reference[1]):
                raise OperationError(f"subPathExpr: {reference[1]} has no value")
            return values[reference[1]]

        return replace(mount, sub_path=self.confined(re.sub(_VARIABLE, value, mount.sub_path_expr)))

    def variable(self, pod: PodObject, variable: Variable) -> str:
        field = variable.value_from.field_ref
        return self.field(pod, DownwardItem("", field)) if field else str(variable.value)

    def confined(self, sub_path: str) -> str:
        if sub_path.startswith("/") or ".." in sub_path.split("/"):
            raise OperationError(f"subPath {sub_path} is not a path in its volume")
        return sub_path

    def field(self, pod: PodObject, item: DownwardItem) -> str:
        if item.resource_field_ref:
            return str(self.resource(pod, item.resource_field_ref))
        path = item.field_ref.field_path if item.field_ref else ""
        if match := re.fullmatch(r"metadata\.(labels|annotations)(?:\['(.*)'\])?", path):
            pairs: dict[str, str] = getattr(pod.metadata, match[1])
            if match[2] is not None:
                return pairs.get(match[2], "")
            quoted = {key: json.dumps(value, ensure_ascii=False) for key, value in pairs.items()}
            return "\n".join(f"{key}={quoted[key]}" for key in sorted(quoted))
        if match := re.fullmatch(r"metadata\.(name|namespace|uid)", path):
            return str(getattr(pod.metadata, match[1]))
        raise OperationError(f"a volume cannot hold the field {path!r}")

    def resource(self, pod: PodObject, reference: ResourceFieldRef) -> int:
        """An unset limit reads as 0, since this node has no capacity to fall back on."""
        bound, _, name = reference.resource.partition(".")
        for container in pod.spec.all_containers:
            if container.name == reference.container_name:
                limits, requests = container.resources.limits, container.resources.requests
                amount = (limits if bound == "limits" else limits | requests).get(name, 0)
                return math.ceil(quantity(amount) / (quantity(reference.divisor) or 1))
        raise OperationError(f"container {reference.container_name} not found")
