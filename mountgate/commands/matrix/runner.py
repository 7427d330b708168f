"""Boot one row, run the job in it, and return its report."""

import contextlib
import os
import pickle
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mountgate import cache, leftovers, storage
from mountgate.commands.matrix import payload, qemu, vagrant
from mountgate.commands.matrix.archive import Archive
from mountgate.commands.matrix.guest import START, GuestAnswer, GuestTask
from mountgate.commands.matrix.job import Job
from mountgate.commands.matrix.kernels import kernel
from mountgate.commands.matrix.rows import MatrixRow
from mountgate.commands.matrix.supervisor import GuestLimits, NeverBooted
from mountgate.errors import SetupError, UsageError
from mountgate.node.sandbox import image
from mountgate.text import printable
from mountgate.verdict.results import Report, RowReport

_TAIL_LINES = 15
"""With a panic's line, still less than the terminal shows of a note."""
_TASK = f"{payload.HOME}/task.pickle"


def _job_archive(name: str, row: MatrixRow, job: Job, scratch: Path) -> Path:
    config = job.config_for(name)
    variables = {name: os.environ[name] for name in config.surroundings.env if "=" not in name}
    if job.options.shell:
        variables["TERM"] = os.environ.get("TERM", "dumb")
    files = [*job.options.carried, *config.own_scenarios.directories]
    optional = (config.criteria.baseline, config.surroundings.mount_tools)
    files += filter(os.path.exists, filter(None, optional))
    for needs in (kind.guest_needs() for kind in config.who):
        files += needs.files
        variables |= needs.variables
    with Archive(scratch / "job.tar") as archive:
        archive.mirror(map(os.path.abspath, files))
        columns, lines = shutil.get_terminal_size()
        programs = {**image.host_programs()}
        task = GuestTask(config, job.workers, row, job.options.shell, (lines, columns), programs)
        archive.write(_TASK, pickle.dumps(task))
        command = [payload.PYTHON, "-P", "-c", START, _TASK]
        payload.add_job(archive, command, variables)
    return scratch / "job.tar"


def _with_accelerator(wanted: str, boot: Callable[[str], list[bytes]]) -> tuple[str, list[bytes]]:
    """Boot with `kvm` if a guest can, else with `tcg`. Returns which, and the output."""
    if wanted != "auto":
        return wanted, boot(wanted)
    # /dev/kvm can open on a machine where no guest boots. That is remembered until a reboot.
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    marker = cache.directory("kvm") / f"fails-{boot_id}"
    if marker.exists() or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg", boot("tcg")
    try:
        return "kvm", boot("kvm")
    except NeverBooted:
        output = boot("tcg")
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
    return "tcg", output


def _boot(
    name: str, row: MatrixRow, job: Job, scratch: Path, limits: GuestLimits
) -> tuple[str, list[bytes]]:
    accelerator = job.options.accel
    if row.runner == "vagrant":
        provider = vagrant.provider_for(row, job.options.provider)
        boot = partial(vagrant.run, name, row, provider, job.options.keep_box)
        accelerator = accelerator if provider == "libvirt" else provider
    else:
        boot = partial(qemu.run, kernel.of(row))
    archives = [*payload.base(), _job_archive(name, row, job, scratch)]
    return _with_accelerator(accelerator, partial(boot, archives, scratch, limits))


def _tail(path: Path) -> str:
    if not os.access(path, os.R_OK):
        return ""
    text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\r", "", path.read_text(errors="replace"))
    lines = text.splitlines()
    # A panic's own line would scroll away under its stack trace.
    panics = [line for line in lines[:-_TAIL_LINES] if "Kernel panic" in line]
    return "\n".join((*panics[-1:], *lines[-_TAIL_LINES:]))


