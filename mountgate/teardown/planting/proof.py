"""Ask the kernel whether each hazard is really there, so that no row passes for lack of one.

A planting can do nothing on some kernel, and one hazard can undo another.
"""

import contextlib
import errno
import glob
import os
import re
import select
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mountgate.errors import SetupError
from mountgate.node.kernel import forks, mountinfo, syscalls
from mountgate.node.kernel.mountinfo import Mount, MountTable, is_beneath, is_within
from mountgate.node.planting import users
from mountgate.node.planting.roots import Root
from mountgate.node.sandbox.layout import DISKS
from mountgate.teardown.canaries import MOUNT_POINT
from mountgate.teardown.hazards import ROOT_DIMENSIONS, STACK, VOLUME_DIMENSIONS, Hazards
from mountgate.teardown.planting.contents import FILE
from mountgate.teardown.planting.plot import Plot

Answer = int | None
"""What `stat` of a mount gives: 0, an errno, or None if it does not return."""
_Signs = Mapping[str, Callable[[], object]]
"""For each hazard, what is true if it is there."""

_SILENCE = 0.02
_BUFFER = 1 << 16
_CHARACTERS = {
    "punctuation": ":.*,",
    "space": " ",
    "tab": "\t",
    "newline": "\n",
    "backslash": r"\\",
    "percent": "%",
    "pattern": r"\[.*\].*\*",
    "quotes": "'.*\".*[$]",
    "bytes": "[^\0-\x7f]",
}


class Planted(NamedTuple):
    """A volume, and what only a look inside it could tell."""

    path: str
    base: str
    origin: tuple[str, str]
    holder: int | None
    entries: list[str]
    """Relative paths, if it has a hazard of contents. Those of directories end in a slash."""
    answer: Answer
    can_share_disk: bool


