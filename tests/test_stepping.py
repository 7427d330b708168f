"""The stepper by itself, on ordinary programs."""

import os
import re
import shlex
import sys
from functools import partial
from pathlib import Path

import pytest

from mountgate.errors import SetupError
from mountgate.node.observe import files, processes
from mountgate.node.sandbox.process import Command
from mountgate.node.stepping import calls, seccomp
from mountgate.node.stepping.client import Stepping
from mountgate.node.stepping.plan import Interruption, Plan
from tests import inside
from tests.commandline import wait_until

WATCHED = "/run/watched"
SCRIPT = "mkdir d && echo a >d/f && ln -s d/f l && mv l m && chmod 600 m && rm d/f && rmdir d"
STEPS = ["mkdir d", "create d/f", "write d/f", "symlink l", "rename l m", "chmod m"]
STEPS += ["unlink d/f", "rmdir d"]


@pytest.fixture
def step(sandbox):
    stepping = Stepping(sandbox)
    sandbox.call(os.mkdir, WATCHED)

    def run(line, interruption=None, dangling="none"):
        look = partial(inside.dangles, f"{WATCHED}/{dangling}")
        stepping.begin(Plan([WATCHED], look, interruption))
        command = Command(line, WATCHED, {"PATH": os.defpath, "LC_ALL": "C"})
        process = sandbox.spawn(stepping.filtered(command), talks=False)
        return process.wait(60), stepping.end(), process.stderr.decode()

    yield run
    stepping.close()


def python(program):
    return shlex.join([sys.executable, "-ISc", program])


def test_children_are_held_and_only_calls_in_the_directory_are_steps(step):
    status, trace, _ = step(f"echo x >/run/other; ls; {SCRIPT}; cat /etc/passwd")

    assert (status, trace.steps) == (0, STEPS)


def test_threads_descriptors_links_and_mounts_are_followed(step):
    program = f"""
import os, threading
os.symlink({WATCHED!r}, "/run/way")
here = os.open(".", os.O_RDONLY)
os.chdir("/")
def work():
    file = os.open(".", os.O_TMPFILE | os.O_WRONLY, dir_fd=here)
    os.link(f"/proc/self/fd/{{file}}", "key", dst_dir_fd=here, follow_symlinks=True)
    os.truncate("/run/way/key", 1)
    os.close(os.open("run/way/key", os.O_WRONLY))
    os.mkdir("/run/way/m/")
threading.Thread(target=work).start()
"""
    _, trace, log = step(f"{python(program)} && mount -t tmpfs x m && umount m")

    steps = [re.sub(r"#\d+ \(deleted\)", "NEW", each) for each in trace.steps]
    assert steps == [
        "create .",
        "link NEW key",
        "truncate key",
        "mkdir m",
        "mount m",
        "umount m",
    ], log


RAW_CALLS = """
import ctypes, fcntl, os, socket, struct
def call(name, *arguments):
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return ctypes.CDLL(None).syscall(NUMBERS[name], *wide)
def submit(operation):
    context, data = ctypes.c_ulong(), ctypes.create_string_buffer(1)
    call("io_setup", 1, ctypes.byref(context))
    fields = struct.pack("16xH2xIQQ", operation, file, ctypes.addressof(data), 1)
    request = ctypes.create_string_buffer(fields, 64)
    call("io_submit", context, 1, struct.pack("P", ctypes.addressof(request)))
file = os.open("f", os.O_RDWR)
"""


