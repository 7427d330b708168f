"""Run in a guest: probe the kernel, judge the implementation, and print one line of results."""

import base64
import contextlib
import gc
import os
import pickle
import sys
import termios
import tty
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from mountgate.commands.check import check
from mountgate.commands.matrix import mkfs_defaults
from mountgate.commands.matrix.payload import HOME
from mountgate.commands.matrix.rows import MatrixRow
from mountgate.commands.matrix.supervisor import RESULT
from mountgate.commands.shell.command import stop_in
from mountgate.errors import SetupError, UsageError
from mountgate.node.kernel import probes
from mountgate.node.sandbox import cgroups, image
from mountgate.plugin.workers import Workers
from mountgate.run.config import RunConfig
from mountgate.verdict.results import Report

START = f"import gc; gc.disable(); import {__name__} as guest; guest.main()"
"""Code for `python -c`, with the task's file as its argument. Imports leave little to collect."""


class GuestTask(NamedTuple):
    config: RunConfig
    workers: Workers
    row: MatrixRow
    shell: str | None
    """The scenario to open a shell in, in place of a verdict."""
    terminal_size: tuple[int, int]
    image_programs: Mapping[str, str]


class GuestAnswer(msgspec.Struct):
    kernel: str
    removal: str
    refusal: str = ""
    """Why the options cannot be used here: exit 2."""
    trouble: str = ""
    """Why there is no report otherwise: exit 3."""
    report: Report | None = None
    baseline: str = ""

    def as_line(self) -> bytes:
        """Compressed, since an emulated serial port is slow; the checksum shows a damaged line."""
        return RESULT + base64.b64encode(zlib.compress(msgspec.json.encode(self))) + b"\n"

    @classmethod
    def among(cls, lines: list[bytes]) -> "GuestAnswer | None":
        text = b"".join(lines).partition(RESULT)[2]
        with contextlib.suppress(ValueError, zlib.error, msgspec.DecodeError):
            return msgspec.json.decode(zlib.decompress(base64.b64decode(text)), type=cls)
        return None


def _open_shell(task: GuestTask, scenario: str, answer: GuestAnswer, channel: int) -> None:
    """Answer as the shell opens. From then on, the channel is the user's terminal."""

    def announce() -> None:
        Path(HOME, "quiet").touch()
        termios.tcsetwinsize(channel, task.terminal_size)
        tty.setraw(0)
        os.write(channel, answer.as_line())
        os.dup2(channel, 1)

    stop_in(scenario, task.config, announce)
    termios.tcdrain(channel)
    sys.exit()


def _work(task: GuestTask, channel: int) -> GuestAnswer:
    for name, value in task.row.sysctl.items():
        Path("/proc/sys", *name.split(".")).write_text(str(value))
    detaches = probes.removes_foreign_mount_points("/run/mountgate-probe")
    answer = GuestAnswer(os.uname().release, "detaches" if detaches else "busy")
    if task.row.mismatch(answer.kernel, answer.removal):
        return answer
    mkfs_defaults.fit_to_kernel()
    image.known_programs.update(task.image_programs)
    try:
        if any(kind.runs_kubelet for kind in task.config.who) and not cgroups.available():
            raise UsageError(
                f"Linux {answer.kernel} cannot host the real kubelet: it has no cgroup namespaces."
            )
        if task.shell:
            _open_shell(task, task.shell, answer, channel)
        answer.report = check(task.config, task.workers.in_guest())
    except UsageError as error:
        answer.refusal = str(error)
    except SetupError as error:
        answer.trouble = str(error)
    if (baseline := task.config.criteria.baseline) and os.path.exists(baseline):
        answer.baseline = Path(baseline).read_text()
    return answer


def main() -> None:
    gc.freeze()
    gc.enable()
    results = os.dup(1)
    os.dup2(2, 1)
    line = _work(pickle.loads(Path(sys.argv[1]).read_bytes()), results).as_line()
    with open(results, "wb") as port:
        port.write(line)
