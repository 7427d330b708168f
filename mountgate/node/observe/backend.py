"""A testinfra backend whose host is a container in a node."""

from collections.abc import Callable
from functools import partial
from typing import Any

from testinfra.backend.base import BaseBackend, CommandResult
from testinfra.host import Host

from mountgate.node.observe import container
from mountgate.node.sandbox.client import Sandbox


class ContainerBackend(BaseBackend):  # type: ignore[misc]
    NAME = "mountgate"

    def __init__(
        self,
        sandbox: Sandbox,
        pid: int,
        seconds: float,
        ran: Callable[[str, int], None] = lambda line, status: None,
    ) -> None:
        """`ran` is told of each command and its exit status."""
        super().__init__(f"container-{pid}")
        self._sandbox, self._pid, self._seconds = sandbox, pid, seconds
        self._ran = ran

    def run(self, command: str, *args: str, **kwargs: Any) -> CommandResult:
        line = self.get_command(command, *args)
        process = self._sandbox.spawn(partial(container.run, self._pid, line))
        status = process.wait(self._seconds)
        self._sandbox.release(process)
        self._ran(line, status)
        return self.result(status, self.encode(line), process.stdout, process.stderr)

    def get_encoding(self) -> str:
        return "utf-8"

    def as_host(self) -> Host:
        host = Host(self)
        self.set_host(host)
        return host
