"""How many pods a workload has at once, for how long, and whether they share a node."""

from mountgate.kube.manifest.located import Fields
from mountgate.kube.manifest.workloads import Workload

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_HOST = "kubernetes.io/hostname"


def is_brief(workload: Workload) -> bool:
    """Tell whether its pods end by themselves."""
    return workload.kind.endswith("Job") or "helm.sh/hook" in workload.annotations


def is_pinned(spec: Fields) -> bool:
    """Tell whether a pod asks for one node, or for the node of another pod."""
    together = spec.peek("affinity", "podAffinity").mappings(_REQUIRED)
    terms = spec.peek("affinity", "nodeAffinity", _REQUIRED).mappings("nodeSelectorTerms")
    wishes = (each for term in terms for each in term.mappings("matchExpressions"))
    return (
        bool(spec.get("nodeName"))
        or _HOST in spec.peek("nodeSelector")
        or any(each.get("topologyKey") == _HOST for each in together)
        or any(each.get("key") == _HOST and len(each.listed("values")) == 1 for each in wishes)
    )


def _count(value: object, default: int) -> int:
    return value if type(value) is int else default


def several_pods(workload: Workload, most_scaled: int) -> str:
    """Return words for its pods if there can be several at once, or else nothing."""
    count = _count(workload.owner.get("parallelism" if "Job" in workload.kind else "replicas"), 1)
    if workload.kind == "DaemonSet":
        return "The pods on all nodes"
    if count > 1:
        return f"Its {count} pods"
    return f"Its pods, which may be scaled to {most_scaled}," if most_scaled > 1 else ""


def starts_before_it_stops(workload: Workload) -> bool:
    """Tell whether an update keeps a Deployment's only pod until the next one is ready."""
    strategy = workload.owner.peek("strategy")
    if workload.kind != "Deployment" or strategy.get("type") == "Recreate":
        return False
    # The default of 25% is rounded down to no pod. The oldest API allowed one.
    default = 1 if workload.api_version.startswith("extensions/") else 0
    unavailable = strategy.peek("rollingUpdate").get("maxUnavailable", default)
    may_stop_first = _count(unavailable, 0) > 0 or unavailable == "100%"
    has_surge = strategy.peek("rollingUpdate").get("maxSurge") not in (0, "0%")
    return _count(workload.owner.get("replicas"), 1) == 1 and has_surge and not may_stop_first
