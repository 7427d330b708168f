"""What runs in a guest: probe the kernel, run `mountgate check`, and print one line of results.

python -m mountgate.matrix.guest JOB
"""

import base64
import contextlib
import os
import sys
import zlib
from pathlib import Path

import msgspec

from mountgate import cli
from mountgate.kernel import probes
from mountgate.sandbox import cgroups

_PREFIX = b"mountgate:result "
_REPORT = Path("/tmp/mountgate-report.json")


class Job(msgspec.Struct):
    arguments: list[str]
    sysctl: dict[str, int]
    removal: str | None
    needs_cgroups: bool
    baseline: str | None


class Answer(msgspec.Struct):
    kernel: str
    removal: str
    refusal: str = ""
    """Why the options cannot be used here: exit 2."""
    report: str = ""
    baseline: str = ""

    def as_line(self) -> bytes:
        """Compressed, since an emulated serial port is slow; the checksum shows a damaged line."""
        return _PREFIX + base64.b64encode(zlib.compress(msgspec.json.encode(self))) + b"\n"

    @classmethod
    def among(cls, lines: list[bytes]) -> "Answer | None":
        text = b"".join(lines).partition(_PREFIX)[2]
        with contextlib.suppress(ValueError, zlib.error, msgspec.DecodeError):
            return msgspec.json.decode(zlib.decompress(base64.b64decode(text)), type=cls)
        return None


def _work(job: Job) -> Answer:
    for name, value in job.sysctl.items():
        Path("/proc/sys", *name.split(".")).write_text(str(value))
    detaches = probes.removes_foreign_mount_points("/run/mountgate-probe")
    answer = Answer(os.uname().release, "detaches" if detaches else "busy")
    if job.removal not in (None, answer.removal):
        return answer
    if job.needs_cgroups and not cgroups.available():
        answer.refusal = (
            f"Linux {answer.kernel} cannot host the real kubelet: it has no cgroup namespaces."
        )
    elif cli.main(["check", *job.arguments, f"--json={_REPORT}"]) == 2:
        answer.refusal = "`mountgate check` refused its options in the guest."
    elif _REPORT.exists():
        answer.report = _REPORT.read_text()
        if job.baseline and os.path.exists(job.baseline):
            answer.baseline = Path(job.baseline).read_text()
    return answer


if __name__ == "__main__":
    results = os.dup(1)
    os.dup2(2, 1)
    line = _work(msgspec.json.decode(sys.argv[1], type=Job)).as_line()
    with open(results, "wb") as channel:
        channel.write(line)
