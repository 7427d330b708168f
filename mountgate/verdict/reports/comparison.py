"""Several reports as one table: a row for each scenario, a column for each report."""

from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mountgate.text import counted, markdown
from mountgate.verdict.reports import summary
from mountgate.verdict.reports.terminal import COLOURS, plain
from mountgate.verdict.results import Report, Result

_WORDS = {"passed": "ok", "failed": "FAIL", "expected-failure": "known", "unexpected-pass": "STALE"}
_STYLES = {"ok": "green", "FAIL": "red", "DATA LOST": "bold red", "STALE": "red", "-": "dim"}


def word(result: Result | None) -> str:
    if result is None:
        return "-"
    return "DATA LOST" if result.data_loss else _WORDS.get(result.outcome, result.outcome)


class ComparedScenario(NamedTuple):
    scenario: Result
    cells: list[Result | None]

    @property
    def words(self) -> list[str]:
        return [word(cell) for cell in self.cells]

    @property
    def differs(self) -> bool:
        """Whether the runs that had this scenario disagree about it."""
        return len({word(cell) for cell in self.cells if cell}) > 1

    @property
    def is_notable(self) -> bool:
        return any(cell and cell.outcome != "passed" for cell in self.cells)


class Comparison(NamedTuple):
    names: Sequence[str]
    reports: Sequence[Report]

    def rows(self, everything: bool = True) -> list[ComparedScenario]:
        columns = [{result.id: result for result in report.results} for report in self.reports]
        scenarios = {key: result for column in columns for key, result in column.items()}
        rows = (
            ComparedScenario(result, [column.get(key) for column in columns])
            for key, result in scenarios.items()
        )
        shown = (row for row in rows if everything or row.is_notable)
        return sorted(shown, key=lambda row: not row.differs)

    def differences(self) -> str:
        if len(self.reports) < 2:
            return ""
        if count := sum(row.differs for row in self.rows()):
            return f"The runs differ in {counted(count, 'scenario')}, shown first."
        return "No scenario differs between the runs that had it."

    def _omitted(self, everything: bool) -> str:
        hidden = len(self.rows()) - len(self.rows(everything))
        sentence = f"Not shown: {counted(hidden, 'scenario')} that passed in every run."
        return sentence if hidden else ""

    def show(self, out: Console, everything: bool = True) -> None:
        table = Table("scenario", "level", box=box.SIMPLE_HEAD, pad_edge=False)
        for name in self.names:
            table.add_column(plain(name), overflow="fold")
        table.columns[0].overflow = "fold"
        for row in self.rows(everything):
            cells = (Text(each, _STYLES.get(each, "yellow")) for each in row.words)
            table.add_row(plain(row.scenario.id), row.scenario.level, *cells)
        verdicts = (Text(r.verdict, f"bold {COLOURS[r.verdict]}") for r in self.reports)
        table.add_row("verdict", "", *verdicts)
        if not out.is_terminal:
            out.width = 1000
        out.print(table, soft_wrap=False)
        for name, report in zip(self.names, self.reports, strict=True):
            out.print(plain(f"{name}: {report.reason}"))
        for sentence in filter(None, (self.differences(), self._omitted(everything))):
            out.print(sentence)

    def as_markdown(self, everything: bool = True) -> str:
        lines = [
            ["scenario", "level", *map(markdown, self.names)],
            ["---"] * (2 + len(self.names)),
            ["**verdict**", "", *(f"**{report.verdict}**" for report in self.reports)],
            ["tally", "", *(summary.tally(report.results) for report in self.reports)],
            *(
                [markdown(row.scenario.id), row.scenario.level, *row.words]
                for row in self.rows(everything)
            ),
        ]
        table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
        reasons = "".join(
            "- " + markdown(f"{name}: {report.reason} {summary.conditions(report)}") + "\n"
            for name, report in zip(self.names, self.reports, strict=True)
        )
        notes = f"{self.differences()} {self._omitted(everything)}".strip()
        return "\n".join(filter(None, (table, reasons, notes))).rstrip() + "\n"
