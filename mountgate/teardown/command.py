"""The driver that runs --teardown-cmd inside a node."""

from mountgate.node.sandbox.process import Command
from mountgate.node.supervision.child import NOT_RUNNABLE
from mountgate.trial.driver import protocol
from mountgate.trial.driver.command import describe_failure, run
from mountgate.trial.driver.protocol import Greeting, Reply
from mountgate.trial.driver.serve import Driver


class TeardownCommand(Driver):
    def __init__(self, command: Command) -> None:
        self._command = command

    def teardown_line(self) -> str:
        return self._command.line

    def hello(self, request: protocol.Hello) -> Greeting:
        self._command = self._command.in_root(request.kubelet_root)
        return Greeting(protocol.VERSION, self._command.line, ["teardown"])

    def teardown(self, request: protocol.Teardown) -> Reply:
        if (status := run(self._command)) == 0:
            return protocol.OK
        error = describe_failure(self._command, status)
        return Reply(ok=False, error=error, problem="not-found" if status in NOT_RUNNABLE else None)
