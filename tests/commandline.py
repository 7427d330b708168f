"""Running mountgate as a user does."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

from tests import preloaded

TOP = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "mountgate"]
PYTHON = shlex.join([sys.executable, f"-Xpycache_prefix={sys.pycache_prefix or ''}"])
"""For a node, which gets none of our variables, and would compile each module at each start."""
TEARDOWN = str(TOP / "examples" / "teardown.sh")
CONTROL = "control/idle-tmpfs-is-cleaned"
NO_TABLES = "not (combined or payloads or csi-disk or csi-shares)"
EVERY_TENTH_ROW = f"({NO_TABLES} or (0- and not csi-disk))"
ONE_VOLUME_KIND = "(teardown or not (projected or downwardapi or configmap))"
FEW_CSI = "(not csi or csi-pods or any-root-will-do/inline or inline-kill)"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def schema(name):
    return json.loads((TOP / "mountgate" / "schemas" / f"{name}.json").read_text())


_REPORTS = jsonschema.Draft202012Validator(schema("report"))


def program(name):
    """An outside program. The tox environments that need one require it: no skipping."""
    found = shutil.which(name)
    assert found, f"{name} is not installed; .ci/run shows how to install it"
    return found


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def processes_with(variable):
    """The living processes that have NAME=VALUE in their environment."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if variable.encode() in (entry / "environ").read_bytes().split(b"\0"):
                found[int(entry.name)] = (
                    (entry / "cmdline").read_bytes().replace(b"\0", b" ").decode()
                )
        except OSError:
            continue
    return found


def cgroups_of(pids):
    """A cgroup is named after its server, and other runs' servers may be at work beside ours."""
    name = re.compile(rf"mountgate-{os.stat('/proc/self/ns/pid').st_ino}-(\d+)-\d+")
    return [
        path
        for path, _, _ in os.walk("/sys/fs/cgroup")
        if (match := name.fullmatch(os.path.basename(path))) and int(match[1]) in pids
    ]


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str
    report: dict | None = None

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def results(self):
        return {result["id"]: result for result in self.report["results"]}

    def ids(self, *outcomes, level=None):
        return {
            id
            for id, result in self.results.items()
            if result["outcome"] in outcomes and level in (None, result["level"])
        }


@dataclass
class Mountgate:
    directory: Path
    command: tuple = tuple(COMMAND)

    def __call__(self, *arguments, input="", **options):
        arguments = [*map(str, arguments)]
        if self.command == tuple(COMMAND) and not options:
            finished = Finished(*preloaded.run(arguments, self.directory, input))
        else:
            done = subprocess.run(
                [*self.command, *arguments],
                cwd=self.directory,
                input=input,
                capture_output=True,
                errors="replace",
                **options,
            )
            finished = Finished(done.returncode, done.stdout, done.stderr)
        assert "Traceback" not in finished.stderr, finished.stderr
        return finished

    def with_report(self, *arguments, **options):
        path = self.directory / "report.json"
        path.unlink(missing_ok=True)
        finished = self(*arguments, "--json", path, **options)
        assert path.exists(), finished.text
        finished.report = json.loads(path.read_text())
        return finished

    def check(self, *arguments, **options):
        finished = self.with_report("check", *arguments, **options)
        _REPORTS.validate(finished.report)
        return finished


def after(script, directory):
    """mountgate, in a mount namespace that the script has changed."""
    return Mountgate(directory, ("unshare", "--mount", "sh", "-ec", script, "sh", *COMMAND))
