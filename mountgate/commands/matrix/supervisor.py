"""Watch the process that runs a guest, so that no row hangs and no VM outlives the run."""

import os
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mountgate.commands.shell import terminal
from mountgate.errors import SetupError
from mountgate.node.kernel import syscalls
from mountgate.node.supervision import child

HEARTBEAT = b"mountgate:alive"
RESULT = b"mountgate:result "

_TROUBLE = b"mountgate:trouble "
"""It starts a line that says why the job could not be started."""
_CLEAN_UP_SECONDS = 300
_SECONDS_BETWEEN_NEWS = 60


class NeverBooted(SetupError):
    pass


@dataclass(frozen=True)
class GuestLimits:
    total: float = 7200
    boot: float = 180
    silence: float = 180
    """A living guest has a heartbeat every five seconds."""
    is_interactive: bool = False
    """What follows the guest's result is a shell, for as long as the user likes."""
    show_progress: Callable[[], object] = lambda: None
    """It is called once a minute."""
    cancelled: threading.Event = field(default_factory=threading.Event)


def run(
    command: Sequence[str], log: Path, limits: GuestLimits, variables: Mapping[str, str] = {}
) -> list[bytes]:
    """The lines that the guest's job printed. SIGTERM must make `command` end its VM."""
    with log.open("ab") as errors:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, **variables},
            start_new_session=True,
            preexec_fn=lambda: syscalls.die_with_parent(signal.SIGTERM),
        )
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        output = _read(process.stdout.fileno(), limits)
        if limits.is_interactive and RESULT in output:
            terminal.connect(process.stdin.fileno(), process.stdout.fileno())
    finally:
        child.end(
            process.send_signal,
            lambda: process.poll() is not None,
            signal.SIGTERM,
            _CLEAN_UP_SECONDS,
        )
        process.stdin.close()
        process.stdout.close()
    lines = output.replace(HEARTBEAT + b"\n", b"").splitlines()
    if trouble := next((line for line in lines if line.startswith(_TROUBLE)), None):
        raise SetupError(trouble.removeprefix(_TROUBLE).decode(errors="replace"))
    return lines


def _read(descriptor: int, limits: GuestLimits) -> bytes:
    output, heard, shown = b"", 0.0, 0.0
    for now in child.polls(limits.total, pause=0):
        has_opened_shell = limits.is_interactive and b"\n" in output.partition(RESULT)[2]
        if has_opened_shell or limits.cancelled.is_set():
            break
        if select.select([descriptor], [], [], 0.2)[0]:
            if not (chunk := os.read(descriptor, 1 if limits.is_interactive else 1 << 16)):
                break
            output, heard = output + chunk.replace(b"\r", b""), now
        if now - shown > _SECONDS_BETWEEN_NEWS:
            limits.show_progress()
            shown = now
        if not output and now > limits.boot:
            break
        if output and now - heard > limits.silence:
            raise SetupError(f"The virtual machine has printed nothing for {limits.silence:g} s.")
    else:
        if output:
            raise SetupError(f"The virtual machine did not finish in {now:.0f} s. See --deadline.")
    if not output:
        raise NeverBooted(f"The virtual machine did not boot (after {now:.0f} s).")
    return output
