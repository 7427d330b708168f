"""--scenarios DIR, and plain pytest in somebody else's repository."""

import json
import shlex
import shutil
import sys

import pytest

from tests.commandline import TOP, Mountgate

OWN = "rotation/retired-certificate-goes"
FAULTY = ["--sut", "reference+leaves-dangling-links"]
HEAD = "from mountgate.harness import *\n"
MINIMAL = """
@scenario(profile="teardown", level="strict"{})
def test_it(dead_node):
    "It is cleaned."
    dead_node.secret()
    dead_node.teardown().assert_clean()
"""


@pytest.fixture
def own(tmp_path):
    """Named as mountgate's own directory is, and a package too."""
    directory = shutil.copytree(TOP / "examples/scenarios", tmp_path / "my own" / "scenarios")
    shutil.rmtree(directory / "__pycache__", ignore_errors=True)
    (directory / "__init__.py").touch()
    return directory


@pytest.mark.parametrize("workers", [0, 2])
def test_they_are_judged_with_commands_that_work(mountgate, own, workers):
    before = {*own.iterdir()}

    run = mountgate.check("--scenarios", own, *FAULTY, "-k", "rotation", "-n", workers)

    result = run.results[OWN]
    assert (run.status, result["files"]) == (1, ["+ /etc/gateway/tls/0.crt  <a dangling link>"])
    assert mountgate.check(*shlex.split(result["repeat"])[2:]).ids("failed") == {OWN}
    shell = mountgate(*shlex.split(result["look"])[1:], input="enter -c 'ls /etc/gateway/tls'")
    assert "0.crt\n1.crt" in shell.stdout
    assert {*own.iterdir()} == before


def test_they_are_listed_checked_and_recorded(mountgate, tmp_path, own):
    options = ["--scenarios", own, "-k", "rotation"]

    assert mountgate("list", *options).stdout.split()[:3] == [OWN, "writer", "core"]
    assert "caught in 1 of 1 run" in mountgate("selfcheck", *options).stdout
    run = mountgate.check(*options, *FAULTY, "--baseline", "b.json", "--update-baseline")
    assert (run.status, run.report["warnings"]) == (0, [])
    assert list(json.loads((tmp_path / "b.json").read_text())["failures"]) == [OWN]


def test_file_names_may_repeat_ours_and_import_their_neighbours(mountgate, tmp_path, own):
    (own / "test_honesty.py").write_text(HEAD + "import neighbour\n" + MINIMAL.format(""))
    (own / "neighbour.py").touch()
    (tmp_path / "test_more.py").write_text(HEAD + MINIMAL.format(""))
    selection = "honesty/it or more/it or honesty/retry"

    run = mountgate.check("--scenarios", own, "--scenarios", ".", "-k", selection)

    assert run.ids("passed") == {"honesty/it", "more/it", "honesty/retry-finishes"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (MINIMAL.format(', catches=["typo"]'), "catches 'typo'"),
        (MINIMAL.format(', needs=["secondid"]'), "test_bad.py:3: ValueError: 'secondid' is not"),
        (MINIMAL.format("").replace("teardown", "tear", 1), "profile 'tear'"),
        (MINIMAL.format("").replace("def ", "async def "), "a plain function"),
        (MINIMAL.format("").replace("test_it", "check_it"), "starts with test_"),
        (MINIMAL.format("").replace("def", "@variants(a=[1, 1])\ndef"), "is taken"),
        ("def test_plain(): assert 0", "not a function with @scenario"),
        ("def (", "SyntaxError"),
        ("", "has no scenario"),
    ],
)
def test_bad_file_is_wrong_usage(mountgate, tmp_path, source, cause):
    (tmp_path / "test_bad.py").write_text(HEAD + source)

    run = mountgate("check", "--scenarios", ".", "-n", 2)

    assert run.status == 2
    assert cause in run.stderr


@pytest.mark.parametrize("command", [["check"], ["list"], ["selfcheck"], ["matrix", "debian-6.1"]])
@pytest.mark.parametrize("directory", ["absent", "."])
def test_directory_without_scenarios_is_wrong_usage(mountgate, command, directory):
    assert mountgate(*command, "--scenarios", directory).status == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("def test_it(node): manifest('absent')", "no manifest named 'absent'"),
        ("def test_it(node): node.start([])", "one object of kind Pod"),
        ("def test_it(node, nod): pass", "No fixture is named nod"),
        ("def test_it(): pass", "judges nothing"),
    ],
)
def test_mistake_in_a_scenario_blames_nobody(mountgate, tmp_path, body, cause):
    (tmp_path / "test_own.py").write_text(
        f'{HEAD}@scenario(profile="writer", level="core")\n{body}'
    )

    run = mountgate.check("--scenarios", ".", "-k", "own/it")

    assert run.status == 3
    assert cause in run.stdout


@pytest.mark.parametrize("workers", [0, 2])
def test_plain_pytest_runs_them_beside_ordinary_tests(tmp_path, own, workers):
    (own.parent / "conftest.py").write_text('pytest_plugins = ["mountgate.plugin"]')
    (own.parent / "test_unit.py").write_text("def test_sum(): assert 1 + 1 == 2")
    (own / "__init__.py").unlink()
    plain = Mountgate(own.parent, (sys.executable, "-m", "pytest", f"-n={workers}"))

    unit, sound, faulty = plain("test_unit.py"), plain(), plain(*FAULTY)

    assert (unit.status, sound.status, faulty.status) == (0, 0, 1)
    assert "reference" not in unit.stdout
    assert "ACCEPTED (a subset) reference: 1 of 1" in sound.stdout
    assert "--scenarios scenarios" in faulty.stdout
