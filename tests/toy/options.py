"""--cleaner-cmd: a command that empties the directory $KUBELET_ROOT/cache."""

from dataclasses import dataclass

from mountgate.node.sandbox.process import Command
from mountgate.options import option
from mountgate.trial.driver import protocol
from mountgate.trial.driver.command import run
from mountgate.trial.driver.serve import Driver
from mountgate.trial.subject import Subject, SubjectOptions


@dataclass
class Cleaner(Driver):
    command: Command

    def hello(self, request):
        return protocol.Greeting(protocol.VERSION, self.command.line, ["teardown"])

    def teardown(self, request):
        return protocol.Reply(ok=run(self.command) == 0)


@dataclass(frozen=True)
class CleanerOptions(SubjectOptions):
    cleaner_cmd: str | None = option("CMD", "a command that empties a cache")

    def subjects(self, surroundings, reference):
        driver = Cleaner(surroundings.command(self.cleaner_cmd))
        return [Subject("--cleaner-cmd", self.cleaner_cmd, driver, surroundings, ["toy"])]
