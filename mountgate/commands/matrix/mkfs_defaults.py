"""Have the host's mkfs make what a guest's older kernel can mount, as its own release's would."""

import os
import re
import shlex
from pathlib import Path

from mountgate import programs

_EXT4_FEATURES = {"metadata_csum": (3, 18), "metadata_csum_seed": (4, 4), "orphan_file": (5, 15)}
_XFS_FEATURES = {
    "-m finobt": (3, 16),
    "-i sparse": (4, 2),
    "-m rmapbt": (4, 16),
    "-m reflink": (4, 16),
    "-m bigtime": (5, 10),
    "-m inobtcount": (5, 10),
    "-i nrext64": (5, 19),
    "-i exchange": (6, 10),
    "-n parent": (6, 10),
}
"""Each with the first Linux that mounts it for writing."""


def _too_new(features: dict[str, tuple[int, int]]) -> list[str]:
    linux = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return [name for name, first in features.items() if linux < first]


def fit_to_kernel() -> None:
    """Call this in a guest only."""
    if (settings := Path("/etc/mke2fs.conf")).exists():
        for name in _too_new(_EXT4_FEATURES):
            settings.write_text(re.sub(rf",{name}\b", "", settings.read_text()))
    if found := programs.find("mkfs.xfs"):
        mkfs = Path(found).resolve()
        program = mkfs.read_bytes()  # Its usage text lists the features that it knows.
        known = [each for each in _too_new(_XFS_FEATURES) if f"{each[3:]}=0".encode() in program]
        if options := " ".join(f"{each}=0" for each in known):
            real = mkfs.rename(mkfs.with_name("mkfs.xfs.real"))
            mkfs.write_text(f'#!/bin/sh\nexec {shlex.quote(str(real))} {options} "$@"\n')
            mkfs.chmod(0o755)
