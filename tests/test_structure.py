"""Rules about the tree itself."""

import re
import subprocess
import sys

from tests.commandline import TOP

PAGES = [*TOP.glob("*.md"), *(TOP / "docs").rglob("*.md")]


def test_examples_stand_alone():
    """They are there to be copied. `lint-imports` holds the layers of the package itself."""
    examples = list((TOP / "examples").rglob("*.py"))

    assert examples
    for path in examples:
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


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors(page):
    """Return the names that GitHub gives to the page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each link that stays in the repository."""
    for inline, defined in re.findall(r"(?m)\]\(([^)]+)\)|^\[[^]]+\]: (\S+)", prose(page)):
        path, _, anchor = (inline or defined).partition("#")
        if not path.startswith("https:"):
            yield (page.parent / path).resolve() if path else page, anchor


def test_links_in_the_docs_lead_somewhere():
    found = [(page, *link) for page in PAGES for link in links(page)]

    broken = [
        f"{page}: {target}#{anchor}"
        for page, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert any(anchor for _, _, anchor in found)
    assert broken == []


def test_the_index_leads_to_every_page():
    pages = {*(TOP / "docs").glob("*/*.md")}

    assert pages
    assert pages - {target for target, _ in links(TOP / "docs" / "README.md")} == set()
