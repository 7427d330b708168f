"""Keep a node's processes from opening any block device but its own. This runs in its init."""

from mountgate.node.kernel.device_filter import DeviceFilter
from mountgate.node.sandbox.cgroups import Cgroups

_filter: DeviceFilter | None = None
_lack = ""


def install(cgroups: Cgroups) -> None:
    """Join the cgroups, and guard them where the host allows it."""
    global _filter, _lack
    if cgroups.for_runtime:  # A runtime cannot do without them, so a failure ends the node.
        cgroups.join()
    try:
        cgroup = cgroups.in_v2()
        if not cgroups.for_runtime:
            cgroups.join()
    except OSError as error:
        _lack = f"a cgroup v2 that root may write to ({error.strerror})"
        return
    try:
        _filter = DeviceFilter(cgroup)
    except OSError as error:
        _lack = f"Linux 4.15, and the right to give a cgroup a BPF program ({error.strerror})"


def lack() -> str:
    """Return what was missing for the guard, if the node tried to install it and failed."""
    return _lack


def allow(device: int) -> None:
    if _filter:
        _filter.add(device)


def forbid(device: int) -> None:
    """What has the device open already, or has mounted it, keeps it."""
    if _filter:
        _filter.discard(device)
