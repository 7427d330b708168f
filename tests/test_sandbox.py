"""The life of a sandbox, as the harness sees it."""

import os
import select
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from mountgate.errors import SetupError, Timeout
from mountgate.node.sandbox import client
from mountgate.node.sandbox.client import Sandboxes
from mountgate.node.sandbox.layout import Blueprint
from mountgate.run.config import RunConfig
from mountgate.run.subjects.builtin import BuiltinOptions
from mountgate.teardown.options import TeardownOptions
from mountgate.trial.pool import Pool
from mountgate.writer.options import WriterOptions

LOADED = partial(eval, "set(__import__('sys').modules)", {})


def test_closing_a_sandbox_twice_leaves_its_neighbour_running(sandboxes, sandbox):
    other = sandboxes.create(Blueprint())

    other.close()
    other.close()

    assert sandbox.call(os.getpid) == 1


def test_node_that_was_not_waited_for_is_gone_once_the_next_is_closed(sandboxes):
    first, second = (sandboxes.create(Blueprint()) for _ in range(2))
    held, theirs = os.pipe()
    first.attach(signal.pause, [theirs])
    os.close(theirs)
    assert not select.select([held], [], [], 0)[0]

    first.close(wait=False)
    second.close(wait=False)

    assert select.select([held], [], [], 0)[0]
    os.close(held)


def test_sandbox_that_was_built_ahead_is_fresh_and_of_the_kind_asked_for(sandboxes):
    for _ in range(4):
        with sandboxes.create(Blueprint()) as sandbox:
            sandbox.call(os.mkdir, "/run/mine")  # It would fail in a sandbox that has been used.
    with sandboxes.create(Blueprint(modules=("wave",))) as other:
        assert "wave" in other.call(LOADED)


def test_closing_the_server_ends_a_sandbox_that_is_still_open():
    with Sandboxes() as own:
        forgotten = own.create(Blueprint())

    with forgotten, pytest.raises(SetupError, match="runs the nodes was killed"):
        forgotten.call(os.getpid)


def test_node_that_stops_answering_is_given_up_and_the_next_one_works(sandboxes, monkeypatch):
    with monkeypatch.context() as impatient:
        impatient.setattr(client, "_OWN_WORK_SECONDS", 3)
        stuck = sandboxes.create(Blueprint())

    with stuck, pytest.raises(Timeout, match="stopped answering"):
        stuck.call(time.sleep, 600)

    with sandboxes.create(Blueprint()) as fresh:
        assert fresh.call(os.getpid) == 1


def test_large_values_cross_whole(sandbox):
    data = os.urandom(8 << 20)

    assert sandbox.call(bytes.swapcase, data) == data.swapcase()


def test_nodes_start_with_what_they_need_and_no_avoidable_fork_handler():
    # On Python 3.14, ctypes brings in threading by itself.
    listing = [sys.executable, "-c", "import ctypes, sys; print(*sys.modules)"]
    avoidable = {"random", "threading"} - {*subprocess.check_output(listing, text=True).split()}
    pool = Pool()

    def loaded(kind):
        subject = RunConfig((kind,)).subjects()[0]
        with pool.sandboxes(subject).create(subject.blueprint) as sandbox:
            return sandbox.call(LOADED)

    try:
        assert not loaded(BuiltinOptions(("reference",))) & avoidable
        assert "mountgate.builtin.writer.command" in loaded(WriterOptions("true"))
        assert not loaded(TeardownOptions("true")) & avoidable
    finally:
        pool.close()
