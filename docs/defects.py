"""Read the bugs of real software from docs/findings, check them, and print their pages.

docs/develop/extending.md describes the files.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from mountgate.text import link, markdown
from mountgate.trial.declaration import Declaration
from mountgate.verdict.baseline import Baseline

T = TypeVar("T")

TOP = Path(__file__).resolve().parent.parent
FINDINGS = TOP / "docs" / "findings"
BASELINES = TOP / "baselines"

_TABLES = ("combined/", "payloads/")
"""Hundreds of their rows fail for a few causes, so a page need not name each."""
_OF_ONE_MACHINE = re.compile(
    r"""(?<![\w.}/-])(?<!\w")(?<!"')/(?:root|home|work|Users)/\S*|\S*/\.cache/\S*"""
)


class Invalid(Exception):
    """A data file cannot be read."""


class PublicReport(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    """As owner/repository#number."""
    title: str = ""
    """Only if somebody has opened it and read that."""
    note: str = ""
    """A sentence, unless it reports just this bug."""


class Defect(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    """Of its script."""
    title: str
    text: str
    harm: str
    scenarios: list[str] = []
    """Ids, or what they start with. The script is that of the first, which is a whole id."""
    versions: list[str] = []
    """Oldest first, if they are not the component's."""
    run_with: str = ""
    """The version for its script, if that is not the last."""
    reports: list[PublicReport] = []
    no_script: str = ""
    """Why it has none."""
    check: str = ""
    """In place of the component's."""

    def covers(self, id: str) -> bool:
        return any(f"{id}/".startswith(f"{each}/") for each in self.scenarios)


class Component(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    versions: list[str]
    check: str
    """The arguments of `mountgate check`, in which {version} is filled in."""
    defects: list[Defect] = msgspec.field(name="defect")
    heading: str = ""
    about: str = ""
    seen_in: str = "{versions}"
    baseline: str = ""
    """The name of each version's baseline, such as kubernetes-{version}."""

    def versions_of(self, defect: Defect) -> list[str]:
        return defect.versions or self.versions


class Page(msgspec.Struct, forbid_unknown_fields=True):
    title: str
    introduction: str
    components: list[str]
    ending: str = ""


class Run(msgspec.Struct, forbid_unknown_fields=True):
    """The run in which a script has shown its fault."""

    scenario: str
    version: str
    kernel: str
    sha256: str


class Filed(NamedTuple):
    """A component, with the directory of its scripts."""

    component: Component
    directory: Path

    @classmethod
    def read(cls, path: Path) -> "Filed":
        return cls(_read(path, Component), path.with_suffix(""))

    @property
    def record(self) -> Path:
        return self.directory / "runs.json"

    @property
    def runs(self) -> dict[str, Run]:
        return _read(self.record, dict[str, Run]) if self.record.exists() else {}

    def script(self, defect: Defect) -> Path:
        return self.directory / f"{defect.name}.sh"


def _read(path: Path, kind: type[T]) -> T:
    decode = msgspec.toml.decode if path.suffix == ".toml" else msgspec.json.decode
    try:
        return decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise Invalid(f"{path}: {error}") from None


def _pages(findings: Path) -> Iterator[tuple[Path, Page, list[Filed]]]:
    for path in sorted(findings.glob("*/page.toml")):
        page = _read(path, Page)
        yield path.parent, page, [Filed.read(path.with_name(f"{n}.toml")) for n in page.components]


def digest(script: bytes) -> str:
    return hashlib.sha256(script).hexdigest()


def paths_of_one_machine(text: str) -> list[str]:
    return _OF_ONE_MACHINE.findall(text)


def _and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def _cited(report: PublicReport) -> str:
    title = f', "{markdown(report.title.rstrip("."))}"' if report.title else ""
    return f"[{report.id}]({link(report.id)}){title}. {report.note}".rstrip()


def _script_line(filed: Filed, defect: Defect) -> str:
    if not (run := filed.runs.get(defect.name)):
        return f"None was run. {defect.no_script}"
    path = filed.script(defect)
    return (
        f"[{path.name}]({path.relative_to(filed.directory.parents[1])}), which showed the bug "
        f"with {filed.component.seen_in.format(versions=run.version)}, on Linux {run.kernel}."
    )


def _entry(filed: Filed, defect: Defect) -> Iterator[str]:
    component = filed.component
    versions = component.seen_in.format(versions=_and(component.versions_of(defect)))
    yield from ("", f"### {defect.title}", "", defect.text.strip(), "")
    yield f"- **Component:** {component.name}"
    yield f"- **Seen in:** {versions}"
    yield f"- **Harm:** {defect.harm}"
    for report in defect.reports:
        yield f"- **Public report:** {_cited(report)}"
    if not defect.reports:
        yield "- **Public report:** None is known."
    yield f"- **Script:** {_script_line(filed, defect)}"
    if defect.scenarios:
        whole = [id for id in defect.scenarios if id.rpartition("/")[0] not in defect.scenarios]
        names = _and([f"`{id}`" for id in whole])
        yield f"- **Found by:** the test suite mountgate, in {names}"


def _index(components: Sequence[Filed]) -> Iterator[str]:
    yield from ("", "| Component | Bug | Script |", "|---|---|---|")
    for filed in components:
        for defect in filed.component.defects:
            path = filed.script(defect).relative_to(filed.directory.parents[1])
            script = f"[{path.name}]({path})" if defect.name in filed.runs else "none"
            bug = f"[{defect.title}](#{_anchor(defect.title)})"
            yield f"| {filed.component.heading or filed.component.name} | {bug} | {script} |"


def pages(findings: Path = FINDINGS) -> dict[Path, str]:
    found = {}
    for directory, page, components in _pages(findings):
        source = f"<!-- Generated from {directory.name}/ by python docs/generate.py. -->"
        lines = [f"# {page.title}", "", source, "", page.introduction.strip(), *_index(components)]
        for filed in components:
            component = filed.component
            lines += ["", f"## {component.heading or component.name}"]
            lines += ["", component.about.strip()] if component.about else []
            for defect in component.defects:
                lines += _entry(filed, defect)
        lines += ["", page.ending.strip()] if page.ending else []
        found[directory.with_name(f"{directory.name}.md")] = "\n".join(lines) + "\n"
    return found


def _faults_of_script(filed: Filed, defect: Defect) -> Iterator[str]:
    path, run = filed.script(defect), filed.runs.get(defect.name)
    if not run:
        if not defect.no_script:
            yield "has no script that was run, and no `no_script` that says why"
    elif defect.no_script:
        yield "has a script, and also `no_script`"
    elif not path.exists() or digest(path.read_bytes()) != run.sha256:
        yield f"has a {path.name} that is not the file that was run"
    elif [run.scenario] != defect.scenarios[:1]:
        yield f"has the script of {run.scenario}, which is not its first scenario"
    elif run.version not in filed.component.versions_of(defect):
        yield f"has a script that was run with {run.version}, which is not among its versions"
    elif local := paths_of_one_machine(path.read_text(errors="replace")):
        yield f"has a script with the path {local[0]}"


def _failing(component: Component, baselines: Path) -> dict[str, set[str]]:
    """Return the ids that fail, for each version that has a baseline."""
    if not component.baseline:
        return {}
    start, _, end = f"{component.baseline}.json".partition("{version}")
    return {
        path.name.removeprefix(start).removesuffix(end): {*_read(path, Baseline).failures}
        for path in baselines.glob(f"{start}*{end}")
    }


def _faults_of_data(
    component: Component, defect: Defect, catalogue: Mapping[str, Declaration], baselines: Path
) -> Iterator[str]:
    for name in defect.scenarios:
        if not any(f"{id}/".startswith(f"{name}/") for id in catalogue):
            yield f"names the scenario {name}, which does not exist"
    for report in defect.reports:
        if not link(report.id):
            yield f"names the report {report.id}, which is not owner/repository#number"
    if (failing := _failing(component, baselines)) and defect.scenarios:
        seen = {version for version, ids in failing.items() if defect.scenarios[0] in ids}
        for version in sorted(seen ^ {*component.versions_of(defect)}):
            verb = "fails" if version in seen else "does not fail"
            yield f"has the wrong versions: in the baselines, {version} {verb} its first scenario"


def _omissions(
    components: Sequence[Component], catalogue: Mapping[str, Declaration], baselines: Path
) -> Iterator[str]:
    failing = {id for c in components for ids in _failing(c, baselines).values() for id in ids}
    defects = [defect for component in components for defect in component.defects]
    for id in sorted(failing & catalogue.keys()):
        own = [defect for defect in defects if defect.covers(id)]
        if not own and not id.startswith(_TABLES):
            yield f"a baseline fails {id}, and no bug names that scenario"
        cited = {report.id for defect in own for report in defect.reports}
        if (report := catalogue[id].report) and report not in cited:
            yield f"a baseline fails {id}, and no bug with that scenario cites its report {report}"


def problems(
    scenarios: Sequence[Declaration], findings: Path = FINDINGS, baselines: Path = BASELINES
) -> Iterator[str]:
    """Yield each way in which the data, the scripts, the catalogue and the baselines disagree."""
    catalogue = {scenario.id: scenario for scenario in scenarios}
    for directory, page, components in _pages(findings):
        for path in sorted(directory.glob("*.toml")):
            if path.stem not in ("page", *page.components):
                yield f"{path}: page.toml does not list it"
        for filed in components:
            component, names = filed.component, [each.name for each in filed.component.defects]
            for defect in component.defects:
                faults = [
                    *_faults_of_script(filed, defect),
                    *_faults_of_data(component, defect, catalogue, baselines),
                    *(["is the name of two bugs"] if names.count(defect.name) > 1 else []),
                ]
                yield from (f"{filed.directory}.toml: {defect.name} {fault}" for fault in faults)
            scripts = {path.stem for path in filed.directory.glob("*.sh")}
            for name in sorted((scripts - filed.runs.keys()) | (filed.runs.keys() - {*names})):
                yield f"{filed.directory}: {name}.sh belongs to no bug, or to no run"
        omitted = _omissions([filed.component for filed in components], catalogue, baselines)
        yield from (f"{directory}: {omission}" for omission in omitted)
