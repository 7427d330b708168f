"""Serve the reference CSI plugin.

python -m mountgate.builtin.csi_plugin [FLAW...]
"""

# asyncio would import it at the first call, in each of the hundreds of plugins that a run forks.
import concurrent.futures.thread  # noqa: F401
import re
import sys
from collections.abc import Sequence
from functools import partial

from mountgate.builtin.csi.reference import CsiPlugin
from mountgate.builtin.flaws import with_flaws
from mountgate.csi.messages import Request
from mountgate.node.sandbox.layout import CSI_SOCKET


def main(flaws: Sequence[str]) -> None:
    from mountgate.csi import wire  # It needs the csi extra.

    plugin = with_flaws(CsiPlugin, flaws)()
    plugin.start()
    methods = {
        kind: re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()
        for kind in Request.__subclasses__()
    }
    wire.serve(
        CSI_SOCKET,
        {
            kind: partial(plugin.answer, method=method)
            for kind, method in methods.items()
            if hasattr(plugin, method)
        },
    )


if __name__ == "__main__":
    main(sys.argv[1:])
