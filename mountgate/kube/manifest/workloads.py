"""Find the pod templates in an object, and say why one cannot be replayed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mountgate.kube.manifest import validate
from mountgate.kube.manifest.located import Fields, Location, Unusable

_TEMPLATE = ("spec", "template", "spec")
POD_SPECS = {
    "Pod": ("spec",),
    "PodTemplate": ("template", "spec"),
    "Deployment": _TEMPLATE,
    "StatefulSet": _TEMPLATE,
    "DaemonSet": _TEMPLATE,
    "ReplicaSet": _TEMPLATE,
    "ReplicationController": _TEMPLATE,
    "Job": _TEMPLATE,
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
}
_GROUPS = ("", "apps", "batch", "extensions")
_SELECTING = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
PATCH = "It is a patch, and not a whole workload."


class Workload(NamedTuple):
    kind: str
    title: str
    namespace: str | None
    spec: Fields
    metadata: Fields
    """Its pods'."""
    annotations: Fields
    """Those of the object that holds the template."""
    claims: dict[str, Fields]
    """The volumes that a controller adds, each with its claim's spec if that is known."""
    pod_names: list[str]
    """Empty if they are random."""
    is_custom: bool
    owner: Fields
    """What holds the template, and says how many pods there are and how they are replaced."""
    api_version: str


class PassedOver(NamedTuple):
    title: str
    place: Location
    reason: str


def is_builtin(document: Fields) -> bool:
    """A custom resource may well be called Job."""
    return str(document.get("apiVersion", "v1")).rpartition("/")[0] in _GROUPS


def name_of(document: Fields) -> str:
    metadata = document.peek("metadata")
    return str(metadata.get("name") or metadata.get("generateName") or "(unnamed)")[:253]


def title_of(document: Fields) -> str:
    return f"{document['kind']}/{name_of(document)}"


def namespace_of(document: Fields) -> str | None:
    return str(document.peek("metadata").get("namespace", ""))[:253] or None


def _is_for_windows(spec: Fields) -> bool:
    systems = [spec.peek("os").get("name")]
    systems += [os for key, os in spec.peek("nodeSelector").items() if key.endswith("etes.io/os")]
    paths = (mount.get("mountPath") for mount in validate.mounts_of(spec))
    return "windows" in systems or any(re.match(r"[A-Za-z]:[/\\]|\\", str(path)) for path in paths)


def _pod_names(document: Fields, owner: Fields) -> list[str]:
    name = document.peek("metadata").get("name")
    if name and document["kind"] == "Pod":
        return [str(name)]
    if not name or not document["kind"].endswith("StatefulSet"):
        return []
    first, count = owner.peek("ordinals").get("start"), owner.get("replicas")
    first, count = first if type(first) is int else 0, count if type(count) is int else 1
    return [f"{name}-{first + number}" for number in range(min(max(count, 1), 100))]


def _workload(document: Fields, owner: Fields, template: Fields, spec: Fields) -> Workload:
    """`owner` holds the template, and the template holds the spec."""
    claims = {
        str(claim.peek("metadata").get("name")): claim.peek("spec")
        for claim in owner.mappings("volumeClaimTemplates")
    }
    return Workload(
        kind=document["kind"],
        title=title_of(document),
        namespace=namespace_of(document),
        spec=spec,
        metadata=template.peek("metadata"),
        annotations=document.peek("metadata", "annotations"),
        claims=claims,
        pod_names=_pod_names(document, owner),
        is_custom=not (is_builtin(document) and document["kind"] in POD_SPECS),
        owner=owner,
        api_version=str(document.get("apiVersion", "")),
    )


def _is_partial(document: Fields, spec: Fields) -> bool:
    """A patch leaves out what it does not change, such as the selector and an image."""
    lacks_selector = document["kind"] in _SELECTING and "selector" not in document.peek("spec")
    may_be_patch = lacks_selector or document["kind"] in ("Job", "CronJob")
    return may_be_patch and not all("image" in each for each in spec.mappings("containers"))


def _of_builtin(document: Fields) -> Workload | PassedOver:
    path = POD_SPECS[document["kind"]]
    validate.way_to_pod(document, path)
    owner, template, spec = (document.section(*path[:end]) for end in (-2, -1, None))
    workload = _workload(document, owner, template, spec)
    if _is_for_windows(spec):
        return PassedOver(workload.title, document.place, "It runs on Windows.")
    try:
        for claim in owner.entries("volumeClaimTemplates"):
            validate.claim_template(claim)
        validate.pod_spec(spec, workload.claims)
        if workload.kind == "Pod":
            validate.pod_itself(spec)
    except Unusable as refusal:
        is_lack = re.search("is missing|No volume is named", refusal.cause)
        has_no_pod = "containers" not in spec and "selector" not in owner and len(path) > 1
        if "`$" in refusal.cause or (is_lack and (has_no_pod or _is_partial(document, spec))):
            return PassedOver(workload.title, document.place, PATCH)
        raise
    return workload


def _templates(*way: Fields) -> Iterator[tuple[Fields, ...]]:
    """Yield each mapping with containers, after the two that lead to it."""
    if way[-1].mappings("containers"):
        yield way[-3:]
        return
    for key, value in way[-1].items():
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, Fields) and key not in ("metadata", "status"):
                yield from _templates(*way[-2:], inner)


def _of_custom(document: Fields, *way: Fields) -> Iterator[Workload | PassedOver]:
    """Its operator may add to the template, so what is lacking or wrong in it is no error."""
    workload = _workload(document, *way)
    spec, title = workload.spec, workload.title
    if _is_for_windows(spec):
        yield PassedOver(title, document.place, "It runs on Windows.")
        return
    for number, container in enumerate(validate.containers_of(spec)):
        container.setdefault("name", f"container-{number}")
    mounts = validate.mounts_of(spec)
    known = {str(volume.get("name")) for volume in spec.mappings("volumes")} | {*workload.claims}
    added = {str(mount.get("name")): mount for mount in mounts}
    added = {name: mount for name, mount in added.items() if name not in known}
    workload.claims.update({name: Fields(mount.place) for name, mount in added.items()})
    try:
        validate.pod_spec(spec, workload.claims)
    except Unusable as refusal:
        if mounts or "volumes" in spec:
            yield PassedOver(title, refusal.place, f"It is no whole pod template: {refusal.cause}")
        return
    for name, mount in added.items():
        reason = f"Volume {name:.80} is not in the template. Its operator may add it."
        yield PassedOver(title, mount.place, reason)
    yield workload


def find(document: Fields) -> Iterator[Workload | PassedOver]:
    if is_builtin(document) and document["kind"] in POD_SPECS:
        yield _of_builtin(document)
    elif document["kind"] != "CustomResourceDefinition":
        for way in _templates(document, document, document):
            yield from _of_custom(document, *way)
