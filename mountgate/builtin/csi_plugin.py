"""Serve a reference CSI plugin: the one for directories, for disks or for shares.

python -m mountgate.builtin.csi_plugin [--disks | --shares] [FLAW...]
"""

import os
import re
import sys
from collections.abc import Sequence
from functools import partial

from mountgate.builtin.csi.disks import DiskPlugin
from mountgate.builtin.csi.reference import CsiPlugin
from mountgate.builtin.csi.service import Service
from mountgate.builtin.csi.shares import SharePlugin
from mountgate.builtin.flaws import with_flaws
from mountgate.csi.messages import Request
from mountgate.node.sandbox.layout import CSI_SOCKET


def main(
    flaws: Sequence[str], disks: bool = False, shares: bool = False, socket: str = CSI_SOCKET
) -> None:
    from mountgate.csi import wire  # It needs the csi extra.

    part: type[Service] = DiskPlugin if disks else SharePlugin if shares else CsiPlugin
    plugin = with_flaws(part, flaws)()
    plugin.start()
    handlers = {}
    for kind in Request.__subclasses__():
        method = re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()
        if hasattr(plugin, method):
            handlers[kind] = partial(plugin.answer, method=method)
    wire.serve(socket, handlers)


if __name__ == "__main__":
    named = [name for name in sys.argv[1:] if name not in ("--disks", "--shares")]
    endpoint = os.environ.get("CSI_ENDPOINT", CSI_SOCKET).removeprefix("unix://")
    main(named, "--disks" in sys.argv, "--shares" in sys.argv, endpoint)
