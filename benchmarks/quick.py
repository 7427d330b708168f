"""Measure the quick loop: how soon a fault shows, what --quick costs, and what it catches.

python -m benchmarks.quick first-cause [NAME...]    faulty teardowns, with -x and without
python -m benchmarks.quick share [OPTION...]        --quick against a whole run of one subject
python -m benchmarks.quick catches [NAME...]        the faulty programs of quick_faults.toml
python -m benchmarks.quick slips [NAME...]          those of both slips.toml, at strict

With --record, the last two note in quick_catches.tsv the scenario that has rejected each program.
"""

import json
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import slips
from benchmarks.timed_check import TOP, check

MEASURED = TOP / "benchmarks" / "quick_catches.tsv"
_ROUNDS = 3


class Faulty(NamedTuple):
    name: str
    profile: str
    suffix: str
    text: str
    level: str = "core"


def _slips() -> Iterator[Faulty]:
    for profile in slips.DIRECTORIES:
        for name, source in slips.sources(profile).items():
            if "." not in name and not slips.listed(profile)[name].get("harmless"):
                yield Faulty(name, profile, *source, level="strict")


def _faults() -> Iterator[Faulty]:
    for name, fault in tomllib.loads((TOP / "benchmarks/quick_faults.toml").read_text()).items():
        text = (base := TOP / fault["base"]).read_text()
        assert text.count(fault["old"]) == 1, name
        yield Faulty(name, fault["profile"], base.suffix, text.replace(fault["old"], fault["new"]))


def _command(program: Faulty, directory: Path) -> list[str]:
    if program.profile == "csi":
        shutil.copy(TOP / "examples/csi/csi.proto", directory)
        (directory / "plugin.py").write_text(program.text)
        line = shlex.join([sys.executable, str(directory / "plugin.py")])
    else:
        line = slips.built(directory, program.suffix, program.text)
    options = [f"--{program.profile}-cmd={line}", f"--level={program.level}"]
    return [sys.executable, "-m", "mountgate", "check", *options]


def _rejection(command: list[str]) -> dict[str, Any] | None:
    done = subprocess.run([*command, "-x", "--json=-"], cwd=TOP, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"There was no verdict.\n{done.stderr}")
    results = json.loads(done.stdout)["results"]
    return next((result for result in results if result["effect"] == "rejects"), None)


def _record(name: str, id: str) -> None:
    lines = MEASURED.read_text().splitlines()
    if (line := f"{name}\t{id}") not in lines:
        MEASURED.write_text(
            "".join(f"{each}\n" for each in (lines[0], *sorted([*lines[1:], line])))
        )


def catches(programs: list[Faulty], record: bool) -> None:
    """A program counts only if a whole run rejects it, and --quick runs a part of that."""
    caught = counted = 0
    print("| program | --quick | rejected by |\n|---|---|---|")
    for program in programs:
        with tempfile.TemporaryDirectory() as directory:
            command = _command(program, Path(directory))
            quickly = _rejection([*command, "--quick"])
            failure = quickly or _rejection(command)
        caught, counted = caught + bool(quickly), counted + bool(failure)
        outcome = "caught" if quickly else "MISSED" if failure else "does not count"
        print(f"| {program.name} | {outcome} | {failure['id'] if failure else ''} |", flush=True)
        if failure and record:
            _record(program.name, failure["id"])
    print(f"--quick rejected {caught} of the {counted} that a whole run rejects.")


def _seconds_until(command: list[str], start: str) -> float:
    """Time the first line that starts so, or else the end of a run that has stopped by itself."""
    started = time.perf_counter()
    with subprocess.Popen(
        command, cwd=TOP, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        assert run.stdout
        if not any(line.startswith((start, "REJECTED")) for line in run.stdout):
            sys.exit(f"{shlex.join(command)} was not rejected.")
        taken = time.perf_counter() - started
        run.send_signal(signal.SIGINT)
        run.communicate()
    return taken


def first_cause(programs: list[Faulty]) -> None:
    """The time includes starting Python, and with -x also the whole report."""
    rows = []
    print("| teardown | -x | without |\n|---|---|---|")
    for program in programs:
        with tempfile.TemporaryDirectory() as directory:
            command = _command(program, Path(directory))
            stopped = _seconds_until([*command, "-x"], "REJECTED")
            rows.append((stopped, _seconds_until(command, "First failure")))
        print(f"| {program.name} | {rows[-1][0]:.1f} s | {rows[-1][1]:.1f} s |", flush=True)
    for title, times in zip(("With -x", "Without"), zip(*rows, strict=True), strict=True):
        print(
            f"{title}: the median is {statistics.median(times):.1f} s, at most {max(times):.1f} s, "
            f"and {sum(each <= 5 for each in times)} of {len(times)} are within 5 s."
        )


def share(options: list[str]) -> None:
    """The quick runs lie on both sides of the whole one, since a machine's speed drifts."""
    quick = [check(TOP, *options, "--quick") for _ in range(_ROUNDS - 1)]
    whole = check(TOP, *options)
    quick.append(check(TOP, *options, "--quick"))
    seconds = statistics.median(each.seconds for each in quick)
    print(
        f"--quick: {len(quick[0].results)} scenarios in {seconds:.1f} s. Whole: "
        f"{len(whole.results)} in {whole.seconds:.1f} s. That is 1/{whole.seconds / seconds:.1f}."
    )


def main(what: str = "", *arguments: str) -> None:
    names = [argument for argument in arguments if argument != "--record"]
    if what == "share":
        return share(names or ["--teardown-cmd", "examples/teardown.sh"])
    if what not in ("first-cause", "catches", "slips"):
        sys.exit(__doc__)
    programs = [*(_slips() if what == "slips" else _faults())]
    if unknown := {*names} - {program.name for program in programs}:
        sys.exit(f"No program is named {unknown.pop()}.")
    programs = [program for program in programs if program.name in (names or [program.name])]
    if what == "first-cause":
        return first_cause([program for program in programs if program.profile == "teardown"])
    return catches(programs, "--record" in arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
