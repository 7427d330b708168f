"""Plant the node's own files for hostPath volumes. This runs inside the node."""

from mountgate.mounts.specification import host
from mountgate.node.kernel.syscalls import MS_NODEV, MS_NOEXEC, MS_NOSUID
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.pods import disks

_INERT = MS_NOSUID | MS_NODEV | MS_NOEXEC


def plant(top: str) -> None:
    """Plant what `specification.host` describes, under a directory."""
    disks.mount(top + host.DIRECTORY, _INERT)
    disks.mount(f"{top}{host.DIRECTORY}/{host.SUBMOUNT}")
    apply(
        op.MakeDirectory(f"{top}{host.DIRECTORY}/{host.LATE_MOUNT}"),
        op.WriteFile(top + host.FILE, disks.DATA),
        op.MakeSpecialFile(top + host.SOCKET, "socket"),
    )
