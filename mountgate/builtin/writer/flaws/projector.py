"""Mistakes in turning objects into a payload."""

import base64
from dataclasses import dataclass, field

from msgspec.structs import replace

from mountgate.builtin.payload import Cluster
from mountgate.builtin.writer.projector import Projector
from mountgate.kube.manifest.objects import (
    ConfigMap,
    ContainerSpec,
    DownwardItem,
    Item,
    MountSpec,
    ObjectSource,
    PodObject,
    ResourceFieldRef,
    Secret,
    TokenSource,
    VolumeProjection,
    VolumeSpec,
)

Found = Secret | ConfigMap | None


class LeavesBase64(Projector):
    """Delivers a secret's values still encoded, as podman 4.3 does."""

    def content(self, found: Secret | ConfigMap) -> dict[str, bytes]:
        if isinstance(found, Secret):
            return {key: base64.b64encode(data) for key, data in found.content.items()}
        return found.content


class IgnoresItems(Projector):
    """Delivers every key under its own name, whatever `items` says."""

    def items(self, source: ObjectSource, content: dict[str, bytes]) -> list[Item]:
        return super().items(replace(source, items=[]), content)


class IgnoresDefaultMode(Projector):
    """Gives 0644 to every file that has no mode of its own (podman#19313)."""

    def mode(self, volume: VolumeSpec, own: int | None) -> int:
        return 0o644 if own is None else own


class IgnoresItemMode(Projector):
    """Lets defaultMode win over an item's own mode."""

    def mode(self, volume: VolumeSpec, own: int | None) -> int:
        return super().mode(volume, None)


class IgnoresNamespace(Projector):
    """Looks up Secrets and ConfigMaps by name alone, in any namespace."""

    def find(self, cluster: Cluster, kind: str, namespace: str, name: str) -> Found:
        namespaces = [key[1] for key in cluster if (key[0], key[2]) == (kind, name)]
        return super().find(cluster, kind, max(namespaces, default=namespace), name)


@dataclass
class RemembersDeletedObjects(Projector):
    """Serves an object from its cache after it has been deleted."""

    cache: Cluster = field(default_factory=dict)

    def find(self, cluster: Cluster, kind: str, namespace: str, name: str) -> Found:
        self.cache |= cluster
        return super().find(self.cache, kind, namespace, name)


class RequiresOptionalObjects(Projector):
    """Refuses to start a pod whose Secret or ConfigMap is missing, although it is `optional`."""

    def tolerate_absence(self, source: ObjectSource, what: str) -> None:
        super().tolerate_absence(replace(source, optional=False), what)


class ToleratesAnyAbsence(Projector):
    """Starts a pod although a Secret, ConfigMap or key that it requires is missing."""

    def tolerate_absence(self, source: ObjectSource, what: str) -> None:
        pass


class ProjectsFirstSourceOnly(Projector):
    """Stops after the first source of a projected volume."""

    def projections(self, volume: VolumeSpec) -> list[VolumeProjection]:
        return volume.projections[:1]


class IgnoresDivisor(Projector):
    """Reports resources in whole units, whatever the divisor."""

    def resource(self, pod: PodObject, reference: ResourceFieldRef) -> int:
        return super().resource(pod, replace(reference, divisor="1"))


class LeavesLabelsUnquoted(Projector):
    """Writes key=value where the format is key="value"."""

    def field(self, pod: PodObject, item: DownwardItem) -> str:
        return super().field(pod, item).replace('"', "")


@dataclass
class FreezesPodMetadata(Projector):
    """Keeps the pod as it was first seen, so edits never reach the downward API."""

    first_seen: dict[str, PodObject] = field(default_factory=dict)

    def field(self, pod: PodObject, item: DownwardItem) -> str:
        return super().field(self.first_seen.setdefault(pod.metadata.uid, pod), item)


class IgnoresSubpathExpr(Projector):
    """Does not read subPathExpr, and so mounts the whole volume."""

    def expanded(self, pod: PodObject, container: ContainerSpec, mount: MountSpec) -> MountSpec:
        return mount


class IgnoresAudience(Projector):
    """Gives every token the API server's audience, whatever the pod asks for."""

    def token(self, pod: PodObject, source: TokenSource) -> bytes:
        return super().token(pod, replace(source, audience=""))


@dataclass
class CachesTokensByAudience(Projector):
    """Gives a pod the token that it has fetched for another."""

    cache: dict[str, bytes] = field(default_factory=dict)

    def token(self, pod: PodObject, source: TokenSource) -> bytes:
        return self.cache.setdefault(source.audience, super().token(pod, source))


class KeepsTokenForRoot(Projector):
    """Gives a token mode 0600 and leaves it owned by root, so the pod's user cannot read it."""

    def token_access(self, pod: PodObject, mode: int) -> tuple[int, int]:
        return 0o600, 0


class LeavesTokenOpen(Projector):
    """Gives a token the volume's defaultMode, although its user is known."""

    def token_access(self, pod: PodObject, mode: int) -> tuple[int, int]:
        return mode, 0


@dataclass
class CachesConfigMaps(Projector):
    """Watches Secrets for changes, and fetches a ConfigMap only once."""

    fetched: dict[str, ConfigMap] = field(default_factory=dict)

    def find(self, cluster: Cluster, kind: str, namespace: str, name: str) -> Found:
        found = super().find(cluster, kind, namespace, name)
        if isinstance(found, ConfigMap):
            return self.fetched.setdefault(found.metadata.uid, found)
        return found
