"""Count the causes that get a reproducer, over the flaws of the reference's teardown or writer.

python -m benchmarks.reproducers teardown|writer DIRECTORY [FLAW ...]

Each flaw runs as a command, on the first scenario that is declared to catch it. Each script that is
saved is then run with the sound reference as SUBJECT, and must exit 0.
"""

import contextlib
import json
import shlex
import subprocess
import sys
from pathlib import Path

from mountgate.builtin.flaws import FLAWS
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.builtin.writer.reference import Writer
from mountgate.plugin import launch
from mountgate.run.config import builtin
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import own_node

_PARTS = {"teardown": Cleaner, "writer": Writer}


def _command(profile: str, *flaws: str) -> str:
    python = [sys.executable, f"-Xpycache_prefix={sys.pycache_prefix or ''}"]
    return shlex.join([*python, "-m", "mountgate.builtin.as_command", profile, *flaws])


def _result(profile: str, flaw: str, scenario: str, directory: Path) -> tuple[dict, list[str]]:
    report = directory / f"{flaw}.json"
    arguments = [f"--{profile}-cmd", _command(profile, flaw), "-k", scenario, "-n0"]
    arguments += ["--features=data-symlink"] if profile == "writer" else []
    arguments += ["--json", str(report), "--reproducers", str(directory / flaw)]
    subprocess.run([sys.executable, "-m", "mountgate", "check", *arguments], capture_output=True)
    found = json.loads(report.read_text())
    return next(each for each in found["results"] if each["id"] == scenario), found["warnings"]


def main(profile: str, directory: Path, flaws: list[str]) -> None:
    scenarios = [each for each in launch.catalogue() if each.profile == profile]
    failing, lengths, accepted = 0, [], 0
    print("| flaw | lines | with the sound reference |\n|---|---|---|")
    with contextlib.closing(Pool()) as pool:
        for flaw in flaws or [name for name in FLAWS if issubclass(FLAWS[name], _PARTS[profile])]:
            if not (scenario := next((s.id for s in scenarios if flaw in s.catches), None)):
                continue
            result, warnings = _result(profile, flaw, scenario, directory)
            failing += result["outcome"] == "failed"
            if not result["reproducer"]:
                print(f"| {flaw} | none | {result['outcome']}. {' '.join(warnings)} |", flush=True)
                continue
            text = Path(result["reproducer"]).read_text(errors="surrogateescape")
            sound = own_node.run(pool, builtin("reference"), text, {"SUBJECT": _command(profile)})
            lengths.append(text.count("\n"))
            accepted += sound.status == 0
            print(f"| {flaw} | {lengths[-1]} | exits {sound.status} |", flush=True)
    print(
        f"\n{len(lengths)} of {failing} failures got a script, and {accepted} of those exit 0 with "
        f"the sound reference. The longest has {max(lengths, default=0)} lines."
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
