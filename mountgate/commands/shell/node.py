"""Open an interactive shell in a live node."""

import contextlib
import fcntl
import os
import shlex
import shutil
import signal
import termios
from functools import partial

from rich.console import Console

from mountgate.commands.shell import terminal
from mountgate.errors import Crash, Timeout
from mountgate.node.planting import faults
from mountgate.node.sandbox.client import Sandbox
from mountgate.node.sandbox.layout import PRIVATE, PROGRAMS
from mountgate.node.sandbox.process import Command
from mountgate.node.supervision.child import wait_for
from mountgate.trial.on_trial import NodeOnTrial


def _add_entrances(node: NodeOnTrial) -> list[str]:
    """Install a command for each running container, and `enter` for the first."""
    running = node.container_pids()
    pids = {"enter": next(iter(running.values()))} if running else {}
    pids |= {f"enter-{name}": pid for name, pid in running.items()}
    for name, pid in pids.items():
        prompt = shlex.quote(f"PS1={name.removeprefix('enter-').replace('enter', 'container')}# ")
        nsenter = shutil.which("nsenter") or "nsenter"
        script = (
            f'#!/bin/sh\nexec env {prompt} PATH=/bin {nsenter} -t {pid} -m -p -r -w /bin/sh "$@"\n'
        )
        node.sandbox.call(faults.write_files, {f"{PROGRAMS}/{name}": script.encode()})
        node.sandbox.call(os.chmod, f"{PROGRAMS}/{name}", 0o755)
    return list(pids)


def open_in(node: NodeOnTrial, out: Console) -> None:
    entrances = _add_entrances(node)
    out.print(f"You are root in the scenario's node. The kubelet root is {node.root.path}.")
    for name, read in node.machine.outputs.items():
        node.machine.sandbox.call(faults.write_files, {f"{PRIVATE}/{name}": read().encode()})
        out.print(f"The end of the log so far is in {PRIVATE}/{name}.")
    if entrances:
        out.print(f"To get into a container, run: {', '.join(entrances)}.")
    out.print("`exit` throws the node away, with all that you wrote in it.")
    environment = node.machine.surroundings.environment() | {
        "PS1": "node# ",
        "TERM": os.environ.get("TERM", "dumb"),
    }
    shell = Command("bash --norc || :" if shutil.which("bash") else "sh", os.getcwd(), environment)
    with contextlib.suppress(Crash, Timeout):
        if os.isatty(0):
            _on_terminal(node.machine.sandbox, shell)
        else:
            pid = node.machine.sandbox.attach(shell, (0, 1, 2))
            wait_for(lambda: node.machine.sandbox.status(pid) is not None)


def _take_terminal(shell: Command) -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    shell()


def _on_terminal(sandbox: Sandbox, shell: Command) -> None:
    """Job control needs a controlling terminal, and the user's is taken. So relay a new one."""
    ours, theirs = os.openpty()

    def copy_size(*_: object) -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(0))

    copy_size()
    signal.signal(signal.SIGWINCH, copy_size)
    pid = sandbox.attach(partial(_take_terminal, shell), (theirs,) * 3)
    try:
        terminal.connect(ours, ours, lambda: sandbox.status(pid) is None)
    finally:
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        os.close(ours)
        os.close(theirs)
