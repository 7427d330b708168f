"""Save one reproducer for each cause of a run's failures."""

import contextlib
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mountgate import storage
from mountgate.errors import UsageError
from mountgate.node.secrets.masking import masked
from mountgate.text import printable
from mountgate.trial.reproducers import Reproducer
from mountgate.trial.reproducers.opening import Finding, whole_script
from mountgate.trial.reproducers.planting import HOME, relocated
from mountgate.trial.reproducers.script import NoReproducer
from mountgate.verdict.reports import summary
from mountgate.verdict.results import Report, Result

_LONGEST_NAME = 64
_FILLERS = {"a", "an", "and", "are", "as", "has", "in", "is", "its", "of", "that", "the", "with"}


def check_directory(directory: str) -> None:
    """Refuse now a directory that cannot be written, so that a long run is not in vain."""
    if os.path.lexists(directory) and not os.path.isdir(directory):
        raise UsageError(f"--reproducers: {directory} is not a directory.")
    try:
        storage.check_outputs(os.path.join(directory, "any.sh"))
    except UsageError as error:
        reason = str(error).rpartition(": ")[2]
        raise UsageError(f"--reproducers: cannot write in {directory}: {reason}") from None


def name_for(result: Result) -> str:
    """Name a row of a table after its cause, and any other scenario after its id."""
    parts = [result.id]
    if result.hazards:
        parts = [result.profile, *result.harm[:1], *result.hazards]
    found = re.findall(r"[a-z0-9]+", " ".join(parts).lower().replace("'", ""))
    name = "-".join(word for word in found if not (result.hazards and word in _FILLERS))
    if len(name) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME + 1].rpartition("-")[0]
    return name or "reproducer"


def write(finding: Finding, reproducer: Reproducer, directory: str, name: str) -> str:
    """Return the path of the file. One that is there already is never changed."""
    finding = finding._replace(subject=reproducer.subject or finding.subject)
    if HOME in reproducer.text:
        finding = finding._replace(seen=relocated(finding.seen))
    try:
        os.makedirs(directory, exist_ok=True)
        for number in itertools.count(1):
            path = Path(directory, f"{name}.sh" if number == 1 else f"{name}-{number}.sh")
            text = whole_script(finding, reproducer.text, reproducer.needs, path.name)
            if _create(path, text.encode(errors="surrogateescape")):
                break
    except OSError as error:
        raise NoReproducer(f"It cannot be written in {directory}: {error.strerror}.") from None
    return printable(str(path))


def _create(path: Path, data: bytes) -> bool:
    """Tell whether the file now holds this data."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755)
    except FileExistsError:
        return path.is_file() and os.access(path, os.R_OK) and path.read_bytes() == data
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
    except BaseException:
        path.unlink()
        raise
    owner = path.parent.stat()  # Under sudo, it belongs to whoever owns the directory.
    with contextlib.suppress(OSError):
        os.chown(path, owner.st_uid, owner.st_gid)
    return True


def require_no_secret(reproducer: Reproducer, values: Sequence[bytes]) -> None:
    if masked(reproducer.text, values, whole_only=True) != reproducer.text:
        raise NoReproducer(
            "It would hold the value of one of your Secrets. If your command line has that, use "
            "--env NAME for it."
        )


def _chosen(results: list[Result], reproducers: Mapping[str, Reproducer]) -> Result:
    tried = [result for result in results if result.id in reproducers]
    if not tried and results[0].cause == "timeout":
        raise NoReproducer("A scenario that has timed out is not run again.")
    if not tried:
        raise NoReproducer("It did not fail in the same way when it was run again.")
    if not (chosen := next((each for each in tried if reproducers[each.id].text), None)):
        raise NoReproducer(reproducers[tried[0].id].why_none)
    return chosen


def finding_of(result: Result, subject: str, kernel: str) -> Finding:
    return Finding(result.expected, summary.sentence(result), subject, kernel, result.report)


def save(
    report: Report, reproducers: Mapping[str, Reproducer], directory: str, secrets: Sequence[bytes]
) -> None:
    """Name each file in its results. `reproducers` are by the id of their scenario."""
    for group in summary.groups(report):
        if group.first.outcome != "failed":
            continue
        results = [group.first, *group.others]
        try:
            chosen = _chosen(results, reproducers)
            require_no_secret(reproducers[chosen.id], secrets)
            finding = finding_of(chosen, report.implementation, report.kernel)
            finding = finding._replace(report=group.report)
            path = write(finding, reproducers[chosen.id], directory, name_for(chosen))
        except NoReproducer as reason:
            report.warnings.append(printable(f"No reproducer for {group.first.id}. {reason}"))
        else:
            for result in results:
                result.reproducer = path
