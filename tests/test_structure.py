"""Rules about the tree itself."""

import ast
import re
import subprocess
import sys

import pytest

from mountgate.harness import scenario
from tests.commandline import TOP


def imports(directory):
    for path in (TOP / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize(
    ("directory", "forbidden"),
    [
        ("mountgate/kernel", r"mountgate\.(?!kernel)"),
        ("mountgate/observe", r"mountgate\.builtin"),
        ("mountgate/harness", r"mountgate\.builtin"),
        ("scenarios", r"mountgate\.builtin|fixtures|scenarios|tests"),
        ("mountgate/builtin", r"mountgate\.(harness|observe|replay|manifest\.expected)"),
        ("mountgate/builtin/reference", r"mountgate\.builtin\.(flaws|models)"),
        ("examples", r"mountgate"),
    ],
)
def test_no_mistake_can_pass_itself(directory, forbidden):
    names = list(imports(directory))

    assert names
    assert not [name for name in names if re.match(forbidden, name)]


def test_every_scenario_is_declared():
    for path in (TOP / "scenarios").glob("test_*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
                assert [d for d in node.decorator_list if ast.unparse(d).startswith("scenario(")], (
                    node.name
                )
                assert ast.get_docstring(node), node.name


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"catches": []}, "must name a flaw"),
        ({"needs": ["secondid"]}, "'secondid' is not one of"),
        ({"level": "strict"}, "must give the evidence"),
    ],
)
def test_bad_declaration_is_an_error(fields, cause):
    with pytest.raises(ValueError, match=cause):
        scenario(**{"profile": "writer", "level": "core", "catches": ["x"]} | fields)(imports)


def test_generated_files_are_current():
    done = subprocess.run(
        [sys.executable, TOP / "docs" / "generate.py", "--check"], capture_output=True
    )

    assert done.returncode == 0, done.stdout + done.stderr


def test_links_in_the_docs_lead_somewhere():
    for page in (TOP / "README.md", *(TOP / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!https:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
