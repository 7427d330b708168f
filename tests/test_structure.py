"""Rules about the tree itself."""

import re
import subprocess
import sys

from tests.commandline import TOP


def test_examples_stand_alone():
    """They are there to be copied. `lint-imports` holds the layers of the package itself."""
    for path in (TOP / "examples").rglob("*.py"):
        ours = re.findall(r"^(?:from|import) (mountgate\S*)", path.read_text(), re.MULTILINE)
        assert {*ours} <= ({"mountgate.harness"} if path.name.startswith("test_") else set())


def test_every_scenario_has_a_claim(mountgate):
    lines = mountgate("list").stdout.splitlines()

    assert lines
    assert all(line.endswith(".") for line in lines)


def test_generated_files_are_current():
    done = subprocess.run(
        [sys.executable, TOP / "docs" / "generate.py", "--check"], capture_output=True
    )

    assert done.returncode == 0, done.stdout + done.stderr


def test_links_in_the_docs_lead_somewhere():
    for page in (TOP / "README.md", *(TOP / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!https:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
