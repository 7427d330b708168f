"""Fixed paths inside a node, and the description of one that is to be built."""

from dataclasses import dataclass

KUBELET_ROOT = "/var/lib/kubelet"

PRIVATE = "/run/mountgate"
"""The harness's own corner of a node."""
IMAGE = f"{PRIVATE}/image"
PROGRAMS = f"{PRIVATE}/bin"
CSI_SOCKET = f"{PRIVATE}/csi/csi.sock"
FUSE_DEVICE = f"{PRIVATE}/fuse"
NO_OP_LOG = f"{PRIVATE}/no-ops.log"
"""The calls that did nothing: those of systemctl, sysctl and each program of --stub."""

PARTITIONS = f"{PRIVATE}/partitions"
"""It is bound on /proc/partitions."""
DISK_LISTS = ("/sys/block", "/sys/class/block", "/sys/dev/block")
"""The node has these for itself, so that they list only its own disks."""

DISKS = "/node-disks"
"""Where scenarios mount the node's other disks."""

LOGS = "/var/log"
SHARED_DIRECTORIES = (
    *("/etc/systemd/system", "/home", "/mnt", "/opt", "/root", "/srv", "/tmp", "/usr/local/bin"),
    *("/var/cache", "/var/lib", LOGS, "/var/tmp"),
)
"""Every node has these and can write to them, whatever the host has and its kernel allows."""

STAGE = "/proc/fs"
"""Where the server builds, in its own namespace: always there, and never shown to a node."""


@dataclass(frozen=True)
class Blueprint:
    kubelet_root: str = KUBELET_ROOT
    carried: tuple[str, ...] = ()
    """Real paths of host directories to show even if they lie under /run or /dev."""
    cgroups: bool = False
    """Give the node cgroups of its own, as a real container runtime needs."""
    modules: tuple[str, ...] = ()
    """What will run inside, for the server to import once rather than every node for itself."""
