"""Judge the sound teardowns in teardown_scripts/, and each slip of one line in slips.toml.

python -m benchmarks.teardowns [NAME...]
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
SCRIPTS = TOP / "benchmarks" / "teardown_scripts"


def sources() -> dict[str, tuple[str, str]]:
    """Return the suffix and the text of each script, by name. Sound ones have a dot in theirs."""
    found = {
        path.name: (path.suffix, path.read_text())
        for path in sorted(SCRIPTS.iterdir())
        if path.suffix in (".sh", ".py", ".go")
    }
    for name, slip in tomllib.loads((SCRIPTS / "slips.toml").read_text()).items():
        suffix, text = found[slip["base"]]
        assert text.count(slip["old"]) == 1, name
        found[name] = (suffix, text.replace(slip["old"], slip["new"]))
    return found


def built(directory: Path, suffix: str, text: str) -> str:
    """Return the command line of a script."""
    (source := directory / f"teardown{suffix}").write_text(text)
    source.chmod(0o755)
    if suffix == ".go":
        subprocess.run(["go", "build", source], cwd=directory, check=True)
        return str(directory / "teardown")
    return f"{sys.executable} -IS {source}" if suffix == ".py" else str(source)


def judged(name: str, suffix: str, text: str) -> bool:
    """Print a script's first failure, and tell whether it was judged rightly."""
    with tempfile.TemporaryDirectory() as directory:
        command, report = built(Path(directory), suffix, text), Path(directory, "report.json")
        pytest = [sys.executable, "-m", "pytest", "scenarios", "--exitfirst", "-k", "teardown"]
        options = [f"--teardown-cmd={command}", f"--json={report}"]
        subprocess.run([*pytest, *options], cwd=TOP, capture_output=True)
        content = json.loads(report.read_text())
    failures = [result for result in content["results"] if result["outcome"] == "failed"]
    verdict = "rejected at strict" if failures else content["verdict"]
    verdict = "rejected at core" if content["verdict"] == "rejected" else verdict
    worst = min(failures, key=lambda each: (not each["effect"], not each["harm"]), default=None)
    cause = worst and f"{worst['id']}: {' + '.join(worst['hazards'])}: {worst['message']}"
    print(f"| {name} | {verdict} | {cause or ''} |", flush=True)
    return verdict == "accepted" if "." in name else verdict.startswith("rejected")


def main(names: list[str]) -> int:
    chosen = {name: source for name, source in sources().items() if name in (names or [name])}
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        right = sum(threads.map(lambda name: judged(name, *chosen[name]), chosen))
    print(f"{right} of {len(chosen)} were judged rightly.")
    return right != len(chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
