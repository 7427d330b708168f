"""Find the first row on which an outcome changes, by halving the rows between two."""

from collections.abc import Callable, Mapping, Sequence

from mountgate.commands.matrix.rows import MatrixRow
from mountgate.text import counted
from mountgate.verdict.reports.comparison import word
from mountgate.verdict.results import RowReport

_MOST_CHANGES_SHOWN = 10


def between(known: Mapping[str, MatrixRow], old: str, new: str) -> list[str]:
    """Return the rows from `old` to `new`, without those that need another runner."""
    runners = {known[old].runner, known[new].runner}
    names = [name for name, row in known.items() if row.runner in runners]
    if names.index(old) > names.index(new):
        names.reverse()
    return names[names.index(old) : names.index(new) + 1]


def _outcomes(row: RowReport) -> dict[str, str]:
    """An error is our own trouble, and says nothing about the kernel."""
    return {each.id: word(each) for each in row.report.results if each.outcome != "error"}


def _changes(old: RowReport, new: RowReport) -> dict[str, str]:
    before, after = _outcomes(old), _outcomes(new)
    changed = (id for id in before if after.get(id, before[id]) != before[id])
    return {id: f"  {id}: {before[id]} on {old.row}, {after[id]} on {new.row}" for id in changed}


def search(
    names: Sequence[str], boot: Callable[[Sequence[str]], list[RowReport]]
) -> tuple[list[RowReport], str]:
    """Return the rows that were booted, in order, and what they show."""
    booted = {row.row: row for row in boot([names[0], names[-1]])}
    first, last = booted.values()
    if silent := [row.row for row in (first, last) if not _outcomes(row)]:
        return [first, last], f"Nothing was bisected, since {silent[0]} gave no outcome."
    if not (followed := _changes(first, last).keys()):
        return [first, last], f"No outcome differs between {first.row} and {last.row}."
    remaining = [*names]
    while len(remaining) > 2:
        (row,) = boot([remaining[middle := len(remaining) // 2]])
        booted[row.row] = row
        if followed & _changes(first, row).keys():
            del remaining[middle + 1 :]
        elif followed <= _outcomes(row).keys():
            del remaining[:middle]
        else:
            del remaining[middle]
    unchanged, changed = remaining
    changes = [*_changes(booted[unchanged], booted[changed]).values()]
    lines = [f"The first row on which an outcome changes is {changed}."]
    lines += changes[:_MOST_CHANGES_SHOWN]
    if more := changes[_MOST_CHANGES_SHOWN:]:
        lines.append(f"  and {counted(len(more), 'other scenario')}")
    if unjudged := names[names.index(unchanged) + 1 : names.index(changed)]:
        lines.append(f"The change may be as early as {unjudged[0]}, which gave no outcome.")
    if later := followed - _changes(first, booted[changed]).keys():
        lines.append(f"A later row changes {counted(len(later), 'other scenario')}.")
    return [booted[name] for name in names if name in booted], "\n".join(lines)
