"""Refuse a pod that the API server would refuse, as far as volumes go."""

from collections.abc import Collection, Iterator

from mountgate.kube.manifest import published, shapes, volume_fields
from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.shapes import ANYTHING, FLAG, TEXT, Partial, Shape, one_of
from mountgate.kube.manifest.volume_fields import ID, LABEL, amount

MOST_MOUNTS = 2000

WATCHED = (
    *("containers", "initContainers", "volumes", "volumeClaimTemplates", "volumeMounts", "mounts"),
    *("volumeDevices", "mountPath", "subPath", "subPathExpr", "readOnly", "mountPropagation"),
    *("configMap", "secret", "secretName", "projected", "downwardAPI", "emptyDir", "hostPath"),
    *("persistentVolumeClaim", "items", "fieldRef", "defaultMode", "securityContext", "fsGroup"),
    *("fsGroupChangePolicy", "runAsUser", "runAsGroup", "supplementalGroups", "privileged"),
)
"""A field like one of these, where there is none such, is meant to bear on volumes."""


def _partial(name: str, own: dict[str, Shape]) -> Partial:
    return Partial(published.unchecked(name, own), WATCHED)


_USER: dict[str, Shape] = {"runAsUser": ID, "runAsGroup": ID, "runAsNonRoot": FLAG}
_GROUPS: dict[str, Shape] = {
    "fsGroup": ID,
    "fsGroupChangePolicy": one_of("Always", "OnRootMismatch"),
    "supplementalGroups": [ID],
}
_CONTAINER = _partial(
    "Container",
    {
        "name!": LABEL,
        "command": [TEXT],
        "volumeMounts": [volume_fields.MOUNT],
        "volumeDevices": [volume_fields.DEVICE],
        "securityContext": _partial("SecurityContext", _USER | {"privileged": FLAG}),
    },
)
_POD = _partial(
    "PodSpec",
    {
        "containers!": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "volumes": [volume_fields.VOLUME],
        "securityContext": _partial("PodSecurityContext", _USER | _GROUPS),
    },
)
_CLAIM_TEMPLATE = Partial(
    {"metadata!": Partial({"name!": LABEL}, WATCHED), "spec!": volume_fields.CLAIM}, WATCHED
)
_CLAIMS = ("persistentVolumeClaim", "ephemeral")
_DIVISORS = {
    "cpu": ("1m", "1"),
    "bytes": ("1", *(f"1{unit}" for unit in "kMGTPE"), *(f"1{unit}i" for unit in "KMGTPE")),
}
_OWN_PATHS = ("path", "credentialBundlePath", "keyPath", "certificateChainPath")


def containers_of(spec: Fields) -> list[Fields]:
    """Return them in the order in which they start."""
    return [*spec.mappings("initContainers"), *spec.mappings("containers")]


def mounts_of(spec: Fields) -> list[Fields]:
    return [mount for each in containers_of(spec) for mount in each.mappings("volumeMounts")]


def newer_fields(spec: Fields) -> Iterator[tuple[str, Location]]:
    """Yield the fields of its volumes and mounts that the modelled release does not have."""
    yield from published.newer_fields(spec.mappings("volumes"), "Volume")
    yield from published.newer_fields(mounts_of(spec), "VolumeMount")


def kind_of(volume: Fields) -> str:
    return next((key for key in volume if key != "name"), "emptyDir")


def own_paths(source: Fields) -> list[str]:
    """Return the files that a token, a trust bundle or a pod's certificate is written to."""
    return [source[key] for key in _OWN_PATHS if source.get(key)]


def _only_one(fields: Fields, what: str) -> None:
    if len(kinds := [key for key in fields if key != "name"]) > 1:
        raise fields.place.refusal(f"{what} may have one source, and has {' and '.join(kinds)}.")


def _field_item(item: Fields) -> None:
    if ("fieldRef" in item) == ("resourceFieldRef" in item):
        raise item.place.refusal("An item must have either `fieldRef` or `resourceFieldRef`.")
    reference = item.section("resourceFieldRef")
    allowed = _DIVISORS["cpu" if reference.get("resource", "").endswith(".cpu") else "bytes"]
    divisor = str(reference.get("divisor", 0))
    if amount(divisor) and (amount(divisor) not in map(amount, allowed) or "e" in divisor):
        raise reference.at("divisor").refusal(f"`divisor` must be one of {', '.join(allowed)}.")


def _projected_paths(projection: Fields) -> Iterator[tuple[str, Fields]]:
    for kind, source in projection.items():
        yield from ((item["path"], item) for item in source.entries("items"))
        if kind != "serviceAccountToken":  # The API server does not compare a token's.
            yield from ((path, source) for path in own_paths(source))


def _claim(spec: Fields) -> None:
    if "ReadWriteOncePod" in (modes := {*spec.get("accessModes", ())}) and len(modes) > 1:
        raise spec.at("accessModes").refusal("ReadWriteOncePod must be the only access mode.")


