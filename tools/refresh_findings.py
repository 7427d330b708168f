"""Get the scripts of docs/findings from a real run: python tools/refresh_findings.py FILE.toml…

Run it as root, in a directory that has the programs which the files' `check` names, and then run
docs/generate.py. A script is kept only if mountgate has seen it show its fault.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from mountgate import cache
from mountgate.verdict.results import Report

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "docs"))
import defects


class Wanted(NamedTuple):
    filed: defects.Filed
    defect: defects.Defect

    @property
    def scenario(self) -> str:
        return self.defect.scenarios[0]

    @property
    def version(self) -> str:
        return self.defect.run_with or self.filed.component.versions_of(self.defect)[-1]

    @property
    def check(self) -> str:
        return (self.defect.check or self.filed.component.check).replace("{version}", self.version)


def portable(text: str, old_name: str, name: str) -> str:
    """Give a script its new name, and have it find a release's programs on the reader's PATH."""
    text = re.sub(rf"{re.escape(str(cache.directory('conda')))}/[^/\s]+/bin/", "", text)
    return re.sub(rf"(?m)^(# Run: .*){re.escape(old_name)}$", rf"\g<1>{name}", text)


def _keep(wanted: Wanted, source: Path, kernel: str) -> str:
    """Return why it cannot be kept, if so."""
    filed, path = wanted.filed, wanted.filed.script(wanted.defect)
    text = portable(source.read_text(errors="surrogateescape"), source.name, path.name)
    if local := defects.paths_of_one_machine(text) or re.findall(re.escape(f"{Path.cwd()}/"), text):
        return f"its script names {local[0]}. Use a relative path in `check`."
    filed.directory.mkdir(exist_ok=True)
    path.write_text(text, errors="surrogateescape")
    path.chmod(0o755)
    run = defects.Run(wanted.scenario, wanted.version, kernel, defects.digest(path.read_bytes()))
    runs = msgspec.json.encode(filed.runs | {wanted.defect.name: run}, order="sorted")
    filed.record.write_bytes(msgspec.json.format(runs) + b"\n")
    return ""


def _refresh(batch: Sequence[Wanted], options: Sequence[str]) -> Iterator[tuple[Wanted, str]]:
    """Yield each of these, which share their `check`, and why it has no new script, if so."""
    with tempfile.TemporaryDirectory() as scratch:
        stored = Path(scratch, "report.json")
        command = [sys.executable, "-m", "mountgate", "check", *shlex.split(batch[0].check)]
        command += ["--level", "strict", "-k", " or ".join(each.scenario for each in batch)]
        command += ["--json", str(stored), "--reproducers", scratch, *options]
        done = subprocess.run(command, stdout=subprocess.DEVNULL)
        if not stored.exists():
            sys.exit(f"{shlex.join(command)} exited {done.returncode}, and left no report.")
        report = msgspec.json.decode(stored.read_bytes(), type=Report)
        results = {result.id: result for result in report.results}
        files = [result.reproducer for result in report.results]
        for wanted in batch:
            if not (result := results.get(wanted.scenario)) or result.outcome != "failed":
                ending = f"is {result.outcome}. {result.message}" if result else "was not run."
                yield wanted, f"{wanted.scenario} {ending}"
            elif len(batch) > 1 and result.reproducer and files.count(result.reproducer) > 1:
                yield from _refresh([wanted], options)  # The file may be another scenario's.
            elif result.reproducer:
                yield wanted, _keep(wanted, Path(result.reproducer), report.kernel)
            else:
                said = [each for each in report.warnings if wanted.scenario in each]
                yield wanted, " ".join(said or report.warnings) or "No script was saved."


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to mountgate check.", allow_abbrev=False
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.toml", help="a component")
    parser.add_argument("--only", metavar="NAME[,NAME…]", help="these bugs, even with `no_script`")
    parser.add_argument("--missing", action="store_true", help="only bugs with no script yet")
    arguments, options = parser.parse_known_args()
    try:
        components = [defects.Filed.read(path.resolve()) for path in arguments.files]
    except defects.Invalid as error:
        parser.error(str(error))
    chosen = [Wanted(f, d) for f in components for d in f.component.defects if d.scenarios]
    names = arguments.only.split(",") if arguments.only else []
    if unknown := {*names} - {wanted.defect.name for wanted in chosen}:
        parser.error(f"--only: no bug with a scenario is named {min(unknown)}.")
    batches: dict[str, list[Wanted]] = {}
    for wanted in chosen:
        is_asked = wanted.defect.name in names if names else not wanted.defect.no_script
        if is_asked and not (arguments.missing and wanted.defect.name in wanted.filed.runs):
            batches.setdefault(wanted.check, []).append(wanted)
    status = 0
    for batch in batches.values():
        for wanted, obstacle in _refresh(batch, options):
            print(f"{wanted.defect.name}: {obstacle or 'saved'}", flush=True)
            status |= bool(obstacle)
    return status


if __name__ == "__main__":
    sys.exit(main())
