"""Read the volumes that a plugin is asked for from ordinary Kubernetes YAML."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from mountgate.csi.cloud import pattern
from mountgate.csi.cloud.pattern import DiskPattern
from mountgate.csi.messages import Map
from mountgate.csi.source import (
    RESERVED,
    AccessMode,
    CsiSource,
    FsGroupPolicy,
    Lifecycle,
    PodSettings,
    VolumeFile,
    VolumeKind,
)
from mountgate.errors import UsageError
from mountgate.kube.manifest import load
from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.parts import LARGEST_INPUT
from mountgate.kube.manifest.sources import values_of
from mountgate.kube.manifest.workloads import POD_SPECS

T = TypeVar("T")

_SECRET_USES = ("provisioner", "controller-publish", "node-stage", "node-publish", "node-expand")
_QUANTITY = re.compile(r"(\d{1,19}(?:\.\d+)?)(?:([kKMGTPE])(i?))?")


def _field(owner: Fields, key: str, kind: Any, default: T) -> T:
    try:
        return msgspec.convert(owner[key], kind) if key in owner else default
    except msgspec.ValidationError as error:
        hint = " Quote the value." if "Expected `str`" in str(error) else ""
        raise owner.at(key).refusal(f"`{key}`: {error}.{hint}") from None


def _map(owner: Fields, key: str) -> Map:
    section = owner.section(key)
    return {name: _field(section, name, str, "") for name in section}


def _required(owner: Fields, key: str) -> str:
    if not (value := _field(owner, key, str, "")):
        raise owner.at(key).refusal(f"`{key}` is missing.")
    return value


def _name(document: Fields) -> str:
    return _field(document.section("metadata"), "name", str, "")


def _namespace(document: Fields) -> str:
    return _field(document.section("metadata"), "namespace", str, "") or "default"


def _pod_volumes(workload: Fields) -> list[Fields]:
    return workload.section(*POD_SPECS[workload["kind"]]).entries("volumes")


def _for_claim(template: str, claim: Fields) -> str:
    """Fill in the name or the namespace of a Secret in a StorageClass, as the provisioner does."""
    annotations = _map(claim.section("metadata"), "annotations")
    known = {f"pvc.annotations['{key}']": value for key, value in annotations.items()}
    known |= {"pvc.name": _name(claim), "pvc.namespace": _namespace(claim)}
    if volume := _field(claim.section("spec"), "volumeName", str, ""):
        known["pv.name"] = volume
    return re.sub(r"\$\{([^}]*)\}", lambda match: known.get(match[1], match[0]), template)


def _bytes(owner: Fields, key: str) -> int:
    if not (match := _QUANTITY.fullmatch(str(owner.get(key, CsiSource.capacity)))):
        raise owner.at(key).refusal(f"`{key}` must be a quantity, such as 1Gi.")
    power = "KMGTPE".index(match[2].upper()) + 1 if match[2] else 0
    return min(int(float(match[1]) * (1024 if match[3] else 1000) ** power), 2**63 - 1)


def _access_mode(spec: Fields) -> AccessMode:
    modes: list[AccessMode] = _field(spec, "accessModes", list[AccessMode], [])
    return modes[0] if modes else "ReadWriteOnce"


def _is_raw(spec: Fields) -> bool:
    if (mode := _field(spec, "volumeMode", str, "Filesystem")) not in ("Filesystem", "Block"):
        raise spec.at("volumeMode").refusal("`volumeMode` must be Filesystem or Block.")
    return mode == "Block"


class _Reader:
    def __init__(self, documents: Iterable[Fields], disk_paths: tuple[str, ...]) -> None:
        self._disk_paths = disk_paths
        self._documents = list(documents)
        self._secrets = [(each, values_of(each)) for each in self._all("Secret")]

    def _all(self, *kinds: str) -> list[Fields]:
        return [each for each in self._documents if str(each.get("kind")) in kinds]

    def _secret(self, name: str, namespace: str, place: Location) -> Map:
        """Return the Secret of that name: in that namespace, or else in any."""
        if not (named := [pair for pair in self._secrets if _name(pair[0]) == name]):
            remedy = (
                "Add a PersistentVolumeClaim that has what the name refers to (`spec.volumeName` "
                "for ${pv.name})."
                if "${" in name
                else "Add it."
            )
            raise place.refusal(f"The Secret {name!r} is not in this file. {remedy}")
        _, values = min(reversed(named), key=lambda pair: _namespace(pair[0]) != namespace)
        try:
            return {key: value.decode() for key, value in values.items()}
        except UnicodeDecodeError:
            raise place.refusal(f"Secret {name!r} is not UTF-8 text, as CSI requires.") from None

    def _from_csi(self, lifecycle: Lifecycle, csi: Fields, namespace: str = "") -> CsiSource:
        secrets = {}
        for use in _SECRET_USES:
            key = re.sub("-(.)", lambda match: match[1].upper(), use) + "SecretRef"
            if key in csi:
                reference = csi.section(key)
                where = _field(reference, "namespace", str, namespace)
                secrets[use] = self._secret(_required(reference, "name"), where, csi.at(key))
        return CsiSource(
            lifecycle,
            _required(csi, "driver"),
            csi.at("driver"),
            attributes=_map(csi, "volumeAttributes"),
            secrets=secrets,
            fs_type=_field(csi, "fsType", str, ""),
            read_only=_field(csi, "readOnly", bool, False),
        )

    def _static(self, spec: Fields) -> CsiSource:
        access_mode, csi = _access_mode(spec), spec.section("csi")
        source = self._from_csi("persistent", csi)
        return replace(
            source,
            handle=_required(csi, "volumeHandle"),
            mount_flags=_field(spec, "mountOptions", tuple[str, ...], ()),
            access_mode=access_mode,
            read_only=self._is_claimed_read_only(),
            is_attached_read_only=source.read_only,
        )

    def _is_claimed_read_only(self) -> bool:
        """Tell whether the first pod that uses a claim does so read-only."""
        for workload in self._all(*POD_SPECS):
            for volume in _pod_volumes(workload):
                if (key := "persistentVolumeClaim") in volume:
                    return _field(volume.section(key), "readOnly", bool, False)
        return False

    def _publish_context(self, volume: Fields) -> Map:
        """Return it from the VolumeAttachment that names a volume, or else from the first."""

        def names_another(attachment: Fields) -> bool:
            source = attachment.section("spec", "source")
            return source.get("persistentVolumeName") != _name(volume)

        attachment = min(self._all("VolumeAttachment"), key=names_another, default=None)
        status = attachment.section("status") if attachment else Fields(volume.place)
        context: Map = _map(status, "attachmentMetadata")
        for key, text in context.items():
            if problem := pattern.unknown_placeholder(text):
                raise status.section("attachmentMetadata").at(key).refusal(problem)
        return context

    def _on_disks(self, volume: Fields) -> CsiSource:
        spec = volume.section("spec")
        source, capacity = self._static(spec), spec.section("capacity")
        if (size := _bytes(capacity, "storage")) not in pattern.SIZES:
            raise capacity.at("storage").refusal("A disk's capacity must be from 16Mi to 16Ti.")
        if source.fs_type not in ("", *pattern.FILESYSTEMS) and not _is_raw(spec):
            known = ", ".join(pattern.FILESYSTEMS)
            raise (
                spec.section("csi")
                .at("fsType")
                .refusal(f"A disk's `fsType` must be one of {known}.")
            )
        if source.read_only or source.is_attached_read_only or source.access_mode == "ReadOnlyMany":
            raise spec.place.refusal(
                "A pattern for disks must be writable, since each disk is blank at first. Remove "
                "`readOnly` and ReadOnlyMany: mountgate tries read-only disks by itself."
            )
        if len(slots := pattern.first_slots(source.handle)) < pattern.MOST_DISKS:
            place = spec.section("csi").at("volumeHandle")
            raise place.refusal(
                f"mountgate must make {pattern.MOST_DISKS} handles like this one. End it in more "
                "letters or digits, as in vol-001."
            )
        disks = DiskPattern(self._disk_paths, self._publish_context(volume))
        pattern.check_paths(disks, slots)
        return replace(source, capacity=size, disks=disks, is_raw=_is_raw(spec))

    def _persistent(self) -> dict[VolumeKind, CsiSource]:
        volumes = [each for each in self._all("PersistentVolume") if "csi" in each.section("spec")]
        found: dict[VolumeKind, CsiSource] = {}
        if self._disk_paths:
            for source in map(self._on_disks, volumes):
                found.setdefault("raw" if source.is_raw else "disk", source)
            if "disk" in found:
                found["persistent"] = found["disk"]
            return found
        for each in (*volumes, *self._all("PersistentVolumeClaim")[:1]):
            if _is_raw(spec := each.section("spec")):
                raise spec.at("volumeMode").refusal(
                    "A raw block volume needs a disk. Give it as a PersistentVolume, and pass "
                    "--csi-disk."
                )
        sources = [self._static(volume.section("spec")) for volume in volumes]
        sources += map(self._provisioned, self._all("StorageClass"))
        return {"persistent": sources[0]} if sources else {}

    def _provisioned(self, storage_class: Fields) -> CsiSource:
        claim = next(iter(self._all("PersistentVolumeClaim")), Fields(storage_class.place))
        access_mode = _access_mode(claim.section("spec"))
        parameters: Map = _field(storage_class, "parameters", Map, {})
        secrets = {}
        for use in _SECRET_USES:
            own, for_all = f"{RESERVED}{use}-secret", f"{RESERVED}secret"
            key = own if f"{own}-name" in parameters else for_all
            if name := parameters.get(f"{key}-name"):
                place = storage_class.section("parameters").at(f"{key}-name")
                namespace = _for_claim(parameters.get(f"{key}-namespace", ""), claim)
                secrets[use] = self._secret(_for_claim(name, claim), namespace, place)
        return CsiSource(
            "persistent",
            _required(storage_class, "provisioner"),
            storage_class.at("provisioner"),
            parameters={k: v for k, v in parameters.items() if not k.startswith(RESERVED)},
            secrets=secrets,
            fs_type=parameters.get(f"{RESERVED}fstype", ""),
            mount_flags=_field(storage_class, "mountOptions", tuple[str, ...], ()),
            access_mode=access_mode,
            read_only=self._is_claimed_read_only(),
            capacity=_bytes(claim.section("spec", "resources", "requests"), "storage"),
        )

    def _settings(
        self, sources: Mapping[VolumeKind, CsiSource], workload: Fields | None
    ) -> PodSettings:
        settings, drivers = PodSettings(), {source.driver for source in sources.values()}
        for driver in self._all("CSIDriver"):
            if _name(driver) not in drivers:
                continue
            spec = driver.section("spec")
            modes: list[str] = _field(spec, "volumeLifecycleModes", list[str], [])
            for lifecycle in sources:
                mode = "Ephemeral" if lifecycle == "inline" else "Persistent"
                if mode not in (modes or ["Persistent"]):
                    raise spec.at("volumeLifecycleModes").refusal(
                        f"The kubelet needs {mode} in volumeLifecycleModes for this file's volume."
                    )
            tokens = spec.entries("tokenRequests")
            settings = PodSettings(
                _field(spec, "podInfoOnMount", bool, False),
                _field(spec, "attachRequired", bool, True),
                tuple(_field(token, "audience", str, "") for token in tokens),
                fs_group_policy=_field(
                    spec, "fsGroupPolicy", FsGroupPolicy, PodSettings.fs_group_policy
                ),
                tokens_in_secrets=_field(spec, "serviceAccountTokenInSecrets", bool, False),
                republishes=_field(spec, "requiresRepublish", bool, False),
            )
        if workload is None:
            return settings
        pod = workload.section(*POD_SPECS[workload["kind"]])
        return replace(
            settings,
            pod_name=_name(workload) or settings.pod_name,
            namespace=_namespace(workload),
            service_account=_field(pod, "serviceAccountName", str, "") or "default",
            fs_group=_field(pod.section("securityContext"), "fsGroup", int, None),
        )

    def read(self) -> VolumeFile:
        workloads = self._all(*POD_SPECS)
        inline = [
            (workload, self._from_csi("inline", volume.section("csi"), _namespace(workload)))
            for workload in workloads
            for volume in _pod_volumes(workload)
            if "csi" in volume
        ]
        sources: dict[VolumeKind, CsiSource] = {"inline": inline[0][1]} if inline else {}
        sources |= self._persistent()
        workload = inline[0][0] if inline else next(iter(workloads), None)
        values = tuple(item for _, secret in self._secrets for item in secret.items())
        settings = self._settings(sources, workload)
        return VolumeFile(sources, settings, values, tuple(self._documents), workload)


def read(path: str, disk_paths: tuple[str, ...] = ()) -> VolumeFile:
    """Return the first inline volume of a file, and its first PersistentVolume or StorageClass."""
    try:
        with open(path, "rb") as file:
            content = file.read(LARGEST_INPUT + 1)
    except OSError as error:
        raise UsageError(f"--csi-volume: cannot read {path}: {error.strerror}.") from None
    found = _Reader(load.documents(content, path), disk_paths).read()
    if disk_paths and not any(source.disks for source in found.sources.values()):
        raise Location(path, 1).refusal(
            "--csi-disk needs a PersistentVolume with `spec.csi` here, as its pattern."
        )
    if not found.sources:
        raise Location(path, 1).refusal(
            "There is no CSI volume here. Give a Pod with a `csi` volume, a PersistentVolume with "
            "`spec.csi`, or a StorageClass."
        )
    return found
