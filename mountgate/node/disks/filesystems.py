"""Make a filesystem with files on an image, and find out which files an image still has."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from mountgate import programs
from mountgate.errors import SetupError, Unavailable
from mountgate.node.disks import attachment
from mountgate.node.disks.attachment import HAZARD
from mountgate.node.disks.images import Image
from mountgate.node.kernel import forks, probes, syscalls
from mountgate.node.observe import tree
from mountgate.node.sandbox import privileges
from mountgate.node.sandbox.layout import PRIVATE
from mountgate.node.supervision.child import describe_exit

OWNER = 999
"""Of the files that `make` writes. Nobody else may read them."""

_MOUNT_POINT = f"{PRIVATE}/own-look"
_MKFS_OPTIONS = {"ext": ["-qFN1024", "-Enodiscard"], "xfs": ["-qK"]}
"""With few inodes, e2fsck is quick even on a huge disk."""
_REPAIRS = {"ext": ["e2fsck", "-fy"], "xfs": ["xfs_repair", "-fL"]}
_MOUNT_OPTIONS = {"ext": "errors=continue", "xfs": "nouuid"}


def _family(fstype: str) -> str:
    return fstype.rstrip("234")


def require(fstype: str) -> None:
    """Raise `Unavailable` unless this machine can make, mount and repair such a filesystem."""
    if not probes.has_filesystem(fstype):
        raise Unavailable(HAZARD, f"the filesystem {fstype}")
    for name in (f"mkfs.{fstype}", "blkid", *_REPAIRS.get(_family(fstype), ())[:1]):
        if not programs.find(name):
            raise Unavailable(HAZARD, name, programs.how_to_install([name]))


def require_means(fstype: str) -> None:
    """Do as `require` does, once it is known that an image can be attached at all."""
    attachment.require_means()
    require(fstype)


def require_growth(fstype: str) -> None:
    require(fstype)
    if _family(fstype) == "ext" and not privileges.may_exceed_limits():
        raise Unavailable(HAZARD, "CAP_SYS_RESOURCE, without which a mounted ext4 cannot grow")
    if lack := programs.remedy(["xfs_growfs" if fstype == "xfs" else "resize2fs"]):
        raise Unavailable(HAZARD, f"a program that grows {fstype}", lack)


def can_be_repaired(fstype: str) -> bool:
    return _family(fstype) in _REPAIRS


def _run(name: str, *arguments: str) -> tuple[int, str]:
    """Return a program's exit status and output. The init itself cannot wait for a child."""

    def run() -> tuple[int, str]:
        reader, writer = os.pipe()
        outputs = [(os.POSIX_SPAWN_DUP2, writer, number) for number in (1, 2)]
        pid = os.posix_spawn(
            programs.find(name) or name, [name, *arguments], {}, file_actions=outputs
        )
        os.close(writer)
        with open(reader, errors="replace") as pipe:
            printed = pipe.read()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), printed.strip()

    return forks.in_child(run)


def run_tool(name: str, *arguments: str) -> None:
    status, printed = _run(name, *arguments)
    if status:
        raise SetupError(
            f"mountgate could not prepare a disk: {name} {describe_exit(status)}. {printed}"
        )


@contextlib.contextmanager
def _device(image: Image, offset: int) -> Iterator[str]:
    attached = attachment.attach(image, offset=offset)
    try:
        yield attached.loop.path
    finally:
        attached.release()


@contextlib.contextmanager
def _mounted(device: str, fstype: str) -> Iterator[None]:
    os.makedirs(_MOUNT_POINT, exist_ok=True)
    syscalls.mount(device, _MOUNT_POINT, fstype, options=_MOUNT_OPTIONS.get(_family(fstype), ""))
    try:
        yield
    finally:
        syscalls.umount(_MOUNT_POINT)


def _write_durably(files: Mapping[str, bytes]) -> None:
    paths = [Path(_MOUNT_POINT, name) for name in files]
    for path, data in zip(paths, files.values(), strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        path.chmod(0o600)
        os.chown(path, OWNER, OWNER)
    for path in (*paths, *{path.parent for path in paths}):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make(
    size: int, fstype: str, files: Mapping[str, bytes], *, offset: int = 0, dirty: bool = False
) -> Image:
    """Return a new image. If it is `dirty`, it is as after a crash: its journal has the files."""
    image = Image.new(size)
    with _device(image, offset) as device:
        run_tool(f"mkfs.{fstype}", *_MKFS_OPTIONS.get(_family(fstype), ()), device)
        with _mounted(device, fstype):
            _write_durably(files)
            crashed = image.copy() if dirty else None
    if crashed:
        image.close()
    return crashed or image


def signature(image: Image) -> str:
    """Say what blkid finds on it, such as `TYPE=ext4 UUID=…`."""
    _, printed = _run("blkid", "-p", "-oexport", "-sTYPE", "-sPTTYPE", "-sUUID", image.path)
    return " ".join(sorted(line for line in printed.split() if not line.startswith("DEVNAME=")))


def _absent(image: Image, fstype: str, offset: int, files: Mapping[str, bytes]) -> list[str]:
    found, sizes = set(), {len(data) for data in files.values()}
    with _device(image, offset) as device, contextlib.suppress(OSError), _mounted(device, fstype):
        for entry in tree.walk(_MOUNT_POINT):
            with contextlib.suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISREG(status.st_mode) and status.st_size in sizes:
                    found.add(Path(entry).read_bytes())
    return [name for name, data in files.items() if data not in found]


def lost(image: Image, fstype: str, files: Mapping[str, bytes], offset: int = 0) -> list[str]:
    """Return the files whose bytes no file of a copy has, even after the copy has been repaired."""
    with contextlib.closing(image.copy()) as copy:
        absent = _absent(copy, fstype, offset, files)
    if not absent or not can_be_repaired(fstype):
        return absent
    extents = ((start - offset, data) for start, data in image.extents() if start >= offset)
    with contextlib.closing(Image.new(image.size() - offset, extents)) as copy:
        _run(*_REPAIRS[_family(fstype)], copy.path)
        return _absent(copy, fstype, 0, {name: files[name] for name in absent})
