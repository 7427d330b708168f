"""Rewrite the files that are generated from the code: python docs/generate.py"""

import ast
import inspect
import itertools
import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import defects
import msgspec

from mountgate import harness
from mountgate.builtin.flaws import FLAWS
from mountgate.commands.explore.report import ExploreReport
from mountgate.commands.replay.acceptance import ReplayBaseline
from mountgate.commands.replay.findings import ReplayReport
from mountgate.csi import source
from mountgate.csi.disks.hazards import ODD, DiskHazards
from mountgate.csi.shares.hazards import ShareHazards
from mountgate.plugin import launch
from mountgate.pods import manifests
from mountgate.run.profiles import PROFILES
from mountgate.teardown.hazards import Hazards
from mountgate.text import link, markdown
from mountgate.trial.combinations import Combination
from mountgate.trial.declaration import Declaration
from mountgate.trial.driver import protocol
from mountgate.verdict.baseline import Baseline
from mountgate.verdict.results import MatrixReport, Report
from mountgate.writer.hazards import Update

TOP = Path(__file__).parent.parent
REFERENCE = TOP / "docs" / "reference"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_TABLES = {
    "teardown": "A teardown copes with each pair of [hazards](hazards.md#dead-nodes).",
    "csi-shares": "No data is lost, each OK is true and a volume can be removed, with each pair of "
    "[hazards](hazards.md#shares).",
    "csi": "No data is lost and each OK is true, with each pair of [hazards](hazards.md#disks).",
    "writer": "Every state of an update is sound, with each pair of [hazards](hazards.md#updates).",
}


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
    is_table = len({variant.claim for variant in variants}) > 1
    family = name.partition("/")[0]
    claim = _TABLES[family if family in _TABLES else first.profile] if is_table else first.claim
    claim += f" Needs `{first.feature}`." if first.feature else ""
    if first.evidence and not is_table:
        claim += f" *{'' if first.profile == 'csi' else '1.34.3: '}{first.evidence}*"
    cells = [
        f"`{name}`",
        f"the {len(variants)} rows of a table"
        if is_table
        else _listed([variant.id.removeprefix(name).lstrip("/") for variant in variants]),
        _listed([variant.level for variant in variants]),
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
        f"{len(catalogue)} scenarios, of which {strict} are [strict](verdicts.md#levels). "
        "A scenario's id is its name, and then `/` and its variant if it has one.",
        "",
        f"*Catches* names the flaws that make a scenario fail. These are {len(FLAWS)} deliberate "
        "bugs in mountgate's own implementation, and `mountgate list --flaws` describes them.",
    ]
    for profile in PROFILES:
        own = [scenario for scenario in catalogue if scenario.profile == profile]
        lines += ["", f"## {profile}", "", f"{len(own)} scenarios.", ""]
        lines += ["| Name | Variants | Level | Claim | Report | Catches |", "|---" * 6 + "|"]
        for name, variants in itertools.groupby(own, _behaviour):
            lines.append(_row(name, list(variants)))
    return "\n".join(lines) + "\n"


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def _dimensions(kind: type[Combination]) -> Iterator[str]:
    yield from ("", "| Dimension | Name | Meaning | Own flaw | Strict, because |")
    yield "|---" * 5 + "|"
    for dimension, values in kind.dimensions.items():
        title = f"{dimension} (any number)" if dimension in kind.mixable else dimension
        for name, hazard in values.items():
            meaning = markdown(hazard.phrase)
            if hazard.simpler:
                meaning += f" (a special case of `{hazard.simpler}`)"
            yield f"| {title} | `{name}` | {meaning} | {hazard.flaw} | {hazard.strict} |"
            title = ""
    for pair, reason in kind.strict_pairs.items():
        yield f"| | `{'` + `'.join(pair)}` | | | {reason} |"
    if kind.clashes:
        yield from ("", "These pairs cannot occur:", "", "| Any of | With any of | Because |")
        yield "|---" * 3 + "|"
        for left, right, reason in kind.clashes:
            yield f"| {_names(left)} | {_names(right)} | {reason} |"


