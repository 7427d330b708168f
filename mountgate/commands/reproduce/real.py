"""For --real: the real programs and the real old kernel, where this machine can get them."""

import json
import platform
from dataclasses import replace
from typing import Any

from mountgate.commands.matrix import payload, rows, runner
from mountgate.commands.matrix.kernels import kernel
from mountgate.commands.reproduce.bugs import Release
from mountgate.errors import SetupError, UsageError
from mountgate.run.config import RunConfig
from mountgate.run.subjects.kubernetes import KubernetesOptions
from mountgate.trial.pool import by_profile
from mountgate.trial.subject import Subject

OLD_ROW = "centos-7.3-qemu"


def subject_of(release: Release) -> Subject:
    """Raise `SetupError` if it cannot be had."""
    try:
        config = RunConfig(who=(KubernetesOptions(kubernetes=release.version),)).pinned()
    except UsageError as error:
        raise SetupError(str(error)) from None
    subject = by_profile(config.subjects())[
        "teardown" if release.program == "kubeadm" else "mounts"
    ]
    return replace(subject, title=subject.title.replace("Kubernetes", release.program))


def old_kernel(given: str | None, modules: tuple[str, ...]) -> rows.MatrixRow:
    if not given:
        return rows.load(str(rows.DEFAULT))[OLD_ROW]
    kernel.named_files(row := rows.MatrixRow(runner="qemu", kernel=given, modules=[*modules]))
    return row


def report_from(row: rows.MatrixRow, cycles: int) -> tuple[dict[str, Any], bool]:
    """Return the report of `reproduce` on that kernel, and whether its CPU was emulated."""
    if platform.machine() != "x86_64":
        raise SetupError("A guest needs an x86-64 host.")
    command = [payload.PYTHON, "-Pm", "mountgate", "reproduce", f"--cycles={cycles}", "--json=-"]
    accelerator, lines = runner.output_of(row, command)
    try:
        return json.loads(b"".join(lines)), accelerator == "tcg"
    except ValueError:
        raise SetupError("The virtual machine ended without a result.") from None
