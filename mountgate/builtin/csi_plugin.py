"""Serve a reference CSI plugin: the one for directories, or the one for disks.

python -m mountgate.builtin.csi_plugin [--disks] [FLAW...]
"""

import re
import sys
from collections.abc import Sequence
from functools import partial

from mountgate.builtin.csi.disks import DiskPlugin
from mountgate.builtin.csi.reference import CsiPlugin
from mountgate.builtin.flaws import with_flaws
from mountgate.csi.messages import Request
from mountgate.node.sandbox.layout import CSI_SOCKET


def main(flaws: Sequence[str], disks: bool = False) -> None:
    from mountgate.csi import wire  # It needs the csi extra.

    plugin = with_flaws(DiskPlugin if disks else CsiPlugin, flaws)()
    plugin.start()
    handlers = {}
    for kind in Request.__subclasses__():
        method = re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()
        if hasattr(plugin, method):
            handlers[kind] = partial(plugin.answer, method=method)
    wire.serve(CSI_SOCKET, handlers)


if __name__ == "__main__":
    main([name for name in sys.argv[1:] if name != "--disks"], "--disks" in sys.argv)
