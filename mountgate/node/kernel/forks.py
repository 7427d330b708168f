"""Run Python in a child process, for work that changes a process for good."""

import contextlib
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def fork(work: Callable[[], object]) -> int:
    """Run `work` in a child that never returns into the caller's code."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(status)


def attempt(work: Callable[[], T]) -> tuple[T | None, Exception | None]:
    """The result or the exception, in a form that can be sent to another process."""
    try:
        return work(), None
    except Exception as error:
        return None, error


def resident(work: Callable[[], T], stay: Callable[[], object]) -> tuple[int, T]:
    """Fork a child that does `work`, reports back, and on success goes on to `stay`."""
    reader, writer = os.pipe()

    def child() -> None:
        close_all_but([writer])
        result, error = attempt(work)
        with open(writer, "wb") as pipe:
            pickle.dump((result, error), pipe)
        if error is None:
            stay()

    pid = fork(child)
    os.close(writer)
    with open(reader, "rb") as pipe:
        report = pipe.read()
    result, error = pickle.loads(report) if report else (None, ChildProcessError("a child died"))
    if error is not None:
        reap(pid)
        raise error
    return pid, result  # type: ignore[return-value]


def in_child(work: Callable[[], T]) -> T:
    """The result of `work`, done in a process that is thrown away."""
    pid, result = resident(work, stay=lambda: None)
    reap(pid)
    return result


def reap(pid: int) -> None:
    # A node's init collects every child by itself.
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)


def close_all_but(kept: Iterable[int] = ()) -> None:
    """Close inherited descriptors above 2, so that no pipe or mount is held open by accident."""
    # Without close_range (Linux 5.9) Python would try every number up to the limit.
    for descriptor in {int(name) for name in os.listdir("/proc/self/fd")} - {0, 1, 2, *kept}:
        with contextlib.suppress(OSError):
            os.close(descriptor)


def state_and_session(pid: int) -> tuple[str, int]:
    """Return the state's letter of a process or thread, which is X once it is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            letter, _, _, session, _ = file.read().rpartition(b") ")[2].split(maxsplit=4)
    except (FileNotFoundError, ProcessLookupError, ValueError):
        return "X", 0
    return letter.decode(), int(session)


def state(pid: int) -> str:
    return state_and_session(pid)[0]


def is_alive(pid: int) -> bool:
    return state(pid) not in "ZX"
