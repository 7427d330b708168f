"""What can go wrong with a share. With no hazard, a pod writes to it, and is deleted."""

from mountgate.trial.combinations import Clash, Combination, Hazard

_FAULTS = {
    "dead": Hazard("a server or daemon that has died", flaw="gives-up-on-dead-mounts"),
    "stale": Hazard("a mount that has gone stale", flaw="takes-stale-for-unmounted"),
    "hung": Hazard(
        "a server or daemon that hangs",
        strict="The CSI specification sets no deadline, and the kubelet retries a call for ever.",
        flaw="looks-before-unmounting",
    ),
}
_MOMENTS = {
    "before-stage": Hazard("a pod whose volume is not yet mounted", flaw="hides-failed-mounts"),
    "before-publish": Hazard(
        "a pod whose volume is staged but not yet published", flaw="trusts-fresh-staging"
    ),
    "under-pod": Hazard("a running pod whose volume is republished", flaw="drops-dead-targets"),
}
_EVENTS = {
    "restart": Hazard("a restart of the plugin", flaw="forgets-its-shares"),
    "reboot": Hazard("a reboot", flaw="mounts-shares-once"),
}
_CIRCUMSTANCES = {
    "second-pod": Hazard("a second pod", flaw="trusts-used-staging"),
    "read-only": Hazard("a read-only use", flaw="probes-by-writing"),
    "busy": Hazard("a busy target", flaw="empties-busy-shares"),
    "returns": Hazard("the end of the outage", flaw="refuses-until-unstaged"),
    "neighbour": Hazard("another volume that stays sound", flaw="has-one-lock"),
    "statistics": Hazard(
        "a call for statistics",
        strict="The kubelet only exports them as metrics and events.",
        flaw="calls-dead-mounts-healthy",
    ),
}

UNPUBLISHED = {"before-stage", "before-publish"}


class ShareHazards(Combination):
    dimensions = {  # noqa: RUF012
        "fault": _FAULTS,
        "moment": _MOMENTS,
        "event": _EVENTS,
        "circumstances": _CIRCUMSTANCES,
    }
    mixable = frozenset({"circumstances"})
    clashes = (
        Clash({"stale"}, {"before-stage"}, "Only a mount can go stale."),
        Clash({"stale"}, {"returns"}, "A stale mount stays so."),
        Clash(UNPUBLISHED, {"busy", "statistics"}, "There is no target yet."),
        Clash({"reboot"}, {"under-pod", "busy", "statistics"}, "A reboot leaves no target."),
    )
    strict_pairs = {}  # noqa: RUF012

    @property
    def awkwardness(self) -> tuple[int, ...]:
        return "hung" in self, len(self)
