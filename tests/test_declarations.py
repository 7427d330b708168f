"""Nothing that a driver says of itself turns a failure into a pass."""

import pytest

from tests.commandline import PYTHON

DRIVER = """
import os, subprocess
from msgspec.structs import replace
from mountgate.builtin.driver import Builtin
from mountgate.trial.driver import protocol

class Driver(Builtin):
{}

Driver(flaws={})()
"""
REUSABLE = """
    def hello(self, request):
        return replace(super().hello(request), reusable=True)

    def reset(self, request):
        self._changes |= dict.fromkeys(self._cluster)
        self._cluster.clear()
        return protocol.OK
"""
COPIES = """
    def start_node(self, request):
        (self._node.root / {0!r}).mkdir(parents=True)
        pods = self._node.known_pods
        self._node.known_pods = lambda: pods() - set(['.cache'])
        return super().start_node(request)

    def apply(self, request):
        import base64
        for document in request.objects:
            for value in document.get("data", dict()).values():
                with open(self._node.root / {0!r} / "copy", "ab") as copy:
                    copy.write(base64.b64decode(value))
        return super().apply(request)
"""
KILL = "faults/killed-writer-converges/secret"


@pytest.fixture
def check(mountgate, tmp_path):
    def run(methods, selection, *more, flaws=()):
        (tmp_path / "driver.py").write_text(DRIVER.format(methods, list(flaws)))
        driver = f"{PYTHON} driver.py"
        return mountgate.check("--driver", driver, "-k", selection, "--level", "strict", *more)

    return run


def test_sound_reusable_driver_is_accepted(check):
    run = check(REUSABLE, "backing or leaks or start-waits", "--cycles", 2)

    assert run.status == 0, run.text


@pytest.mark.parametrize("directory", ["cache", "pods/.cache"])
def test_reusable_driver_is_still_caught_copying_secrets(check, directory):
    run = check(REUSABLE + COPIES.format(directory), "only-in-memory or updates-leave-nothing/secr")

    assert (run.status, run.ids("passed")) == (1, set())
    assert "A SECRET LEAKED" in run.report["reason"]


def test_idle_pid_does_not_pass_the_kill_scenario(check):
    idle = """
    def start_node(self, request):
        super().start_node(request)
        return protocol.Reply(True, pid=subprocess.Popen(["sleep", "600"], process_group=0).pid)
    """
    run = check(idle, KILL, flaws=["keeps-orphaned-generations"])

    assert run.status == 1
    assert "is not the writer" in run.results[KILL]["message"]


def test_agent_that_is_restarted_within_the_sync_passes_it(check):
    supervised = """
    def sync(self, request):
        from mountgate.errors import Crash
        try:
            return super().sync(request)
        except Crash:
            self.start_node(request)
            return super().sync(request)
    """

    assert check(supervised, KILL).status == 0


def test_fewer_cycles_are_only_the_users_to_grant(check):
    late = """
    syncs = 0

    def hello(self, request):
        return replace(super().hello(request), cycles=1)

    def sync(self, request):
        self.syncs += 1
        return super().sync(request) if self.syncs < 5 else protocol.OK
    """
    run = check(late, "added-key-appears/secret")

    assert run.status == 1
    assert "To run fewer, pass --cycles 1." in run.stdout
    assert check(late, "added-key-appears/secret", "--cycles", 1).status == 0


def test_container_that_the_driver_denies_is_found(check):
    denies = """
    def container(self, request):
        reply = super().container(request)
        return protocol.Reply(False, "refused") if request.pod == "escaping" else reply
    """

    assert check(denies, "link-out-of-volume", flaws=["follows-subpath-links"]).status == 1


@pytest.mark.parametrize("problem", ["setup", "unsupported", "crash", "not-found"])
def test_excuse_does_not_hide_lost_data(check, problem):
    excuses = f"""
    def teardown(self, request):
        os.unlink(f"{{self._node.root}}-backup/rows.db")
        return protocol.Reply(False, problem={problem!r})
    """
    run = check(excuses, "control")

    assert run.status == 1
    assert "DATA WAS LOST" in run.report["reason"]


def test_what_was_opted_out_of_is_named_with_the_verdict(check):
    modest = """
    def hello(self, request):
        return replace(super().hello(request), profiles=["writer"], features=[])
    """
    run = check(modest, "directory-watcher or data-link", "--cycles", 1)

    assert run.status == 0
    assert "(writer) in " in run.stdout
    skipped = "Skipped 2 scenarios: the implementation does not offer data-symlink."
    assert skipped in run.stdout.splitlines()[-1]