def _hazards() -> str:
    lines = [
        "# Hazards",
        "",
        "Generated by `python docs/generate.py`.",
        "",
        "A *hazard* is one awkward condition that a scenario sets up. Hazards come in groups, "
        "called dimensions. A scenario has at most one hazard from each, unless the dimension is "
        "marked *any number*. So some hazards that could meet on a real node are never tried "
        "together, such as a volume that is both mounted twice and covered. Every other pair is "
        "tried, unless it is listed as impossible.",
        "",
        "A hazard's *own flaw* is a deliberate bug that shows only when the hazard is there, which "
        "[proves that the hazard works](../develop/extending.md#a-hazard). A special case of a "
        "hazard may show that hazard's flaw too, but never the reverse.",
        "",
        "## Dead nodes",
        "",
        f"A [dead node](teardown.md#the-table-of-dead-nodes) has {len(Hazards.hazards)} possible "
        "hazards. With none, the kubelet's directory (*the root*) is a plain directory. It holds "
        "the kubelet's state, a secret, and three persistent volumes that are bind-mounted from "
        "other disks. A volume's hazards apply to the second of these volumes.",
        *_dimensions(Hazards),
        "",
        "## Updates",
        "",
        f"An [update](writers.md#the-table-of-updates) has {len(Update.hazards)} possible hazards. "
        "With none, it changes the middle one of a secret's three keys, which are all at the top "
        "of the volume and have mode 0644.",
        *_dimensions(Update),
        "",
        "## Disks",
        "",
        f"A [disk](csi-disks.md#the-table-of-disks) has {len(DiskHazards.hazards)} possible "
        "hazards. With none, it has a filesystem of the volume's type with three files, and is "
        f"there when the plugin is first called. A plugin may refuse a disk with {_names(ODD)}.",
        *_dimensions(DiskHazards),
        "",
        "## Shares",
        "",
        f"A [share](csi-shares.md#the-table-of-shares) has {len(ShareHazards.hazards)} possible "
        "hazards. With none, a pod writes to it and is deleted, and a new pod finds the data. With "
        "no moment, the fault strikes just before the unpublish.",
        *_dimensions(ShareHazards),
    ]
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
            yield _signature(name, member), inspect.cleandoc(member.__doc__ or "") or ""


def _documented(kind: type, public: Collection[type]) -> Iterable[tuple[str, str]]:
    """Return a class's members that have a docstring, and those of its bases that have no page."""
    bases = itertools.takewhile(lambda base: base not in public, kind.__mro__[1:])
    ours = [base for base in bases if base.__module__.startswith("mountgate")]
    members = (pair for each in [*ours[::-1], kind] for pair in _members(each))
    return {name: text for name, text in members if text}.items()


def _table(members: Iterable[tuple[str, str]]) -> list[str]:
    rows = [f"| `{name}` | {' '.join(text.split())} |" for name, text in members if name[0] != "_"]
    return ["", "| Name | Meaning |", "|---|---|", *rows] if rows else []


def _harness() -> str:
    public = {name: getattr(harness, name) for name in harness.__all__}
    classes = {n: each for n, each in public.items() if getattr(each, "__name__", "") == n}
    functions = {name: classes.pop(name) for name in public if inspect.isfunction(public[name])}
    constants = dict(
        pair
        for module in (harness, manifests, source)
        for pair in _attribute_docs(ast.parse(inspect.getsource(module)).body)
    )
    lines = [
        "# `mountgate.harness`",
        "",
        "Generated from its docstrings by `python docs/generate.py`. "
        "[The guide](../guide/own-scenarios.md) shows it in use.",
        *_table(
            [
                *((_signature(n, each), inspect.getdoc(each)) for n, each in functions.items()),
                *((name, text) for name, text in constants.items() if name in public),
            ]
        ),
    ]
    for name, kind in classes.items():
        lines += [
            "",
            f"## {name}",
            "",
            inspect.getdoc(kind),
            *_table(_documented(kind, classes.values())),
        ]
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    schemas = TOP / "mountgate" / "schemas"
    return {
        **defects.pages(),
        REFERENCE / "scenarios.md": _scenarios(),
        REFERENCE / "hazards.md": _hazards(),
        REFERENCE / "harness.md": _harness(),
        schemas / "driver.json": _driver_schema(),
        schemas / "report.json": _json(DIALECT | msgspec.json.schema(Report)),
        schemas / "matrix-report.json": _json(DIALECT | msgspec.json.schema(MatrixReport)),
        schemas / "replay-report.json": _json(DIALECT | msgspec.json.schema(ReplayReport)),
        schemas / "replay-baseline.json": _json(DIALECT | msgspec.json.schema(ReplayBaseline)),
        schemas / "explore-report.json": _json(DIALECT | msgspec.json.schema(ExploreReport)),
        schemas / "baseline.json": _json(DIALECT | msgspec.json.schema(Baseline)),
    }


if __name__ == "__main__":
    import sys

    try:
        stale = {
            path: text
            for path, text in generated().items()
            if not path.exists() or path.read_text() != text
        }
        problems = list(defects.problems(launch.catalogue()))
    except defects.Invalid as error:
        sys.exit(str(error))
    for path, text in stale.items():
        print(f"out of date: {path}")
        if "--check" not in sys.argv:
            path.write_text(text)
    sys.exit("\n".join(problems) or (bool(stale) and "--check" in sys.argv))
