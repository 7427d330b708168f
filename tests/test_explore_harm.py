"""A search finds harm however an example ends, says what it left out, and shows no secret."""

import argparse
import contextlib
import itertools
import urllib.parse
from typing import ClassVar

import pytest

from mountgate.commands import arguments
from mountgate.commands.explore import session
from mountgate.commands.explore.explorer import Explorer
from mountgate.commands.explore.report import ExploreReport
from mountgate.errors import DataLoss, ProtocolError, Unavailable, Violation
from mountgate.harness import Volume, objects
from mountgate.run.config import RunConfig
from mountgate.trial.examples import Example, Operation
from mountgate.trial.pool import Pool
from mountgate.trial.search import Failure, Search
from mountgate.verdict.baseline import Baseline, KnownFailure
from tests.commandline import COMMAND, PYTHON, Mountgate
from tests.test_csi import PASSWORD, VOLUMES, variant

ENDINGS = {"crash": "kill -SEGV $$", "timeout": "sleep 100"}
WITH_SECRET = objects(Volume("secret", {"a": b"value-001-of-alpha"}).at("/data"))
CASES = {
    "walk": Example((Operation("start", (WITH_SECRET,)),)),
    "updates": Example((Operation("judge"),)),
    "dead_nodes": Example((Operation("judge"),)),
    "csi_walk": Example(
        (Operation("publish", (1, 0, False)), Operation("delete", (1, "doubled"))),
        (("lifecycle", "persistent"),),
    ),
}
TEARDOWN = "rm -rf $KUBELET_ROOT/pods"


def failure_in(fixture, *options, case=None):
    parser = argparse.ArgumentParser()
    arguments.add_run(parser)
    config = RunConfig.from_parsed(parser.parse_args([*map(str, options)]))
    with contextlib.closing(Pool(config.subjects())) as pool:
        search = next(each for each in session.searches(pool.subjects) if each.fixture == fixture)
    with contextlib.closing(search.pool):
        return search.attempt(case or CASES[fixture])


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("fixture", "option", "command", "harm"),
    [
        ("walk", "--writer-cmd", "cat >/var/tmp/copy", "secret-leak"),
        ("updates", "--writer-cmd", "cat >/var/tmp/copy", "secret-leak"),
        ("dead_nodes", "--teardown-cmd", TEARDOWN, "data-loss"),
    ],
)
def test_command_that_ends_badly_is_searched_for_harm(fixture, option, command, harm, ending):
    seconds = 30 if ending == "crash" else 0.5 if fixture == "walk" else 2

    failure = failure_in(fixture, option, f"{command}; {ENDINGS[ending]}", "--timeout", seconds)

    assert failure.error.harm == (harm,)


@pytest.mark.parametrize("fixture", ["walk", "updates"])
def test_driver_that_breaks_the_protocol_is_searched_for_harm(tmp_path, monkeypatch, fixture):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "driver.py").write_text(
        """
import sys
from mountgate.builtin import driver

class Garbles(driver.Builtin):
    def apply(self, request):
        print([each.get("data") for each in request.objects], file=sys.stderr, flush=True)
        return "nonsense"

Garbles(profiles=["writer"])()
"""
    )

    assert failure_in(fixture, "--driver", f"{PYTHON} driver.py").error.harm == ("secret-leak",)


def test_plugin_that_dies_is_searched_for_harm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = variant(
        tmp_path,
        """
        def detach(self, path):
            if len(mountinfo.read().stack(path)) > 1:
                os.system(f"rm -r {path}/*")
                os._exit(1)
            super().detach(path)
        """,
    )

    failure = failure_in("csi_walk", "--csi-cmd", command, "--csi-volume", VOLUMES)

    assert (failure.error.harm, failure.error.cause) == (("data-loss",), "crash")


def test_shell_tells_of_harm_before_a_crash(mountgate):
    writer = f"cat >/var/tmp/copy; {ENDINGS['crash']}"
    run = mountgate("shell", "atomicity/values-are-never-partial/secret", "--writer-cmd", writer)

    assert "/var/tmp/copy" in run.stdout


