"""Give a plugin a file server."""

from collections.abc import Mapping
from functools import partial

from mountgate.csi.journal import Journal, ServerTold
from mountgate.csi.subject import Deployment
from mountgate.csi.supply import Supply
from mountgate.errors import DataLoss, SetupError, Unavailable
from mountgate.node.shares import arguments, server
from mountgate.trial.machine import Machine
from mountgate.trial.pool import Pool

PROTOCOLS = tuple(arguments.HELPERS)


def stand_in(protocol: str) -> str:
    """Return the sentence for a report."""
    if server.is_real(protocol):
        return "With --csi-file-server, the NFS client and server were the kernel's, on version 3."
    return (
        f"With --csi-file-server, a FUSE mount was a stand-in for the kernel's {protocol} client "
        "and for the server."
    )


class FileServer(Supply):
    def __init__(self, protocol: str, _: Pool, machine: Machine) -> None:
        self.option = f"--csi-file-server {protocol}"
        self.protocol = protocol
        self._call, self._journal = machine.sandbox.call, Journal(machine.sandbox)
        self._types = [f"fuse.{fstype}" for fstype in arguments.HELPERS[protocol]]
        if server.is_real(protocol):
            self._types = ["nfs"]
        try:
            self.pid = self._call(server.start, protocol)
        except Unavailable as lack:
            if machine.subject.is_builtin:
                raise
            remedy = lack.remedy or "Load its module: sudo modprobe fuse"
            raise SetupError(f"--csi-file-server needs {lack.facility}. {remedy}") from None

    def serves(self, fstype: str) -> bool:
        return fstype in self._types

    def tell(self, order: server.Order) -> None:
        self._call(server.tell, order)
        self._journal.note(ServerTold(order))

    def keeps_a_mount_waiting(self) -> bool:
        return self._call(server.keeps_a_mount_waiting)

    def assert_has(self, files: Mapping[str, bytes]) -> None:
        """Fail unless the server's own directory has the bytes of each, under whatever name."""
        kept = self._call(server.contents)
        if lost := [name for name, data in files.items() if data not in kept]:
            raise DataLoss(
                f"{lost[0]}, which a pod has written to the volume, is gone from the file server.",
                files=[f"- {name}" for name in lost],
            )


def added_to(plugin: Deployment, protocol: str) -> Deployment:
    return plugin._replace(suppliers=(*plugin.suppliers, partial(FileServer, protocol)))
