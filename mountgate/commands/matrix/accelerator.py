"""Choose KVM where a guest really boots with it, and emulation elsewhere."""

import os
from collections.abc import Callable
from pathlib import Path

from mountgate import cache
from mountgate.commands.matrix.supervisor import NeverBooted


def choose(wanted: str, boot: Callable[[str], list[bytes]]) -> tuple[str, list[bytes]]:
    """Call `boot` with `kvm` or `tcg`. Returns which it was, and what `boot` returned."""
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