@pytest.mark.parametrize(
    "body",
    [
        """
        def node_publish_volume(self, request):
            from urllib.parse import quote
            raise Refusal("INTERNAL", f"{request.secrets} {quote(str(request.secrets), safe='')}")
        """,
        """
        def __init__(self):
            raise SystemExit(open("volumes.yaml").read())
        """,
    ],
    ids=["in-an-answer", "at-its-start"],
)
def test_users_secret_is_shown_nowhere(mountgate, tmp_path, body):
    password = "p@ss&w0rd<9>xK#pQ/zz"
    (tmp_path / "volumes.yaml").write_text(VOLUMES.read_text().replace(PASSWORD, f"'{password}'"))
    command = f"P='{password}' {variant(tmp_path, body)}"

    run = mountgate(
        *("explore", "--csi-cmd", command, "--csi-volume", "volumes.yaml", "--examples", 1),
        *("--seed", 1, "--save", "out", "--json", "out/report.json"),
    )

    shown = run.text + "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert "[secret]" in shown
    assert password not in urllib.parse.unquote(shown)


def test_examples_that_need_a_second_id_are_left_out_with_the_remedy(tmp_path):
    alone = Mountgate(tmp_path, ("unshare", "--map-root-user", *COMMAND))

    run = alone.with_report("explore", "--profile", "writer", "--examples", 1, "--seed", 1)

    assert (run.status, run.report["findings"]) == (3, [])
    assert all(
        words in run.stdout.splitlines()[-1] for words in ("INCONCLUSIVE", "sudo", "newuidmap")
    )
    assert run.report["narrowed"][0].startswith("Skipped 1 update.")


def test_walk_whose_kill_could_not_be_made_does_not_pass():
    with pytest.raises(Unavailable, match="without --no-stepping"):
        failure_in("walk", "--no-stepping", case=Example((Operation("start", (WITH_SECRET, 1)),)))


class Scripted(Search):
    """Its cases are sets of letters, and it is told how each ends."""

    examples, fixture, share = "case", "letters", 1
    phrases: ClassVar = dict(zip("abc", "abc", strict=True))

    def __init__(self, drawn, endings):
        super().__init__("teardown", None)
        self._drawn, self._endings = drawn, endings

    def cases(self, seed):
        return (Example(tuple(map(Operation, letters))) for letters in itertools.cycle(self._drawn))

    def traits(self, case):
        return frozenset(step.verb for step in case.steps) & self.phrases.keys()

    def smaller(self, case):
        return case.shorter()

    def catalogued(self, traits):
        return ()

    def attempt(self, case, alone=False):
        error = self._endings.get("".join(step.verb for step in case.steps))
        if error and not isinstance(error, Violation):
            raise error
        return error and Failure(error, len(case.steps))


def searched(drawn, endings, listed=(), allow_skips=False):
    report = ExploreReport(implementation="", seed=0, kernel="", mountgate="")
    report.allow_skips = allow_skips
    baseline = Baseline(2, dict.fromkeys(listed, KnownFailure("known", "assertion", [])))
    Explorer(report, baseline, None, len, str).run([Scripted(drawn, endings)], len(drawn))
    return report


@pytest.mark.parametrize(
    ("ending", "statuses"),
    [
        (Unavailable("disk", "a disk", "Use sudo."), (3, 0)),
        (Unavailable("disk", "a newer kernel"), (0, 0)),
        (ProtocolError("Nonsense."), (3, 3)),
    ],
)
def test_example_that_was_not_judged_leaves_the_search_open(ending, statuses):
    reports = [searched(["a", "b"], {"b": ending}, allow_skips=allow) for allow in (False, True)]

    assert tuple(report.exit_status for report in reports) == statuses


def test_harm_that_is_met_while_shrinking_is_reported():
    endings = {"ab": Violation("Untidy."), "b": Violation("Untidy."), "a": DataLoss("Gone.")}

    report = searched(["ab"], endings, listed=["found-letters-b/teardown"])

    assert (report.exit_status, [each.harm for each in report.findings]) == (1, [[], ["data-loss"]])


def test_harm_is_not_dropped_for_sharing_an_id_with_an_excused_failure():
    """x and y are no traits, so all of these cases have one id."""
    endings = {"xy": Violation("Untidy."), "y": Violation("Untidy."), "x": DataLoss("Gone.")}

    report = searched(["xy"], endings, listed=["found-letters-plain/teardown"])

    assert (report.exit_status, [each.harm for each in report.findings]) == (1, [[], ["data-loss"]])