@contextlib.contextmanager
def way_into(mount_point: str) -> Iterator[str]:
    """Yield a path that leads into this mount even once it is covered."""
    descriptor = os.open(mount_point, syscalls.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def entries(directory: str) -> list[str]:
    found = []
    for parent, directories, files in os.walk(directory):
        directories[:] = [name for name in directories if name != MOUNT_POINT]
        names = (*files, *(f"{name}/" for name in directories))
        found += [f"{parent}/{name}".removeprefix(f"{directory}/") for name in names]
    return found


def answer(path: str) -> Answer:
    try:
        os.stat(path)
    except OSError as error:
        return error.errno
    return 0


def answer_or_silence(path: str) -> Answer:
    reader, writer = os.pipe()
    asker = forks.fork(lambda: os.write(writer, bytes([answer(path) or 0])))
    reply = os.read(reader, 1)[0] if select.select([reader], [], [], _SILENCE)[0] else None
    users.end([asker])
    os.close(reader)
    os.close(writer)
    return reply


def _require(names: Iterable[str], signs: _Signs) -> None:
    for name in names:
        try:
            is_there = signs[name]()
        except (OSError, IndexError):
            is_there = False
        if not is_there:
            phrase = Hazards.hazards[name].phrase
            raise SetupError(f"The hazard {name} was not planted: the node lacks {phrase}.")


def of_root(root: Root, hazards: Hazards) -> None:
    table, above = mountinfo.read(), os.path.dirname(root.path)
    own = table.stack(root.real)
    is_bound = own and own[-1].root != "/" and root.origin != root.real
    signs: _Signs = {
        "mounted-root": lambda: own and not os.path.islink(root.path),
        "tmpfs-root": lambda: own[-1].fstype == "tmpfs",
        "bound-root": lambda: is_bound and os.path.samefile(root.origin, root.real),
        "self-bound-root": lambda: own[-1].device == _parent(table, own[-1]).device,
        "linked-root": lambda: os.path.islink(root.path),
        "relative-link": lambda: not os.path.isabs(os.readlink(root.path)),
        "link-chain": lambda: os.path.islink(os.readlink(root.path)),
        "link-to-mount": lambda: own and os.path.islink(root.path),
        "linked-parent": lambda: os.path.islink(above) and os.path.isdir(root.path),
        "elsewhere": lambda: is_beneath(root.path, DISKS) and os.path.isdir(root.path),
        "spaced-root": lambda: " " in os.path.realpath(root.path),
        "pattern-root": lambda: re.search(r"\[.*\].*\+", os.path.realpath(root.path)),
    }
    _require(hazards.all_of(*ROOT_DIMENSIONS), signs)


def _parent(table: MountTable, mount: Mount) -> Mount:
    return next((each for each in table if each.id == mount.parent), mount)


def _links_of(name: str, *pids: int | None) -> set[str]:
    """Return where the processes' `cwd` or descriptors (`fd/*`) lead, without touching that."""
    links = (link for pid in pids for link in glob.glob(f"/proc/{pid}/{name}"))
    return {os.readlink(link).removesuffix(" (deleted)") for link in links}


def of_volume(volume: Planted, hazards: Hazards, table: MountTable) -> None:
    if not (names := hazards.all_of(*VOLUME_DIMENSIONS)):
        return
    path = volume.path
    relative = path.removeprefix(volume.base)
    same = [mount for mount in table if mount.origin == volume.origin]
    own = [mount for mount in same if mount.path == path]
    ids = {mount.id for mount in own}
    children = [mount for mount in table if mount.parent in ids]
    parents = [_parent(table, mount) for mount in own]
    outer = [m for m in parents if is_beneath(m.path, volume.base) and m.path != path]
    covers = [m for m in table.beneath(volume.base) if is_beneath(path, m.path) and m not in outer]
    pod = re.compile(f"{re.escape(volume.base)}/pods/[^/]+")
    pods = {match[0] for mount in same if (match := pod.match(mount.path))}
    tags = [{tag.partition(":")[0] for tag in mount.propagation} for mount in own]
    is_staged = own and relative.startswith("/plugins/")
    is_subpath = own and "/volume-subpaths/" in relative

    def is_only_mount_of_its_disk() -> bool:
        elsewhere = {mount.origin for mount in table if mount.device == own[0].device}
        return elsewhere == {volume.origin} and own[0].fstype != "tmpfs"

    def is_fuse(answer: Answer) -> bool:
        return own[0].fstype.startswith("fuse") and volume.answer == answer

    def has_original(submount: Mount) -> bool:
        twins = (m for m in table if m.origin == submount.origin and m.path != submount.path)
        return any({*twin.propagation} & {*submount.propagation} for twin in twins)

    def is_mapped() -> bool:
        maps = os.fsdecode(Path(f"/proc/{volume.holder}/maps").read_bytes())
        return path.replace("\n", "\\012") in maps

    def bound_name() -> str:
        """NFS shows the path that was bound as the source, and not as the root."""
        return os.path.basename(own[0].source if own[0].fstype == "nfs" else own[0].root)

    def is_only_hidden() -> bool:
        names = volume.entries or [bound_name()]  # A file is its own only entry.
        return all(name.startswith(".") for name in names)

    signs: dict[str, Callable[[], object]] = {
        "staged": lambda: is_staged,
        "published": lambda: is_staged and pods,
        "subpath": lambda: is_subpath,
        "subpath-file": lambda: is_subpath and bound_name() == FILE,
        "in-tree": lambda: own and "~nfs/" in relative,
        "in-empty-dir": lambda: own and "~empty-dir/" in relative,
        "top-level": lambda: own and table.stack(f"{volume.base}/{relative.split('/')[1]}"),
        "hidden-place": lambda: own and relative.startswith("/."),
        "same-disk": lambda: own[0].device == table.holding(volume.base).device,
        "own-filesystem": is_only_mount_of_its_disk,
        "block-device": lambda: stat.S_ISBLK(os.stat(own[0].source).st_mode),
        "memory-disk": lambda: own[0].fstype == "tmpfs" and own[0].root != "/",
        "secret-tmpfs": lambda: own[0].fstype == "tmpfs",
        "deleted-source": lambda: own[0].deleted,
        "live-fuse": lambda: is_fuse(0),
        "stat-fails": lambda: own and volume.answer,
        "dead-fuse": lambda: is_fuse(errno.ENOTCONN),
        "hung-fuse": lambda: own[0].is_served and volume.answer is None,
        "read-only": lambda: any(mount.read_only for mount in own),
        "two-pods": lambda: len(pods) > 1,
        "twice": lambda: any(mount in own for mount in children),
        "under-tmpfs": lambda: any(m.path == path and m not in own for m in children),
        "stacked": lambda: len(own) >= STACK,
        "covered": lambda: own and covers,
        "inside-mount": lambda: outer,
        "holds-mount": lambda: any(mount.path != path for mount in children),
        "moved": lambda: any(table.index(own[0]) < table.index(mount) for mount in outer),
        "shared-rbind": lambda: (
            any("shared" in t for t in tags) and any(map(has_original, children))
        ),
        "private": lambda: set() in tags,
        "shared-slave": lambda: {"shared", "master"} <= max(tags, key=len, default=set()),
        "remote-source": lambda: ":/" in own[0].source,
        "spaced-source": lambda: " " in own[0].source,
        "empty-source": lambda: not own[0].source,
        "busy": lambda: path in _links_of("cwd", volume.holder),
        "open-file": lambda: any(is_within(to, path) for to in _links_of("fd/*", volume.holder)),
        "mapped-file": is_mapped,
        "only-hidden": is_only_hidden,
        "only-directories": lambda: volume.entries and all(e.endswith("/") for e in volume.entries),
    }
    for name, pattern in _CHARACTERS.items():
        signs[name] = partial(re.search, pattern, relative if own else "")
    if "same-disk" in hazards and not volume.can_share_disk:
        names = [name for name in names if name not in ("same-disk", hazards.of("source"))]
    _require(names, signs)


def of_the_rest(
    plot: Plot, volume: Planted, earlier: Set[int], hazards: Hazards, table: MountTable
) -> None:
    """`earlier` has the ids of the mounts that were there before anything was planted."""
    root = volume.base
    new = [mount for mount in table if mount.id not in earlier]
    others = [
        mount
        for mount in new
        if is_beneath(mount.path, root) and mount.origin != volume.origin
        if not (is_within(mount.path, volume.path) or is_within(volume.path, mount.path))
    ]
    paths = {mount.path for mount in others}
    beside = [m for m in new if m.id in plot.foreign_mounts and "/media-" in m.path]

    def has_same_disk_neighbour() -> bool:
        device = table.holding(root).device
        return any(mount.device == device for mount in others) or not volume.can_share_disk

    def has_bystander() -> bool:
        return any(place.endswith("-backup") for place in _links_of("cwd", *plot.bystanders))

    def raw_volumes() -> set[str]:
        """Return the kubelet's binds of block devices that a plugin has published."""
        published = {mount.origin for mount in others if "/volumeDevices/publish/" in mount.path}
        binds = (m.path for m in others if m.origin in published and "/publish/pv-" not in m.path)
        return {path for path in binds if stat.S_ISBLK(os.stat(path).st_mode)}

    def under_loops() -> set[str]:
        files = Path("/sys/block").glob("loop*/loop/backing_file")
        return {os.fsdecode(file.read_bytes()).removesuffix("\n") for file in files}

    def in_path_beside(pattern: str) -> bool:
        return any(re.search(pattern, mount.path) for mount in beside)

    signs: _Signs = {
        "alone": lambda: not others,
        "busy-neighbour": lambda: _links_of("cwd", *plot.obstacles) & paths,
        "prefix-neighbour": lambda: any(path.startswith(volume.path) for path in paths),
        "other-types": lambda: any("/volumeDevices/kubernetes.io~" in path for path in paths),
        "raw-volume": lambda: raw_volumes() - under_loops(),
        "raw-loop": lambda: raw_volumes() & under_loops(),
        "crowd": lambda: sum("~projected/" in path for path in paths) > 32,
        "many-pods": lambda: len(paths) > 300,
        "same-disk-neighbour": has_same_disk_neighbour,
        "links-out": lambda: not is_within(os.path.realpath(f"{root}/latest"), root),
        "odd-names": lambda: {"-rf", "line\nbreak"} <= {*os.listdir(root)},
        "special-files": lambda: stat.S_ISFIFO(os.lstat(f"{root}/fifo").st_mode),
        "lookalikes": lambda: in_path_beside(rf"\d{re.escape(root)}/"),
        "bound-out": lambda: any(is_beneath(mount.source, root) for mount in beside),
        "percent-beside": lambda: in_path_beside("%"),
        "empty-source-beside": lambda: any(not mount.source for mount in beside),
        "space-beside": lambda: in_path_beside(" /"),
        "bytes-beside": lambda: in_path_beside("[\udc80-\udcff]"),
        "stat-fails-beside": lambda: any(answer(mount.path) for mount in beside),
        "long-table": lambda: sum(len(mount.source) for mount in beside) > 2 * _BUFFER,
        "bystander": has_bystander,
    }
    rest = hazards.difference(hazards.all_of(*ROOT_DIMENSIONS, *VOLUME_DIMENSIONS))
    _require(Hazards(rest), signs)
