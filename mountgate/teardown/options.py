"""--teardown-cmd: a reset or uninstall command."""

from dataclasses import dataclass

from mountgate.node.sandbox.process import Command
from mountgate.options import option
from mountgate.trial.driver import protocol
from mountgate.trial.driver.command import NOT_RUNNABLE, describe_failure, run
from mountgate.trial.driver.protocol import Greeting, Reply
from mountgate.trial.driver.serve import Driver
from mountgate.trial.subject import Kind, Subject
from mountgate.trial.surroundings import Surroundings


@dataclass(frozen=True)
class TeardownCommandKind(Kind):
    profiles = ("teardown",)

    teardown_cmd: str | None = option("CMD", "a reset or uninstall command")

    def subjects(self, surroundings: Surroundings) -> list[Subject]:
        if not (line := self.teardown_cmd):
            return []
        driver = TeardownCommand(surroundings.command(line))
        return [
            Subject(
                "--teardown-cmd", line, self.profiles, driver, surroundings, modules=(__name__,)
            )
        ]


class TeardownCommand(Driver):
    def __init__(self, command: Command) -> None:
        self._command = command

    def hello(self, request: protocol.Hello) -> Greeting:
        self._command = self._command.in_root(request.kubelet_root)
        return Greeting(protocol.VERSION, self._command.line, ["teardown"])

    def teardown(self, request: protocol.Teardown) -> Reply:
        if (status := run(self._command)) == 0:
            return protocol.OK
        error = describe_failure(self._command, status)
        return Reply(ok=False, error=error, problem="not-found" if status in NOT_RUNNABLE else None)