def _source(holder: Fields) -> None:
    source = holder.section(kind := kind_of(holder))
    if (pair := volume_fields.ONE_OF.get(kind)) and sum(bool(source.get(key)) for key in pair) != 1:
        raise source.place.refusal(f"`{kind}` must have either `{pair[0]}` or `{pair[1]}`.")
    if kind == "podCertificate" and not own_paths(source):
        raise source.place.refusal("`credentialBundlePath` or `keyPath` is missing.")
    if source.get("targetWWNs") and "lun" not in source:
        raise source.place.refusal("`lun` is missing.")


def _ephemeral(template: Fields) -> None:
    _claim(template.section("spec"))
    for key, value in (metadata := template.section("metadata")).items():
        if value and key not in ("labels", "annotations"):
            raise metadata.at(key).refusal(
                f"An ephemeral volume's claim may not set `{key}`, but only `labels` and "
                "`annotations`. It is named after its pod and its volume."
            )


def _volume(volume: Fields) -> None:
    _only_one(volume, f"Volume {volume['name']}")
    _ephemeral(volume.section("ephemeral", "volumeClaimTemplate"))
    projections, named = volume.section("projected").entries("sources"), set()
    for projection in projections:
        _only_one(projection, "An entry of `sources`")
        for path, item in _projected_paths(projection):
            if path in named:
                raise item.at("path").refusal(f"Two sources have the path {path!r}.")
            named.add(path)
    for holder in (volume, *projections):
        _source(holder)
        for item in holder.section("downwardAPI").entries("items"):
            _field_item(item)


def _unique(entries: list[Fields], key: str, what: str) -> None:
    seen = set()
    for entry in entries:
        if entry[key] in seen:
            raise entry.at(key).refusal(f"The {what} {entry[key]!r} is used twice.")
        seen.add(entry[key])


def _mount(mount: Fields, is_privileged: bool) -> None:
    propagation = mount.get("mountPropagation", "None")
    is_recursive = mount.get("recursiveReadOnly", "Disabled") != "Disabled"
    if mount.get("subPath") and mount.get("subPathExpr"):
        raise mount.place.refusal("A mount may have subPath or subPathExpr, not both.")
    if propagation == "Bidirectional" and not is_privileged:
        raise mount.at("mountPropagation").refusal("Bidirectional needs a privileged container.")
    if is_recursive and (propagation != "None" or not mount.get("readOnly")):
        raise mount.at("recursiveReadOnly").refusal(
            "`recursiveReadOnly` needs `readOnly: true`, and no mountPropagation."
        )


def _container(container: Fields, kinds: dict[str, str]) -> None:
    mounts, devices = container.entries("volumeMounts"), container.entries("volumeDevices")
    for use in (*mounts, *devices):
        if (name := use["name"]) not in kinds:
            known = ", ".join([*kinds][:20]) or "none"
            cause = f"No volume is named {name!r:.80}. The pod has {known}."
            raise use.at("name").refusal(cause + shapes.template_hint(name))
    for mount in mounts:
        _mount(mount, container.section("securityContext").get("privileged", False))
    _unique(mounts, "mountPath", "mountPath")
    _unique(devices, "name", "device")
    _unique(devices, "devicePath", "devicePath")
    names, paths = ({mount[key] for mount in mounts} for key in ("name", "mountPath"))
    for device in devices:
        if kinds[device["name"]] not in _CLAIMS:
            raise device.place.refusal("Only a claim can be used in `volumeDevices`.")
        if device["name"] in names or device["devicePath"] in paths:
            raise device.place.refusal("A device may share no volume and no path with a mount.")


def pod_spec(spec: Fields, claims: Collection[str]) -> None:
    """`claims` are the volumes that a controller adds."""
    shapes.check(spec, _POD, "spec", spec.place)
    for volume in (volumes := spec.entries("volumes")):
        _volume(volume)
    _unique(volumes, "name", "volume name")
    kinds = {volume["name"]: kind_of(volume) for volume in volumes}
    kinds |= dict.fromkeys(claims, "persistentVolumeClaim")
    containers = containers_of(spec)
    if len(mounts_of(spec)) > MOST_MOUNTS:
        raise spec.place.refusal(f"This pod has more than {MOST_MOUNTS} mounts.")
    for container in containers:
        _container(container, kinds)
    _unique(containers, "name", "container name")


def pod_itself(spec: Fields) -> None:
    """Refuse what only a template may leave to be filled in."""
    for volume in spec.entries("volumes"):
        if "image" in volume and not volume["image"].get("reference"):
            raise volume.at("image").refusal("`reference` is missing.")


def claim_template(template: Fields) -> None:
    shapes.check(template, _CLAIM_TEMPLATE, "volumeClaimTemplates", template.place)
    _claim(template["spec"])


def way_to_pod(document: Fields, path: tuple[str, ...]) -> None:
    """Refuse what is meant for the pod's spec, but stands at a level above it."""
    name = document["kind"]
    for depth, key in enumerate(path):
        has_claims = depth == 1 and name == "spec" and document["kind"] == "StatefulSet"
        own: dict[str, Shape] = {"volumeClaimTemplates": ANYTHING} if has_claims else {}
        level = document.section(*path[:depth])
        shapes.check(level, Partial(own, WATCHED), name, level.place)
        name = key