def _show_progress(name: str, scratch: Path) -> None:
    """Repeat the last tally that `check` has printed in the guest."""
    for log in (scratch / "console", scratch / "log"):
        text = log.read_text(errors="replace") if os.access(log, os.R_OK) else ""
        for tally in re.findall(r"^\d+ s  (\d+/\d+.*)", text, re.MULTILINE)[-1:]:
            print(f"{name}: {printable(tally)}", file=sys.stderr)


@contextlib.contextmanager
def _scratch(name: str) -> Iterator[Path]:
    """Yield a directory for one boot. An error takes the ends of its logs along."""
    with leftovers.temporary_directory() as path:
        try:
            yield Path(path)
        except (SetupError, UsageError, OSError) as error:
            tails = list(filter(None, (_tail(Path(path, log)) for log in ("log", "console"))))
            if isinstance(error, UsageError):
                raise UsageError("\n".join((f"{name}: {error}", *tails))) from None
            for tail in tails:
                error.add_note(tail)
            raise


def run(name: str, row: MatrixRow, job: Job, limits: GuestLimits) -> RowReport:
    how, answer = "", None
    try:
        with _scratch(name) as scratch:
            limits = replace(limits, show_progress=partial(_show_progress, name, scratch))
            how, output = _boot(name, row, job, scratch, limits)
            answer = GuestAnswer.among(output)
            report = _report(name, row, _accepted(answer, row), job)
    except (SetupError, OSError) as error:
        report = Report(
            format=1,
            verdict="inconclusive",
            reason=printable(str(error)),
            implementation="",
            kernel=answer.kernel if answer else "unknown",
            notes=[printable(note) for note in getattr(error, "__notes__", ()) if note],
            results=[],
        )
    return RowReport(name, how, answer.removal if answer else None, report)


def output_of(
    row: MatrixRow, command: Sequence[str], files: Iterable[str] = ()
) -> tuple[str, list[bytes]]:
    """Run any command on a QEMU row's kernel. Return the accelerator, and what it printed."""
    with _scratch(command[0]) as scratch:
        with Archive(job := scratch / "job.tar") as archive:
            archive.mirror(files)
            payload.add_job(archive, command)
        boot = partial(qemu.run, kernel.of(row), [*payload.base(), job], scratch, GuestLimits())
        how, output = _with_accelerator("auto", boot)
        if not output:
            raise SetupError("The virtual machine ended without a result.")
        return how, output


def open_shell(name: str, row: MatrixRow, job: Job) -> None:
    """Return when the user has left the shell that `job` asks for."""
    limits = GuestLimits(total=job.options.deadline, is_interactive=True)
    with _scratch(name) as scratch:
        _accepted(GuestAnswer.among(_boot(name, row, job, scratch, limits)[1]), row)


def _accepted(answer: GuestAnswer | None, row: MatrixRow) -> GuestAnswer:
    if answer is None:
        raise SetupError("The virtual machine ended without a result.")
    if mismatch := row.mismatch(answer.kernel, answer.removal):
        raise SetupError(mismatch)
    if answer.refusal:
        raise UsageError(answer.refusal)
    if answer.trouble:
        raise SetupError(answer.trouble)
    return answer


def _report(name: str, row: MatrixRow, answer: GuestAnswer, job: Job) -> Report:
    report = answer.report
    assert report
    criteria = job.config_for(name).criteria
    if criteria.update_baseline and criteria.baseline and answer.baseline:
        storage.save(criteria.baseline, answer.baseline)
    options = replace(job.options, kernels=(), bisect=False)
    if row.kernel in job.options.kernels and row.runner == "qemu":
        words = replace(options, kernels=(row.kernel or "",)).as_arguments()
    else:
        modules = options.modules if options.box_kernel else ()
        words = [name, *replace(options, modules=modules).as_arguments()]
    on_this_row = printable(shlex.join(["mountgate", "matrix", *words]))
    for result in report.results:
        result.repeat = result.repeat.replace("mountgate check", on_this_row, 1)
        result.look = result.look.replace("mountgate shell", f"{on_this_row} --shell", 1)
    return report
