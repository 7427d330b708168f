"""Look at each volume of a container, for `spec.sights` to judge. This runs inside the node."""

import os
import posixpath
import stat
from collections.abc import Collection, Iterator

from mountgate.mounts.specification.sights import EMPTY_DIRECTORY, Sight
from mountgate.node.kernel import mountinfo
from mountgate.node.kernel.identity import Identity, root_of
from mountgate.node.observe import files
from mountgate.pods.payloads import File

_DEEPEST = 16


def _entries(
    path: str, others: Collection[str], depth: int = 0
) -> Iterator[tuple[str, File | str]]:
    if os.path.isdir(path) and depth < _DEEPEST:
        names = [name for name in os.listdir(path) if not name.startswith("..")]
        if not names:
            yield path, EMPTY_DIRECTORY
        for inner in {posixpath.join(path, name) for name in names} - {*others}:
            yield from _entries(inner, others, depth + 1)
    elif isinstance(content := files.content(path), bytes):
        status = os.stat(path)
        yield path, File(content, stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)
    elif content:
        yield path, content.what


def of_container(pid: int, paths: list[str]) -> dict[str, Sight | None]:
    """Return what is mounted on each path, or None where nothing is or another mount covers it."""
    table, identity = mountinfo.read(pid), Identity.of(pid)
    found: dict[str, Sight | None] = dict.fromkeys(paths)
    with root_of(pid):
        for path in (path for path in paths if table.stack(path) and os.path.exists(path)):
            mount, entries = table.stack(path)[-1], dict(_entries(path, paths))
            with identity.borrowed():
                denied = {
                    name for name in entries if isinstance(files.content(name), files.NotAFile)
                }
            usage = os.statvfs(path)
            found[path] = Sight(
                mount.fstype,
                frozenset(mount.options),
                usage.f_blocks * usage.f_frsize,
                os.stat(path).st_gid,
                entries,
                frozenset(denied),
                {inner.path: inner.read_only for inner in table if inner.parent == mount.id},
            )
    return found
