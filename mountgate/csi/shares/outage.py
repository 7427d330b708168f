"""Make whatever serves a volume fail: our file server, or the plugin's own FUSE daemon."""

import signal
from typing import Literal

from mountgate.csi.journal import Unprintable
from mountgate.csi.node import CsiNode
from mountgate.csi.shares.pending import PendingCall
from mountgate.csi.shares.server import FileServer
from mountgate.errors import Timeout
from mountgate.node.sandbox.layout import CSI_SOCKET
from mountgate.node.shares import daemons
from mountgate.node.shares.server import Order
from mountgate.node.supervision.child import wait_for

Fault = Literal["dead", "stale", "hung"]

A_SERVER = "a volume from --csi-file-server"
OWN_DAEMON = "a FUSE daemon for each volume, apart from the plugin"

_ORDERS: dict[Fault, Order] = {"dead": "die", "stale": "go-stale", "hung": "hang"}


class Outage:
    """What can fail behind a volume: the `outage` fixture."""

    def __init__(self, csi: CsiNode) -> None:
        self._csi = csi
        self.fault: Fault | None = None
        """What has struck, until `end` is called."""
        self._spared: set[int] = set()
        self._stopped: set[int] = set()
        csi.first_checkers += [self.end, self.assert_server_keeps_data]

    @property
    def _server(self) -> FileServer | None:
        server = self._csi.plugin.supply(FileServer)
        return server if server and server.serves(self._csi.example.fstype) else None

    @property
    def has_server(self) -> bool:
        """Whether the volumes come from --csi-file-server, and not from a daemon."""
        return self._server is not None

    def spare(self) -> None:
        """Keep the mounts that exist now out of every later fault."""
        if self._server:
            self._server.tell("spare")
        else:
            self._spared = self._csi.sandbox.call(daemons.find)

    def begin(self, fault: Fault) -> None:
        """Have the server be `dead`, `stale` or `hung`. A FUSE daemon is killed, or stopped."""
        if self._server:
            self._server.tell(_ORDERS[fault])
        else:
            self._csi.require(fault != "stale", A_SERVER)
            self._strike_daemons(fault)
        self.fault = fault

    def _strike_daemons(self, fault: Fault) -> None:
        csi, call = self._csi, self._csi.sandbox.call
        victims = call(daemons.find) - self._spared
        if server := csi.plugin.supply(FileServer):
            victims.discard(server.pid)
        is_plugin = not victims.isdisjoint(call(daemons.listeners, CSI_SOCKET))
        csi.require(victims and not (is_plugin and (fault == "hung" or self._spared)), OWN_DAEMON)
        csi.journal.note(Unprintable("A script cannot tell which processes are FUSE daemons."))
        if fault == "hung":
            self._stopped = victims
        call(daemons.send, victims, signal.SIGSTOP if fault == "hung" else signal.SIGKILL)
        if is_plugin:
            csi.restart_plugin()

    def await_mount(self, call: PendingCall) -> None:
        """Return once a call has asked the hung file server for a mount, or has been answered."""
        server, seconds = self._server, self._csi.machine.seconds
        assert server
        if not wait_for(lambda: server.keeps_a_mount_waiting() or call.answer(0.01), seconds):
            raise Timeout(f"The plugin did not answer {call.method} in {seconds:g} s.")

    def end(self) -> None:
        """Bring the server back, or let the daemon go on. Stale mounts and killed daemons stay."""
        if self.fault and self._server:
            self._server.tell("return")
        elif self._stopped:
            self._csi.sandbox.call(daemons.send, self._stopped, signal.SIGCONT)
        self.fault, self._stopped = None, set()

    def assert_server_keeps_data(self) -> None:
        """Fail if the file server has lost what a pod wrote to a persistent volume."""
        if server := self._server:
            for volume in (each for each in self._csi.volumes if each.data.is_on_node):
                server.assert_has(volume.data)