@pytest.mark.parametrize(
    ("program", "steps"),
    [
        ("socket.socket(socket.AF_UNIX).bind('s')", ["create s"]),
        ("socket.socket(socket.AF_UNIX).bind(b'\\0s'); socket.socket().bind(('', 0))", []),
        ("submit(0); submit(1); submit(2)", ["write f", "fsync f"]),
        ("call('io_submit', 0, 1, 8); call('bind', 0, 8, 9)", []),
        ("call('pivot_root', b'm', b'absent')", ["pivot_root m absent"]),
        ("call('file_setattr', -100, b'f', bytes(24), 24, 0)", ["chattr f"]),
        ("call('ioctl', file, 0x40086602, bytes(8)); os.isatty(file)", ["chattr f"]),
        ("call('ioctl', file, 0x40049409, file)", ["write f"]),
        ("call('syncfs', file); call('sync_file_range', file, 0, 0, 0)", ["fsync f"] * 2),
        (
            "picked = call('fspick', -100, b'm', 0); call('fsconfig', picked, 0, b'ro', 0, 0);"
            "call('fsconfig', picked, 7, 0, 0, 0); assert os.statvfs('m').f_flag & os.ST_RDONLY",
            ["remount m"],
        ),
        (
            "for clones in 0, 1: call('open_tree_attr', -100, b'm', clones, bytes(32), 32)",
            ["remount m"],
        ),
    ],
)
def test_rare_calls_are_steps_only_when_they_change_something(step, program, steps):
    machine = os.uname().machine
    numbers = {call.name: number for number, call in calls.by_number(machine).items()}
    numbers["io_setup"] = {"x86_64": 206, "aarch64": 0}[machine]
    step("touch f; mkdir m; mount -t tmpfs x m")

    status, trace, log = step(python(f"NUMBERS = {numbers}{RAW_CALLS}{program}"))

    assert (status, trace.steps) == (0, steps), log


def test_listener_of_a_program_that_has_ended_is_closed(step, sandbox):
    descriptors = partial(sandbox.call, os.listdir, f"/proc/{max(sandbox.call(processes.pids))}/fd")
    before = len(descriptors())

    for _ in range(5):
        step("true")

    assert wait_until(lambda: len(descriptors()) == before, 10)


def test_state_between_two_calls_is_seen_and_named(step):
    _, trace, _ = step("ln -s f l; touch f", dangling="l")

    assert trace.sentence("dangling") == "After `symlink l` (step 1 of 3), l dangles."


@pytest.mark.parametrize(("fault", "said"), [("ENOSPC", "No space"), ("EIO", "Input/output")])
def test_failed_call_is_not_made(step, sandbox, fault, said):
    status, trace, log = step(SCRIPT, Interruption(fault, 4))

    assert (status, trace.steps, trace.interruption) == (1, STEPS[:4], (fault, 4))
    assert said in log
    assert sandbox.call(files.inventory, WATCHED).keys() == {f"{WATCHED}/d", f"{WATCHED}/d/f"}


def test_kill_ends_the_whole_script_before_the_call(step, sandbox):
    status, trace, _ = step("mkdir a; mkdir b; mkdir c", Interruption("kill", 2))

    assert (status, trace.describe_interruption()) == (-9, "a kill before `mkdir b` (step 2)")
    assert sandbox.call(files.listing, WATCHED) == [f"{WATCHED}/a"]


def test_tiny_writes_are_not_all_steps(step, sandbox):
    _, trace, _ = step("dd if=/dev/zero of=f bs=1 count=500")

    assert len(trace.steps) == 33
    assert sandbox.call(files.inventory, WATCHED) == {f"{WATCHED}/f": 500}


def test_dead_stepper_is_our_own_trouble(sandbox):
    stepping = Stepping(sandbox)
    sandbox.call(os.kill, max(sandbox.call(processes.pids)), 9)

    with pytest.raises(SetupError, match="has died"):
        stepping.end()


@pytest.mark.parametrize(
    ("machine", "header"), [("x86_64", "asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_numbers_are_those_of_the_kernels_headers(machine, header):
    if not (
        found := [*Path("/usr/include").glob(header), *Path("/usr/include").glob(f"*/{header}")]
    ):
        pytest.skip(f"needs {header}")
    defined = re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", found[0].read_text())
    numbers = {name: int(number) for name, number in defined}
    known = {call.name: number for number, call in calls.by_number(machine).items()}

    assert len(known.keys() & numbers.keys()) > 30
    assert all(numbers.get(name, number) == number for name, number in known.items())
    assert seccomp.program(machine)
