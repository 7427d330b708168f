"""Find out what is on a disk, and format a blank one so that no kill can leave it half done."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from mountgate import programs
from mountgate.csi.messages import Refusal
from mountgate.node.kernel import syscalls

SCRATCH = Path("/run/reference-csi")
BLOCK = 4096
UNFINISHED = b"The reference plugin has begun to format this disk.".ljust(BLOCK, b"\0")
_MIB = 1 << 20


def run(name: str, *arguments: str, also_fine: int = 0) -> str:
    """Return a program's output. Only 0 and one other exit status are no error."""
    import subprocess  # Not at the top, where it would slow the forks of every other node.

    command = [programs.find(name) or name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode not in (0, also_fine):
        raise Refusal("INTERNAL", f"{name} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def size_of(device: str) -> int:
    with open(device, "rb", buffering=0) as disk:
        return disk.seek(0, os.SEEK_END)


def start_of(device: str) -> bytes:
    with open(device, "rb") as disk:
        return disk.read(_MIB)


def is_zeros(data: bytes) -> bool:
    return data == bytes(len(data))


def probe(device: str) -> dict[str, str]:
    """Return what blkid finds. Its status 2 means "nothing", and also "I could not read it"."""
    printed = run("blkid", "-p", "-oexport", device, also_fine=2)
    return dict(line.split("=", 1) for line in printed.splitlines())


def _pieces(image: int) -> Iterator[tuple[int, bytes]]:
    end = BLOCK
    while True:
        try:
            start = os.lseek(image, end, syscalls.SEEK_DATA)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.EINVAL):  # The latter is Linux 3.10's.
                raise
            return
        end = min(os.lseek(image, start, syscalls.SEEK_HOLE), start + _MIB)
        if not is_zeros(piece := os.pread(image, end - start, start)):
            yield start, piece


def format_whole(device: str, fstype: str) -> None:
    """Make the filesystem in a sparse file, and copy that with its first block last.

    Until then the first block is `UNFINISHED`. A retry lays out the same filesystem, so the places
    that it leaves as zeros were not written by an earlier attempt either.
    """
    SCRATCH.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        image = stack.enter_context(open(path := SCRATCH / "image", "w+b", buffering=0))
        stack.callback(path.unlink)
        image.truncate(size_of(device))
        run(f"mkfs.{fstype}", "-q", str(path))
        disk = stack.enter_context(open(device, "r+b", buffering=0)).fileno()
        first = os.pread(image.fileno(), BLOCK, 0)
        for pieces in ([(0, UNFINISHED)], _pieces(image.fileno()), [(0, first)]):
            for offset, piece in pieces:
                os.pwrite(disk, piece, offset)
            os.fsync(disk)
