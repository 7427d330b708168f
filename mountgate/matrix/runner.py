"""One row, from its options to its report."""

import os
import re
import shlex
import tempfile
from argparse import Namespace
from copy import copy
from functools import partial
from pathlib import Path

import msgspec

from mountgate import leftovers, programs
from mountgate.drivers.kubelet import releases
from mountgate.errors import SetupError, UsageError
from mountgate.gate import options as gate_options
from mountgate.gate import storage
from mountgate.gate.reports.text import printable
from mountgate.gate.results import Report, RowReport
from mountgate.matrix import accelerator, kernels, payload, qemu, vagrant
from mountgate.matrix.archive import Archive
from mountgate.matrix.guest import Answer, Job
from mountgate.matrix.rows import Row
from mountgate.matrix.supervisor import Limits

_TAIL_LINES = 15
"""With a panic's line, still less than the terminal shows of a note."""
_ROW_OPTIONS: gate_options.Table = {
    "--matrix": {},
    "--provider": {},
    "--box-url": {},
    "--box-kernel": {},
    "--with": {"dest": "carried"},
}
_SHIMS = ("containerd-shim", "containerd-shim-runc-v2")


def baseline_of(options: Namespace, name: str) -> str | None:
    pattern: str | None = options.baseline
    return pattern and os.path.abspath(pattern.replace("{row}", name))


def _real_kubelet(options: Namespace) -> tuple[list[str], dict[str, str]]:
    """The files that it needs in the guest, and where the guest is to find the cache."""
    programs.require("The real kubelet needs a container runtime", programs.RUNTIME)
    files = list(filter(None, map(programs.find, (*programs.RUNTIME, *_SHIMS))))
    if options.kubelet:
        return [
            *files,
            *(os.path.abspath(f"{options.kubelet}/{name}") for name in releases.DAEMONS),
        ], {}
    directory = releases.install(options.kubernetes)
    files += [str(directory / name) for name in (*releases.DAEMONS, "kubeadm")]
    return files, {"MOUNTGATE_CACHE": str(directory.parents[2])}


def _job_archive(name: str, row: Row, options: Namespace, scratch: Path) -> Path:
    in_guest = copy(options)
    in_guest.baseline = baseline_of(options, name)
    variables = {name: os.environ[name] for name in options.env or () if "=" not in name}
    tables = (gate_options.WHO, gate_options.SURROUNDINGS, gate_options.VERDICT)
    arguments = [*gate_options.as_arguments(in_guest, tables), f"--timeout={options.timeout}"]
    arguments += [f"-k={options.keyword}", f"-n={options.workers or 0}"]
    files = [
        *map(os.path.abspath, options.carried),
        *filter(os.path.exists, filter(None, [in_guest.baseline])),
    ]
    if has_kubelet := bool(options.kubelet or options.kubernetes):
        needed, settings = _real_kubelet(options)
        files, variables = files + needed, variables | settings
    job = Job(arguments, row.sysctl, row.removal, has_kubelet, in_guest.baseline)
    with Archive(scratch / "job.tar") as archive:
        archive.mirror(files)
        command = [
            payload.PYTHON,
            "-P",
            "-m",
            "mountgate.matrix.guest",
            msgspec.json.encode(job).decode(),
        ]
        payload.add_job(archive, command, variables)
    return scratch / "job.tar"


def _boot(
    name: str, row: Row, options: Namespace, scratch: Path, limits: Limits
) -> tuple[str, list[bytes]]:
    if row.runner == "qemu":
        kernel = (
            kernels.given(row.kernel) if row.kernel else kernels.debian(row.debian_kernel or "")
        )
        archives = [*payload.base(), _job_archive(name, row, options, scratch)]
        return accelerator.choose(
            options.accel, partial(qemu.run, kernel, archives, scratch, limits)
        )
    provider = vagrant.provider_for(row, options.provider)
    archives = [*payload.base(), _job_archive(name, row, options, scratch)]
    boot = partial(vagrant.run, name, row, archives, scratch, limits, provider)
    return accelerator.choose(options.accel if provider == "libvirt" else provider, boot)


def _tail(path: Path) -> str:
    if not os.access(path, os.R_OK):
        return ""
    text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\r", "", path.read_text(errors="replace"))
    lines = text.splitlines()
    # A panic's own line would scroll away under its stack trace.
    panics = [line for line in lines[:-_TAIL_LINES] if "Kernel panic" in line]
    return "\n".join((*panics[-1:], *lines[-_TAIL_LINES:]))


def run(name: str, row: Row, options: Namespace, limits: Limits) -> RowReport:
    how, answer = "", None
    with tempfile.TemporaryDirectory(
        prefix=leftovers.prefix_in(tempfile.gettempdir())
    ) as directory:
        scratch = Path(directory)
        try:
            how, output = _boot(name, row, options, scratch, limits)
            answer = Answer.among(output)
            return RowReport(
                name, how, answer.removal if answer else None, _report(name, row, answer, options)
            )
        except (SetupError, UsageError, OSError) as error:
            notes = [
                *getattr(error, "__notes__", ()),
                _tail(scratch / "log"),
                _tail(scratch / "console"),
            ]
            if isinstance(error, UsageError):
                raise UsageError("\n".join((f"{name}: {error}", *filter(None, notes)))) from None
            report = Report(
                format=1,
                verdict="inconclusive",
                reason=printable(str(error)),
                implementation="",
                kernel=answer.kernel if answer else "unknown",
                notes=[printable(note) for note in notes if note],
                results=[],
            )
    return RowReport(name, how, answer.removal if answer else None, report)


def _report(name: str, row: Row, answer: Answer | None, options: Namespace) -> Report:
    if answer is None:
        raise SetupError("The guest ended without a result.")
    if row.removal not in (None, answer.removal):
        raise SetupError(
            f"The row declares `removal: {row.removal}`, but on Linux {answer.kernel} "
            f"the probe found `{answer.removal}`."
        )
    if answer.refusal:
        raise UsageError(answer.refusal)
    if not answer.report:
        raise SetupError("`mountgate check` wrote no report in the guest.")
    if options.update_baseline and answer.baseline:
        storage.save(baseline_of(options, name) or "", answer.baseline)
    report = msgspec.json.decode(answer.report, type=Report)
    on_this_row = printable(shlex.join(["mountgate", "matrix", *_row_words(name, row, options)]))
    for result in report.results:
        result.repeat = result.repeat.replace("mountgate check", on_this_row, 1)
    return report


def _row_words(name: str, row: Row, options: Namespace) -> list[str]:
    """The options that boot this row again."""
    words = gate_options.as_arguments(options, [_ROW_OPTIONS])
    return [f"--kernel={row.kernel}" if row.kernel in options.kernels else name, *words]
