"""Start an API server in a sandbox of its own, and lend it to one node after another."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from mountgate import programs
from mountgate.errors import SetupError, Timeout
from mountgate.kube.control_plane import objects, relay, store
from mountgate.kube.kubelet import releases, settings
from mountgate.kube.kubelet.api import Api
from mountgate.kube.kubelet.daemons import Daemons
from mountgate.node.sandbox.client import Sandbox, Sandboxes
from mountgate.node.sandbox.layout import Blueprint
from mountgate.node.supervision.child import wait_for

_READY = b"ready"


def _run(directory: Path, seconds: float) -> None:
    """Start etcd and the server, print how that went, and stay until the sandbox ends."""
    settings.STATE.mkdir()
    build, daemons = releases.identify(directory), Daemons(programs.search_path())
    daemons.deadline = time.monotonic() + seconds
    daemons.start(settings.etcd(build))
    daemons.start(settings.api_server(build, unserved=()))
    try:
        daemons.wait_for("the API server", partial(Api(seconds).has, "/readyz"), nap=0.1)
        os.write(1, _READY + b"\n")
    except SetupError as error:
        print(*str(error).split(), flush=True)
    sys.stdin.read()


class ControlPlane:
    def __init__(
        self,
        sandboxes: Sandboxes,
        blueprint: Blueprint,
        directory: Path,
        seconds: float,
        fill: Callable[[Sandbox], None],
    ) -> None:
        """`fill` makes the objects that every node finds."""
        self._seconds, self._borrowers = seconds, 0
        self.sandbox = sandboxes.create(
            replace(blueprint, cgroups=False, modules=(relay.__name__, objects.__name__))
        )
        try:
            self._start(directory)
            fill(self.sandbox)
            self._fresh = self.sandbox.call(store.snapshot)
        except BaseException:
            self.close()
            raise

    def _start(self, directory: Path) -> None:
        process = self.sandbox.spawn(partial(_run, directory, self._seconds))
        try:
            said = process.exchange(b"", 2 * self._seconds)
        except Timeout:
            said = b"It does not answer."
        if said != _READY:
            cause = (said or process.stderr).decode(errors="replace")
            raise SetupError(f"The API server did not start. {cause}")

    @contextlib.contextmanager
    def lent_to(self, node: Sandbox) -> Iterator[None]:
        """Have it on a node's loopback, with only its first objects.

        A scenario may start a second node, and has its own objects back when that has ended.
        """
        earlier = self.sandbox.call(store.snapshot) if self._borrowers else None
        self.sandbox.call(store.restore, self._fresh)
        near, far = socket.socketpair()
        with near, open(os.devnull, "w") as nothing:
            output = [nothing.fileno()] * 2
            with far:
                self.sandbox.attach(relay.carry, [far.fileno(), *output])
            pid = node.attach(relay.hand_over_listener, [near.fileno(), *output])
            wait_for(lambda: node.status(pid) is not None, self._seconds)
            if node.status(pid) != 0:
                raise SetupError(
                    f"The API server cannot have port {settings.PORT} in the node. Does something "
                    "that --setup-cmd starts listen there?"
                )
            self._borrowers += 1
            try:
                yield
            finally:
                self._borrowers -= 1
                if earlier:
                    self.sandbox.call(store.restore, earlier)

    def close(self) -> None:
        self.sandbox.close()
