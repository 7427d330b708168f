"""What the user has asked of a matrix run, as typed values."""

import os
from dataclasses import dataclass, replace
from typing import NamedTuple

from mountgate import options
from mountgate.commands.matrix.rows import Provider, Removal
from mountgate.options import Options, choice, option, repeatable, switch
from mountgate.plugin.workers import Workers
from mountgate.run.config import RunConfig
from mountgate.verdict.baseline import Baseline
from mountgate.verdict.options import Outputs


@dataclass(frozen=True)
class MatrixOptions(Options):
    matrix: str | None = option(
        "FILE", "read the rows (the kernels to boot) from FILE, in place of vm/matrix.yaml"
    )
    kernels: tuple[str, ...] = repeatable(
        "KERNEL",
        "also boot this bzImage, .deb or .rpm, in QEMU: a path, or a URL that ends in #sha256=HEX",
        flag="--kernel",
    )
    modules: tuple[str, ...] = repeatable(
        "PACKAGE", "a package or a directory with the modules of --kernel or --box-kernel"
    )
    bisect: bool = switch(
        "given two rows, OLD and NEW, and -k: find the first row between them on which an "
        "outcome changes"
    )
    carried: tuple[str, ...] = repeatable(
        "PATH", "copy this file or directory into the virtual machines", flag="--with"
    )
    removal: Removal | None = choice(
        ("busy", "detaches"),
        "what the kernel of --kernel or --box-kernel should do when a directory is removed that "
        "is a mount point in another namespace: fail with EBUSY, or detach the mount",
    )
    provider: Provider | None = choice(
        ("libvirt", "virtualbox"), "the provider that boots Vagrant rows"
    )
    box_url: str | None = option(
        "URL", "use this Vagrant box in place of the row's; name exactly one Vagrant row"
    )
    box_kernel: str | None = option(
        "KERNEL", "build a Vagrant box with this kernel; name exactly one Vagrant row"
    )
    keep_box: bool = switch("leave a Vagrant row's box installed, for the next run")
    shell: str | None = option(
        "SCENARIO", "run a scenario on one row's kernel, and open a shell in its node"
    )
    accel: str = choice(
        ("auto", "kvm", "tcg"),
        "run QEMU with KVM, or with slow emulation (tcg); auto tries KVM first",
        "auto",
    )
    jobs: int | None = option("N", "how many virtual machines run at once", options.count)
    deadline: float = option(
        "SECONDS", "give up on a row after this long (default: 7200)", options.seconds, 7200.0
    )


class Job(NamedTuple):
    config: RunConfig
    workers: Workers
    options: MatrixOptions

    def config_for(self, row: str) -> RunConfig:
        """Return the run of one guest: with that row's baseline, and no report files."""
        criteria = self.config.criteria
        baseline = criteria.baseline and criteria.baseline.replace("{row}", row)
        if baseline and (os.path.isfile(baseline) or baseline not in Baseline.shipped()):
            baseline = os.path.abspath(baseline)
        return replace(
            self.config, criteria=replace(criteria, baseline=baseline), outputs=Outputs()
        )
