"""Look at each volume of a container, for `sights` to judge. This runs inside the node."""

import os

from mountgate.mounts.specification.sights import Sight
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.identity import Identity
from mountgate.node.observe import container, files

_DEEPEST = 16


def of_container(pid: int, paths: list[str]) -> dict[str, Sight | None]:
    """Return what is mounted on each path, or None where nothing is or another mount covers it."""
    table, identity = mountinfo.read(pid), Identity.of(pid)
    found: dict[str, Sight | None] = dict.fromkeys(paths)
    with container.entered(pid):
        for path in (path for path in paths if table.stack(path) and os.path.exists(path)):
            mount, entries = table.stack(path)[-1], files.shown(path, paths, _DEEPEST)
            with identity.borrowed():
                seen = files.found_at if identity.user else entries.get
                denied = frozenset(name for name in entries if isinstance(seen(name), str))
            usage = os.statvfs(path)
            found[path] = Sight(
                mount.fstype,
                frozenset(mount.options),
                usage.f_blocks * usage.f_frsize,
                os.stat(path).st_gid,
                entries,
                denied,
                {inner.path: inner.read_only for inner in table if inner.parent == mount.id},
            )
    return found
