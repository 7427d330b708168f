"""Run the `mountgate` command in a fork of a process that has done its imports.

Those are half of a short run, and the tests make hundreds.
"""

import contextlib
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from mountgate.commands import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "mountgate.commands.check", "mountgate.harness"])


def _become_mountgate(arguments, directory, environment, streams):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(streams):
        with open(path, "a" if number else "r") as stream:
            os.dup2(stream.fileno(), number)
    with open(0, closefd=False) as sys.stdin:
        sys.exit(main.main(arguments))


def run(arguments, directory, input):
    """Return the exit status, the standard output and the standard error."""
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdin", "stdout", "stderr")]
        for path, text in zip(streams, (input, "", ""), strict=True):
            path.write_text(text)
        given = (arguments, directory, dict(os.environ), streams)
        with contextlib.closing(_FORKS.Process(target=_become_mountgate, args=given)) as process:
            process.start()
            process.join()
            return process.exitcode, *(path.read_text(errors="replace") for path in streams[1:])
