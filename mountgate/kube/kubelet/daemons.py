"""The real programs, as child processes with a log each."""

import math
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mountgate.errors import Crash, SetupError
from mountgate.kube.kubelet.settings import ENVIRONMENT, FRUGAL, STATE
from mountgate.node.supervision import child

T = TypeVar("T")


def log_of(name: str) -> Path:
    return STATE / f"{name}.log"


def _last_words(name: str) -> str:
    """Go says why it aborts before it lists its goroutines, which fill the end of the log."""
    lines = log_of(name).read_text(errors="replace").strip().splitlines()
    causes = [line for line in lines if line.startswith(("fatal error: ", "panic: ", "Error: "))]
    return f" ({(causes or lines)[-1][:300]})" if lines else ""


class Daemons:
    def __init__(self, search_path: str) -> None:
        self.environment = ENVIRONMENT | {"PATH": search_path}
        self.deadline = 0.0
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._running

    def start(self, command: list[str], prepare: Callable[[], None] | None = None) -> int:
        name = os.path.basename(command[0])
        with open(log_of(name), "ab") as log:
            self._running[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.environment | ({} if name == "kubelet" else FRUGAL),
                start_new_session=True,
                preexec_fn=prepare,
            )
        return self._running[name].pid

    def stop(self, name: str, kill: bool) -> None:
        process = self._running.pop(name)
        first_signal = signal.SIGKILL if kill else signal.SIGTERM
        # A kubelet that does not stop must run into the harness's time-out, and not be helped.
        child.end(process.send_signal, lambda: process.poll() is not None, first_signal, math.inf)

    def check(self) -> None:
        """Only the kubelet is under test, so only its death is a crash."""
        for name, process in self._running.items():
            if process.poll() is not None:
                death = f"{name} {child.describe_exit(process.returncode)}{_last_words(name)}."
                raise Crash(death) if name == "kubelet" else SetupError(death)

    def wait_for(
        self, what: Callable[[], str] | str, condition: Callable[[], T | None], nap: float = 0.04
    ) -> T:
        """Poll a condition. If it never holds, nothing is known, so that is no verdict."""
        seconds = self.deadline - time.monotonic()
        if result := child.wait_for(condition, seconds, meanwhile=self.check, pause=nap):
            return result
        raise SetupError(f"Timed out waiting for {what if isinstance(what, str) else what()}.")
