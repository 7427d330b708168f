"""Rewrite the files that are generated from the code: python docs/generate.py"""

import ast
import inspect
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from mountgate import harness
from mountgate.builtin.flaws import FLAWS
from mountgate.drivers import protocol
from mountgate.engine.baseline import Baseline
from mountgate.engine.results import MatrixReport, Report
from mountgate.harness.declaration import Declaration
from mountgate.plugin import launch
from mountgate.replay.findings import ReplayReport
from mountgate.text import link

TOP = Path(__file__).parent.parent
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def _json(content: object) -> str:
    return json.dumps(content, indent=2) + "\n"


def _driver_schema() -> str:
    types = (protocol.Request, protocol.Greeting, protocol.Reply)
    (request, greeting, reply), definitions = msgspec.json.schema_components(types)
    del request["discriminator"]
    messages = {"anyOf": [{"$ref": "#/$defs/Request"}, greeting, reply]}
    return _json(DIALECT | messages | {"$defs": {"Request": request, **definitions}})


def _listed(values: list[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))


def _row(name: str, variants: list[Declaration]) -> str:
    first = variants[0]
    claim = first.claim + (f" Needs `{first.feature}`." if first.feature else "")
    claim += f" *1.34.3: {first.evidence}*" if first.evidence else ""
    cells = [
        f"`{name}`",
        _listed([variant.id.removeprefix(name).lstrip("/") for variant in variants]),
        first.level,
        claim,
        _listed([f"[{v.report}]({link(v.report)})" for v in variants if v.report]),
        _listed([flaw for variant in variants for flaw in variant.catches]),
    ]
    return f"| {' | '.join(cells)} |"


def _behaviour(scenario: Declaration) -> str:
    return "/".join(scenario.id.split("/")[:2])


def _scenarios() -> str:
    catalogue = launch.catalogue()
    strict = sum(scenario.level == "strict" for scenario in catalogue)
    lines = [
        "# Scenarios",
        "",
        "Generated from the scenarios' own declarations by `python docs/generate.py`.",
        "",
        f"There are {len({*map(_behaviour, catalogue)})} behaviours. With their variants they make "
        f"{len(catalogue)} scenarios, {strict} of them strict, which catch {len(FLAWS)} flaws. "
        "An id is the name, then `/` and a variant if there are any. "
        "`mountgate list --flaws` describes the flaws.",
    ]
    for profile in protocol.PROFILES:
        lines += ["", f"## {profile}", ""]
        lines += ["| Name | Variants | Level | Claim | Report | Catches |", "|---" * 6 + "|"]
        own = (scenario for scenario in catalogue if scenario.profile == profile)
        for name, variants in itertools.groupby(own, _behaviour):
            lines.append(_row(name, list(variants)))
    return "\n".join(lines) + "\n"


def _signature(name: str, function: Any) -> str:
    if isinstance(function, property):
        return name
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def _attribute_docs(body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    """Yield the name and the docstring, if any, of each field or constant."""
    for statement, following in itertools.pairwise([*body, None]):
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            name = ast.unparse(getattr(statement, "target", None) or statement.targets[0])
            text = getattr(following, "value", None) if isinstance(following, ast.Expr) else None
            yield name, text.value if isinstance(text, ast.Constant) else ""


def _members(kind: type) -> Iterator[tuple[str, str]]:
    (definition,) = ast.parse(inspect.getsource(kind)).body
    if not issubclass(kind, Exception):
        yield from _attribute_docs(definition.body)
    for statement in definition.body:
        if getattr(statement, "name", "") == "__init__":
            attributes = _attribute_docs(statement.body)
            yield from ((name.removeprefix("self."), text) for name, text in attributes if text)
    for name, member in vars(kind).items():
        if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
            yield _signature(name, member), inspect.getdoc(member) or ""


def _table(members: Iterable[tuple[str, str]]) -> list[str]:
    rows = [f"| `{name}` | {' '.join(text.split())} |" for name, text in members if name[0] != "_"]
    return ["", "| Name | Meaning |", "|---|---|", *rows] if rows else []


def _harness() -> str:
    public = {name: getattr(harness, name) for name in harness.__all__}
    classes = {n: each for n, each in public.items() if getattr(each, "__name__", "") == n}
    functions = {name: classes.pop(name) for name in public if inspect.isfunction(public[name])}
    constants = dict(
        pair
        for module in (harness, harness.manifests)
        for pair in _attribute_docs(ast.parse(inspect.getsource(module)).body)
    )
    lines = [
        "# `mountgate.harness`",
        "",
        "Generated from its docstrings by `python docs/generate.py`. "
        "[The guide](own-scenarios.md) shows it in use.",
        *_table(
            [
                *((_signature(n, each), inspect.getdoc(each)) for n, each in functions.items()),
                *((name, text) for name, text in constants.items() if name in public),
            ]
        ),
    ]
    for name, kind in classes.items():
        lines += ["", f"## {name}", "", inspect.getdoc(kind), *_table(_members(kind))]
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    schemas = TOP / "mountgate" / "schemas"
    return {
        TOP / "docs" / "scenarios.md": _scenarios(),
        TOP / "docs" / "harness.md": _harness(),
        schemas / "driver.json": _driver_schema(),
        schemas / "report.json": _json(DIALECT | msgspec.json.schema(Report)),
        schemas / "matrix-report.json": _json(DIALECT | msgspec.json.schema(MatrixReport)),
        schemas / "replay-report.json": _json(DIALECT | msgspec.json.schema(ReplayReport)),
        schemas / "baseline.json": _json(DIALECT | msgspec.json.schema(Baseline)),
    }


if __name__ == "__main__":
    import sys

    stale = {
        path: text
        for path, text in generated().items()
        if not path.exists() or path.read_text() != text
    }
    for path, text in stale.items():
        print(f"out of date: {path}")
        if "--check" not in sys.argv:
            path.write_text(text)
    sys.exit(bool(stale) and "--check" in sys.argv)
