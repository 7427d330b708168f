"""A seccomp filter that holds system calls until a listener has answered (Linux 5.5)."""

import contextlib
import ctypes
import fcntl
import os
import signal
import struct
from typing import NamedTuple

from mountgate.node.kernel import forks
from mountgate.node.kernel.syscalls import checked, libc
from mountgate.node.stepping import calls

_AUDIT_NUMBERS = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_SECCOMP_CALLS = {"x86_64": 317, "aarch64": 277}
_SET_MODE_FILTER = 1
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE = 1 << 5
_CONTINUE = 1
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_SET_FLAGS = 0x40082104
_WAKE_ON_SAME_CORE = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")

# Classic BPF: a code, how far to jump if true and if false, and a constant.
_INSTRUCTION = struct.Struct("HBBI")
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16


def program(machine: str) -> bytes:
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    code = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, _AUDIT_NUMBERS[machine]),
        allow,
        (_LOAD, 0, 0, _NUMBER_AT),
    ]
    for number, call in calls.by_number(machine).items():
        answer = [notify]
        if when := call.when:
            answer = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * when.position)]
            if when.bits:
                answer += [(_IF_ANY_BIT, 0, 1, when.bits), notify]
            for value in when.values:
                answer += [(_IF_EQUAL, 0, 1, value), notify]
            answer.append(allow)
        code += [(_IF_EQUAL, 0, len(answer), number), *answer]
    return b"".join(_INSTRUCTION.pack(*instruction) for instruction in (*code, allow))


def install() -> int:
    """Filter this process and all that it starts, for good. Returns the listener."""
    machine = os.uname().machine
    code = ctypes.create_string_buffer(text := program(machine))
    header = struct.pack("HP", len(text) // _INSTRUCTION.size, ctypes.addressof(code))
    call = _SECCOMP_CALLS[machine]
    # From Linux 5.19, a signal does not interrupt a call that the listener has received.
    listener: int = libc.syscall(call, _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)
    if listener < 0:
        listener = libc.syscall(call, _SET_MODE_FILTER, _NEW_LISTENER, header)
    checked(listener)
    with contextlib.suppress(OSError):  # Before Linux 6.6, each step only takes longer.
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_SAME_CORE)
    return listener


class Held(NamedTuple):
    """A thread that waits for an answer."""

    listener: int
    id: int
    thread: int
    number: int
    arguments: list[int]

    def answer(self, error: int = 0) -> bool:
        """Let the call go on, or fail it. False if a signal has taken the thread away meanwhile."""
        response = _RESPONSE.pack(self.id, 0, -error, 0 if error else _CONTINUE)
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self.listener, _SEND, response)
            return True
        return False


def receive(listener: int) -> Held | None:
    """Return the next held call, or None if its thread has gone since the listener was polled."""
    try:
        notification = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
    except FileNotFoundError:
        return None
    id, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
    return Held(listener, id, thread, number, arguments)


def is_available() -> bool:
    """Tell whether calls can be held and let go here. Distributions backport, so this tries."""

    def try_answering() -> None:
        """Say how it went by the signal that it dies of, since a write or an exit would be held."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        with contextlib.suppress(OSError):
            # The kernel checks the flags of an answer before it finds that nobody waits for one.
            Held(install(), 0, 0, 0, []).answer()
            signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGKILL)

    if os.uname().machine not in _SECCOMP_CALLS:
        return False
    return forks.in_child(lambda: os.waitpid(forks.fork(try_answering), 0)[1] == signal.SIGTERM)
