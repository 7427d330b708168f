"""Judge sound programs of unlike designs, and each small slip in them that slips.toml lists.

python -m benchmarks.slips teardown [NAME...]      those in teardown_scripts/
python -m benchmarks.slips writer [NAME...]        those in writer_programs/
"""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOP = Path(__file__).parent.parent
DIRECTORIES = {"teardown": "teardown_scripts", "writer": "writer_programs"}


def _directory(profile: str) -> Path:
    return TOP / "benchmarks" / DIRECTORIES[profile]


def listed(profile: str) -> dict[str, dict[str, str]]:
    return tomllib.loads((_directory(profile) / "slips.toml").read_text())


def sources(profile: str) -> dict[str, tuple[str, str]]:
    """Return the suffix and the text of each program, by name. Sound ones have a dot in theirs."""
    found = {
        path.name: (path.suffix, path.read_text())
        for path in sorted(_directory(profile).iterdir())
        if path.suffix in (".sh", ".py", ".go", ".c")
    }
    for name, slip in listed(profile).items():
        suffix, text = found[slip["base"]]
        assert text.count(slip["old"]) == 1, name
        found[name] = (suffix, text.replace(slip["old"], slip["new"]))
    return found


def built(directory: Path, suffix: str, text: str) -> str:
    """Return the command line of a program."""
    (source := directory / f"program{suffix}").write_text(text)
    source.chmod(0o755)
    if compiler := {".go": ["go", "build"], ".c": ["cc", "-pthread"]}.get(suffix):
        subprocess.run([*compiler, "-o", "program", source], cwd=directory, check=True)
        return str(directory / "program")
    return f"{sys.executable} -IS {source}" if suffix == ".py" else str(source)


def judged(profile: str, name: str, suffix: str, text: str) -> bool:
    """Print a program's first failure, and tell whether it was judged rightly."""
    with tempfile.TemporaryDirectory() as directory:
        command, report = built(Path(directory), suffix, text), Path(directory, "report.json")
        pytest = [sys.executable, "-m", "pytest", "scenarios", "--exitfirst", "-k", profile]
        options = [f"--{profile}-cmd={command}", f"--json={report}"]
        subprocess.run([*pytest, *options], cwd=TOP, capture_output=True)
        content = json.loads(report.read_text())
    failures = [result for result in content["results"] if result["outcome"] == "failed"]
    verdict = "rejected at strict" if failures else content["verdict"]
    verdict = "rejected at core" if content["verdict"] == "rejected" else verdict
    worst = min(failures, key=lambda each: (not each["effect"], not each["harm"]), default=None)
    cause = worst and f"{worst['id']}: {' + '.join(worst['hazards'])}: {worst['message']}"
    print(f"| {name} | {verdict} | {cause or ''} |", flush=True)
    is_sound = "." in name or listed(profile)[name].get("harmless")
    return verdict == "accepted" if is_sound else verdict.startswith("rejected")


def main(profile: str, names: list[str]) -> int:
    chosen = {
        name: source for name, source in sources(profile).items() if name in (names or [name])
    }
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        right = sum(threads.map(lambda name: judged(profile, name, *chosen[name]), chosen))
    print(f"{right} of {len(chosen)} were judged rightly.")
    return right != len(chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
