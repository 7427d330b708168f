"""Time a cycle and the whole catalogue on the real kubelet. Run it as root on an idle machine."""

from benchmarks.timed_check import TOP, check
from mountgate.kube.kubelet import releases

VERSION = "1.34.3"
SCENARIO = "updates/changed-value-arrives/secret"
FEW, MANY = 5, 35


def main() -> None:
    releases.install(VERSION)
    real = ("--kubernetes", VERSION)
    few, many = (check(TOP, *real, "-k", SCENARIO, f"--cycles={count}") for count in (FEW, MANY))
    difference = many.results[SCENARIO]["seconds"] - few.results[SCENARIO]["seconds"]
    print(f"One cycle: {difference / (MANY - FEW):.1f} s", flush=True)
    whole = check(TOP, *real)
    print(
        f"{len(whole.results)} scenarios: {whole.seconds:.0f} s, {whole.cpu_seconds:.0f} s of CPU"
    )


if __name__ == "__main__":
    main()
