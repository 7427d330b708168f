"""Claims that are never mounted, or that more pods need than can have them."""

from collections.abc import Iterator

from mountgate.commands.replay import advice
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadLayout, WorkloadMount
from mountgate.kube.manifest import placement
from mountgate.kube.manifest.claims import Claim
from mountgate.kube.manifest.located import Location

_LOST = "Data that is meant for it will not outlast its pod."


def unmounted(claim: Claim) -> WorkloadFault:
    message = f"No pod in the input has this claim as a volume. {_LOST}"
    return WorkloadFault("claim-unused", "", "", claim.place, message, advice.USE_CLAIM, claim.name)


def _unused(name: str, place: Location, message: str) -> WorkloadFault:
    remedy = advice.MOUNT_CLAIM.on(name=name)
    return WorkloadFault("claim-unused", "", "", place, f"{message} {_LOST}", remedy, name, name)


def _own_claims(layout: WorkloadLayout) -> Iterator[tuple[str, Location]]:
    """Yield the name and the place of each volume whose claim no other workload has."""
    workload = layout.workload
    for volume in workload.spec.entries("volumes"):
        name = volume.peek("persistentVolumeClaim").get("claimName")
        if name and not layout.inventory.claims.others(name, workload):
            yield volume["name"], volume.place
    yield from ((name, spec.place) for name, spec in workload.claims.items())


def _of_unmounted(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    uses = {
        (use["name"], container.is_lasting)
        for container in layout.containers
        for key in ("volumeMounts", "volumeDevices")
        for use in container.written.entries(key)
    }
    for name, place in dict(_own_claims(layout)).items():
        if (name, True) in uses:
            continue
        if (name, False) not in uses:
            yield _unused(name, place, f"No container mounts the claim in volume {name}.")
        elif not placement.is_brief(layout.workload):
            yield _unused(name, place, f"Only init containers mount the claim in volume {name}.")


def _of_sharing(mount: WorkloadMount, claim: Claim) -> Iterator[WorkloadFault]:
    workload, inventory = mount.layout.workload, mount.layout.inventory
    is_of_one_pod = "ReadWriteOncePod" in claim.modes
    if not is_of_one_pod and (
        claim.modes != ["ReadWriteOnce"] or placement.is_pinned(workload.spec)
    ):
        return
    named = f"the {claim.modes[0]} claim {claim.name}"
    waits = "waits for ever" if is_of_one_pod else "on another node waits for ever, for the disk"
    others = [
        each.title
        for each in inventory.claims.others(claim.name, workload)
        if each.is_lasting and (is_of_one_pod or not each.is_pinned)
    ]
    if several := placement.several_pods(workload, inventory.most_replicas(workload)):
        message = f"{several} share {named}. A second pod {waits}."
        yield mount.fault("claim-shared", message, advice.CLAIM_EACH)._replace(cause="")
    elif others and not placement.is_brief(workload):
        message = f"{others[0]} also uses {named}. The pod that starts second {waits}."
        yield mount.fault("claim-shared", message, advice.SAME_NODE)
    elif placement.starts_before_it_stops(workload):
        message = f"An update keeps the old pod until the new one is ready, and both need {named}."
        message += f" A new pod {waits}."
        yield mount.fault("rollout-blocked", message, advice.RECREATE)._replace(cause="")


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    if layout.workload.is_custom:  # Its operator may add mounts, and decides on the replicas.
        return
    yield from _of_unmounted(layout)
    for volume, (first, *_) in layout.uses.items():
        if volume.kind == "persistentVolumeClaim" and volume.claim:
            yield from _of_sharing(first, volume.claim)
