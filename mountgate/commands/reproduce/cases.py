"""Run one experiment on the most real subject that is allowed, beside the reference."""

import contextlib
import os
from dataclasses import dataclass, field, replace
from typing import Any

from mountgate.commands.matrix.rows import MatrixRow
from mountgate.commands.reproduce import real
from mountgate.commands.reproduce.bugs import Bug, Experiment, Observation
from mountgate.errors import SetupError, SubjectFailure, Violation
from mountgate.harness import DeadNode, Node
from mountgate.node.planting.roots import RootPlan
from mountgate.run.config import builtin
from mountgate.trial.pool import Pool
from mountgate.trial.subject import Subject

_NO_RELEASE = "No kubelet that has this bug can be run. The oldest that can is 1.15."


@dataclass(frozen=True)
class Case:
    experiment: Experiment
    who: str
    seen: Observation
    reference: Observation
    real: list[str]
    models: list[str]
    emulated: list[str]
    is_pinned: bool = False
    """An old kernel's EBUSY was emulated."""
    limits: list[str] = field(default_factory=list)
    """Why nothing more real was used."""

    @property
    def is_as_reported(self) -> bool:
        return self.seen.symptom == self.experiment.expected

    def as_json(self) -> dict[str, Any]:
        return {
            "case": self.experiment.title,
            "emulated": self.is_pinned,
            "as_reported": self.is_as_reported,
            "subject": self.who,
            "model": self.seen._asdict(),
            "reference": self.reference._asdict(),
            "parts": {"real": self.real, "model": self.models, "emulated": self.emulated},
            "limits": self.limits,
        }


def _observe(
    pool: Pool, subject: Subject, experiment: Experiment, cycles: int
) -> tuple[Observation, bool]:
    """Return what happens on one subject, and whether an old kernel was emulated for it."""
    try:
        if experiment.on_node:
            with pool.live_machine(subject) as machine:
                node = Node(machine)
                return experiment.on_node(node, cycles), node.emulated
        assert experiment.on_dead_node is not None
        with pool.dead_machine(subject, RootPlan(experiment.root)) as machine:
            return experiment.on_dead_node(DeadNode(machine)), False
    except Violation as violation:
        return Observation(False, str(violation)), False


def on_model(pool: Pool, bug: Bug, experiment: Experiment, cycles: int) -> Case:
    seen, is_pinned = _observe(pool, builtin(bug.model), experiment, cycles)
    reference, _ = _observe(pool, builtin("reference"), experiment, cycles)
    parts = ["the mounts", f"Linux {os.uname().release}"]
    emulated = ["the EBUSY of a kernel before 3.18"] if is_pinned else []
    who = f"{bug.model} model"
    return Case(experiment, who, seen, reference, parts, [bug.model], emulated, is_pinned)


def _on_release(case: Case, bug: Bug, cycles: int) -> Case:
    assert bug.release
    subject = real.subject_of(bug.release)
    with contextlib.closing(Pool([subject])) as pool:
        seen, _ = _observe(pool, subject, bug.release.experiment or case.experiment, cycles)
    parts = [subject.title, *(["containerd"] if bug.release.program == "kubelet" else [])]
    models = [*filter(None, [bug.release.modelled])]
    return replace(case, who=subject.title, seen=seen, real=parts + case.real, models=models)


def _on_old_kernel(case: Case, bug: Bug, row: MatrixRow, cycles: int) -> Case:
    report, is_emulated = real.report_from(row, cycles)
    cases = next(each["cases"] for each in report["bugs"] if each["id"] == bug.id)
    found = next(each for each in cases if each["case"] == case.experiment.title)
    if found["emulated"]:
        raise SetupError(f"Linux {report['kernel']} is too new to refuse the removal.")
    return replace(
        case,
        seen=Observation(**found["model"]),
        reference=Observation(**found["reference"]),
        real=found["parts"]["real"],
        emulated=["the CPU"] if is_emulated else [],
        is_pinned=False,
    )


def made_real(case: Case, bug: Bug, old_kernel: MatrixRow, cycles: int) -> Case:
    """Try the case again with each real part that can be had, and say why any other cannot."""
    limits = [] if bug.release else [_NO_RELEASE]
    if bug.release:
        try:
            case = _on_release(case, bug, cycles)
        except (SetupError, SubjectFailure) as error:
            limits.append(f"The real {bug.release.program} could not be run. {error}")
    if case.is_pinned:
        try:
            case = _on_old_kernel(case, bug, old_kernel, cycles)
        except SetupError as error:
            limits.append(f"No real old kernel could be run; --kernel names one. {error}")
    return replace(case, limits=limits)
