"""What the user has asked of a matrix run, as typed values."""

import os
from dataclasses import dataclass, replace
from typing import NamedTuple

from mountgate import options
from mountgate.commands.matrix.rows import Provider, Removal
from mountgate.options import Options, choice, option, repeatable, switch
from mountgate.plugin.workers import Workers
from mountgate.run.config import RunConfig
from mountgate.verdict.baseline import shipped
from mountgate.verdict.options import Outputs


@dataclass(frozen=True)
class MatrixOptions(Options):
    matrix: str | None = option("FILE", "your own rows, in place of vm/matrix.yaml")
    kernels: tuple[str, ...] = repeatable(
        "BZIMAGE", "add a QEMU row with this kernel", flag="--kernel"
    )
    carried: tuple[str, ...] = repeatable(
        "PATH", "carry a file or a directory into the guests", flag="--with"
    )
    removal: Removal | None = choice(
        ("busy", "detaches"),
        "what --kernel or --box-kernel is expected to do when a mount point is removed",
    )
    provider: Provider | None = choice(("libvirt", "virtualbox"), "for Vagrant rows")
    box_url: str | None = option("URL", "another box for the one Vagrant row that is named")
    box_kernel: str | None = option("BZIMAGE", "build that row's box here, around this kernel")
    keep_box: bool = switch("leave a Vagrant row's box installed, for the next run")
    shell: str | None = option("SCENARIO", "do as `mountgate shell` does, on one row's kernel")
    accel: str = choice(("auto", "kvm", "tcg"), "tcg is emulation", "auto")
    jobs: int | None = option("N", "rows at once", options.count)
    deadline: float = option("SECONDS", "for one row (default: 7200)", options.seconds, 7200.0)


class Job(NamedTuple):
    config: RunConfig
    workers: Workers
    options: MatrixOptions

    def config_for(self, row: str) -> RunConfig:
        """Return the run of one guest: with that row's baseline, and no report files."""
        criteria = self.config.criteria
        baseline = criteria.baseline and criteria.baseline.replace("{row}", row)
        if baseline and not shipped(baseline):
            baseline = os.path.abspath(baseline)
        return replace(
            self.config, criteria=replace(criteria, baseline=baseline), outputs=Outputs()
        )
