"""Make an image that holds something before the plugin first sees it. This runs in the node."""

import os
import struct

from mountgate.csi import journal
from mountgate.csi.cloud.disk import Holdings
from mountgate.errors import Unsupported
from mountgate.node.disks import filesystems
from mountgate.node.disks.images import BLOCK, Image

FILES = ("table.db", ".state/index", "lost+found/#13")
"""What a disk with data has. The last is what an earlier fsck had saved."""

_MIB = 1 << 20
_SMALLEST = {"xfs": 320 * _MIB, "btrfs": 128 * _MIB}
_TABLE_AT, _LARGEST_PARTITION = 446, 1 << 40


def size_for(fstype: str, capacity: int) -> int:
    """Round a capacity up to whole mebibytes, and to what the filesystem's mkfs insists on."""
    return max(-(-capacity // _MIB) * _MIB, _SMALLEST.get(fstype, 0))


def other_than(fstype: str) -> str:
    return "ext4" if fstype == "xfs" else "xfs"


def block_of(text: str) -> bytes:
    return (text.encode() * BLOCK)[:BLOCK]


def _with_files(
    size: int, fstype: str, handle: str, *, offset: int = 0, dirty: bool = False
) -> tuple[Image, Holdings]:
    files = {name: f"{name} of volume {handle}.\n".encode() * 200 for name in FILES}
    image = filesystems.make(size, fstype, files, offset=offset, dirty=dirty)
    return image, Holdings(files, fstype, (offset, size - offset) if offset else None)


def _partitioned(size: int, fstype: str, handle: str) -> tuple[Image, Holdings]:
    end = min(size, _LARGEST_PARTITION) + _MIB
    image, held = _with_files(end, fstype, handle, offset=_MIB)
    entry = struct.pack("<4xB3xII", 0x83, _MIB // 512, (end - _MIB) // 512)
    held.blocks[_TABLE_AT] = entry.ljust(64, b"\0") + b"\x55\xaa"
    image.write(_TABLE_AT, held.blocks[_TABLE_AT])
    image.resize(max(size, end))
    return image, held


def _encrypted(size: int) -> tuple[Image, Holdings]:
    """A LUKS 1 header, and noise where the data would be. Nobody has the key."""
    cipher, uuid = (b"aes", b"xts-plain64", b"sha256"), b"0badc0de-0000-4000-8000-000000000000"
    header = struct.pack(">6sH32s32s32sII56x40s", b"LUKS\xba\xbe", 1, *cipher, 4096, 64, uuid)
    blocks = {0: header.ljust(BLOCK, b"\0"), 2 * _MIB: os.urandom(BLOCK)}
    return Image.new(size, blocks.items()), Holdings(blocks=blocks)


def _without_superblock(size: int, fstype: str, handle: str) -> tuple[Image, Holdings]:
    if not filesystems.can_be_repaired(fstype):
        raise Unsupported(f"mountgate cannot repair {fstype}.", "ext4 or XFS")
    image, held = _with_files(size, fstype, handle)
    image.erase(*((0, 512) if fstype == "xfs" else (1024, 1024)))
    return image, held


def _half_made(size: int, fstype: str) -> Image:
    """mkfs.xfs writes its superblock first, and marks it as unfinished. Others write it last."""
    image = filesystems.make(size, fstype, {})
    if fstype == "xfs":
        filesystems.run_tool("xfs_db", "-x", "-csb 0", "-cwrite -d inprogress 1", image.path)
    else:
        image.erase(0, BLOCK)
    return image


def _planted(content: str, size: int, fstype: str, handle: str) -> tuple[Image, Holdings]:
    match content:
        case "blank":
            return Image.new(size), Holdings()
        case "raw-data":
            blocks = {at: block_of(f"Block {at} of {handle}. ") for at in (0, size - BLOCK)}
            return Image.new(size, blocks.items()), Holdings(blocks=blocks)
        case "other-filesystem":
            filesystems.require(other := other_than(fstype))
            return _with_files(size_for(other, size), other, handle)
        case "partitions":
            return _partitioned(size, fstype, handle)
        case "encrypted":
            return _encrypted(size)
        case "zeroed-superblock":
            return _without_superblock(size, fstype, handle)
        case "half-formatted":
            return _half_made(size, fstype), Holdings()
        case "data" | "dirty-journal" | "smaller-filesystem":
            image, held = _with_files(size, fstype, handle, dirty=content == "dirty-journal")
            image.resize(2 * size if content == "smaller-filesystem" else size)
            return image, held
    raise ValueError(f"{content!r} is not a content of a disk")


def make(
    content: str, capacity: int, fstype: str, handle: str, raw: bool
) -> tuple[Image, Holdings]:
    """To a raw volume a filesystem means nothing, so there every byte must stay as it is."""
    content = "raw-data" if raw and content == "data" else content
    filesystems.require(fstype)  # For a blank disk, it is the plugin that needs mkfs.
    image, held = _planted(content, size_for(fstype, capacity), fstype, handle)
    size = image.size() // (2 if content == "smaller-filesystem" else 1)
    shape = (size, held.fstype or fstype, {**held.files}, {**held.blocks})
    journal.note(journal.NewDisk(handle, content, *shape, (held.partition or (0,))[0]))
    if raw:
        held = Holdings(partition=held.partition, blocks=dict(image.extents()))
    if held.files or held.blocks:
        held.signature = filesystems.signature(image)
    return image, held
