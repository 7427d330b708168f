"""Rewrite the files that are generated from the code: python docs/generate.py"""

import itertools
import json
from pathlib import Path

import msgspec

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


def _scenarios() -> str:
    catalogue = launch.catalogue()
    strict = sum(scenario.level == "strict" for scenario in catalogue)
    lines = [
        "# Scenarios",
        "",
        "Generated from the scenarios' own declarations by `python docs/generate.py`.",
        "",
        f"There are {len(catalogue)} scenarios, {strict} of them strict, and {len(FLAWS)} flaws. "
        "An id is the name, then `/` and a variant if there are any. "
        "`mountgate list --flaws` describes the flaws.",
    ]
    for profile in protocol.PROFILES:
        lines += ["", f"## {profile}", ""]
        lines += ["| Name | Variants | Level | Claim | Report | Catches |", "|---" * 6 + "|"]
        own = (scenario for scenario in catalogue if scenario.profile == profile)
        for name, variants in itertools.groupby(own, lambda s: "/".join(s.id.split("/")[:2])):
            lines.append(_row(name, list(variants)))
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    schemas = TOP / "mountgate" / "schemas"
    return {
        TOP / "docs" / "scenarios.md": _scenarios(),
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
