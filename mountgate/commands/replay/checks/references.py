"""Objects that a volume names, and fields that are lost."""

import re
from collections.abc import Iterator

from mountgate.commands.replay import advice
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadLayout, WorkloadMount
from mountgate.commands.replay.volumes import WorkloadVolume
from mountgate.kube.manifest import validate
from mountgate.kube.manifest.inventory import CLAIM
from mountgate.kube.manifest.located import Fields, Location

_BEARING = {*validate.WATCHED, "command", "args"}
_REMOVED = {
    "photonPersistentDisk": "1.16",
    "scaleIO": "1.22",
    **dict.fromkeys(("flocker", "quobyte", "storageos"), "1.25"),
    "glusterfs": "1.26",
    **dict.fromkeys(("cephfs", "rbd"), "1.31"),
    "gitRepo": "1.36",
}


def _missing(
    mount: WorkloadMount, kind: str, name: str, is_complete: bool
) -> Iterator[WorkloadFault]:
    inventory = mount.layout.inventory
    is_of_a_replica = kind == CLAIM and re.fullmatch(r".+-.+-\d+", name)
    if inventory.may_be_made(name) or is_of_a_replica:
        return
    meant = inventory.meant_by(kind, name)
    if is_complete or meant:
        message = f"{kind}/{name} is not in the input" + (f", but {meant} is" if meant else "")
        doubt = "" if is_complete else "Unless it is made elsewhere, the pod does not start."
        remedy = advice.MISSING_OBJECT.unless(doubt)
        fault = mount.fault("object-missing", f"{message}.", remedy, about=name)
        yield fault._replace(cause=name)


def _of_volume(first: WorkloadMount, is_complete: bool) -> Iterator[WorkloadFault]:
    volume = first.volume
    for each in volume.projections:
        found = each.object
        if not found.source and not each.is_optional:
            yield from _missing(first, found.kind, found.name, is_complete)
        elif found.source:
            for key, place in found.source.overridden.items():
                yield _repeated(first.container.name, first.path, key, place)
    if volume.kind == "persistentVolumeClaim" and not volume.claim:
        yield from _missing(first, CLAIM, volume.source["claimName"], is_complete)
    elif volume.claim and volume.claim.is_block:
        yield first.cannot_start(f"volume {volume.name} is a block device", advice.VOLUME_MODE)
    elif volume.kind in _REMOVED:
        message = (
            f"Since Kubernetes {_REMOVED[volume.kind]}, no kubelet mounts a `{volume.kind}` volume"
        )
        remedy = advice.CLONE_FIRST if volume.kind == "gitRepo" else advice.USE_CSI
        yield first.fault("volume-removed", f"{message}, so the pod does not start.", remedy)


def _of_claims(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    named: dict[str, WorkloadVolume] = {}
    for volume, (first, *_) in layout.uses.items():
        if (claim := volume.source.get("claimName")) and named.setdefault(claim, volume) != volume:
            both = f"Volumes {named[claim].name} and {volume.name}"
            message = f"{both} use the same PersistentVolumeClaim."
            message += " Before Kubernetes 1.35, with most storage, the pod never starts."
            yield first.fault("claim-twice", message, advice.ONE_VOLUME)


def _repeated(container: str, path: str, key: str, place: Location) -> WorkloadFault:
    message = f"`{key}` is given twice, so its first value is lost."
    return WorkloadFault("repeated-key", container, path, place, message, advice.ONE_KEY, key, key)


def merged(place: Location) -> WorkloadFault:
    message = "Two objects have no `---` between them, so the first is never created."
    return WorkloadFault("repeated-key", "", "", place, message, advice.SEPARATE, "")


def _overridden(value: object, is_inside: bool = False) -> Iterator[tuple[str, Location]]:
    for fields in value if isinstance(value, list) else [value]:
        if isinstance(fields, Fields):
            keys = sorted(key for key in fields.overridden if is_inside or key in _BEARING)
            yield from ((key, fields.at(key)) for key in keys)
            for key, inner in fields.items():
                if is_inside or key in _BEARING:
                    yield from _overridden(inner, is_inside or key in ("volumes", "volumeMounts"))


def find(layout: WorkloadLayout, is_complete: bool) -> Iterator[WorkloadFault]:
    for first, *_ in layout.uses.values():
        yield from _of_volume(first, is_complete)
    yield from _of_claims(layout)
    containers = validate.containers_of(layout.workload.spec)
    owners = {pair: each["name"] for each in containers for pair in _overridden(each)}
    for pair in _overridden(layout.workload.spec):
        yield _repeated(owners.get(pair, containers[0]["name"]), "", *pair)
