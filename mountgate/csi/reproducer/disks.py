"""Print what has been done to disks. In a script each is a loop device on a sparse file."""

import posixpath
from collections.abc import Iterator

from mountgate.csi import journal
from mountgate.csi.reproducer.words import Words
from mountgate.node.disks.filesystems import OWNER
from mountgate.trial.reproducers import shell
from mountgate.trial.reproducers.script import NoReproducer

_MIB = 1 << 20
_LARGEST = 1024 * _MIB
"""A larger disk is made only this large, unless its size matters."""
_LARGEST_REAL = 64 * _LARGEST
_SUPERBLOCKS = {"xfs": "bs=512 count=1", "ext": "bs=1024 seek=1 count=1"}
_CONTENTS = {
    "blank": "that is blank",
    "raw-data": "with data and no filesystem",
    "dirty-journal": "as after a crash: its data is still in the journal",
    "other-filesystem": "with data, on another filesystem than will be asked for",
    "partitions": "with a partition table, and data in its partition",
    "encrypted": "with a LUKS header",
    "zeroed-superblock": "with data, whose first superblock is zeroed",
    "half-formatted": "whose mkfs did not finish",
    "smaller-filesystem": "with data, which is twice as large as its filesystem",
}


def _printed(data: bytes) -> str:
    """A block repeats one sentence, and a header is known by its first fields."""
    sentence, stop, _ = data.partition(b". ")
    if stop and data.isascii():
        return f"yes {shell.quoted(sentence.decode())} | head -c {len(data)}"
    return shell.printf(data[:66].rstrip(b"\0"))


class Disks:
    def __init__(self, words: Words, wanted: str, *, sizes_matter: bool) -> None:
        self._words, self._wanted, self._sizes_matter = words, wanted, sizes_matter
        self._numbers: dict[str, int] = {}
        self._cut_off: set[str] = set()
        self.remedies: list[str] = []
        """The commands that end the disks' passing troubles."""
        self.links: dict[str, None] = {}
        self.programs: dict[str, None] = {}

    def _number(self, handle: str) -> int:
        if handle not in self._numbers:
            raise NoReproducer("Its disk has come from another node, and a script has only one.")
        return self._numbers[handle]

    def device(self, handle: str) -> str:
        return f"$disk{self._number(handle)}"

    def image(self, handle: str) -> str:
        return f"$work/disk{self._number(handle)}.img"

    def contents(self, handle: str) -> str:
        """Return the file that has its bytes. A disk that is cut off has an empty image."""
        return self.image(handle) + (".kept" if handle in self._cut_off else "")

    def _size(self, size: int) -> str:
        if self._sizes_matter and size > _LARGEST_REAL:
            raise NoReproducer("Its disk is too large for a file. Describe one of at most 32Gi.")
        size = size if self._sizes_matter else min(size, _LARGEST)
        return str(size) if size % _MIB else f"{size // _MIB}M"

    def lines(self, event: journal.DiskEvent) -> Iterator[str]:
        if isinstance(event, journal.Mended):
            yield from [". $work/mend"] if self.remedies else []
            return
        if isinstance(event, journal.NewDisk | journal.Cloned):
            self._numbers[event.handle] = len(self._numbers) + 1
        image, device = self.image(event.handle), self.device(event.handle)
        match event:
            case journal.NewDisk():
                yield f"# A disk {_CONTENTS.get(event.content, 'with data')}."
                yield from self._made(event, image)
            case journal.Cloned(_, source):
                yield f"sync {self.device(source)}; blockdev --flushbufs {self.device(source)}"
                yield f"cp --sparse=always {self.image(source)} {image} # A clone."
            case journal.Attached():
                yield from self._attached(event, image, device)
            case journal.ReadsFail():
                yield "# Its reads fail with EIO for a while, since its file is cut short."
                yield f"losetup --direct-io=on {device} 2>/dev/null || :"
                yield f"{_emptied(image)}; blockdev --flushbufs {device}"
                yield f"! head -c 1 {device} >/dev/null 2>&1 || unsure 'Its reads do not fail.'"
                written = f"dd if={image} of={image}.kept conv=sparse,notrunc status=none"
                self.remedies.append(f"{written}; {_restored(image)}")
            case journal.Resized(_, size):
                yield f"truncate -s {self._size(size)} {image}; losetup -c {device} # It has grown."
            case journal.WroteBlock(_, offset, data):
                if offset < _LARGEST or self._sizes_matter:
                    yield f"{_put(data, device, offset)} # A pod writes."
            case journal.Detached(handle, links, by_force):
                gone = f"rm -f {' '.join(map(self._words.word, links))}" if links else ":"
                if by_force:
                    self._cut_off.add(handle)
                    yield f"blockdev --flushbufs {device}; {_emptied(image)}; losetup -c {device}"
                    yield f"{gone} # The disk is taken away by force."
                elif handle in self._cut_off:
                    self._cut_off.remove(handle)
                    yield f"rm {image}; mv {image}.kept {image}"
                else:
                    yield f"blockdev --flushbufs {device}; {gone} # The disk is detached."

    def _made(self, disk: journal.NewDisk, image: str) -> Iterator[str]:
        yield f"truncate -s {self._size(disk.size)} {image}"
        is_xfs, mkfs = disk.fstype == "xfs", f"mkfs.{disk.fstype}"
        if disk.files or disk.content == "half-formatted":
            self.programs[mkfs] = None
            option = f" --offset {disk.offset}" if disk.offset else ""
            yield f"attach {image}{option}; {self._words.word(mkfs)} -q $loop"
        if disk.files:
            yield from self._with_files(disk, image)
        for offset, data in disk.blocks.items():
            if offset < _MIB:
                yield _put(data, image, offset)
        zeroing = f"dd if=/dev/zero of={image} conv=notrunc status=none"
        if disk.content == "zeroed-superblock":
            yield f"{zeroing} {_SUPERBLOCKS['xfs' if is_xfs else 'ext']}"
        elif disk.content == "half-formatted" and is_xfs:
            yield f"xfs_db -x -c 'sb 0' -c 'write -d inprogress 1' {image}"
        elif disk.content == "half-formatted":
            yield f"{zeroing} bs=4096 count=1"
        elif disk.content == "smaller-filesystem":
            yield f"truncate -s +{self._size(disk.size)} {image}"

    def _with_files(self, disk: journal.NewDisk, image: str) -> Iterator[str]:
        """Of its files, it gets the one that is looked for, or else the first."""
        name = next((name for name in disk.files if name in self._wanted), next(iter(disk.files)))
        path = f'"$work/look/{self._words.inside(name)}"'
        text = self._words.word(disk.files[name].decode().partition("\n")[0])
        directory = posixpath.dirname(name)
        made = f'; mkdir -p "$work/look/{self._words.inside(directory)}"' if directory else ""
        yield f"mount $loop $work/look{made}; printf '%s\\n' {text} >{path}"
        owned = f"chown {OWNER}:{OWNER} {path}; chmod 600 {path}"
        if disk.content == "dirty-journal":
            yield f"{owned}; sync {path} $work/look; cp --sparse=always {image} {image}.kept"
            yield f"umount $work/look; {_restored(image)}"
        else:
            yield f"{owned}; umount $work/look"

    def _attached(self, event: journal.Attached, image: str, device: str) -> Iterator[str]:
        self._words.bind(event.device, device[1:])
        attach = f"attach {image}{' --read-only' if event.read_only else ''}; {device[1:]}=$loop"
        links = []
        for link in event.links:
            self.links[word := self._words.word(link)] = None
            directory = self._words.word(posixpath.dirname(link))
            links.append(f"mkdir -p {directory}; ln -sf {device} {word}")
        if event.delay in ("device", "link"):
            if not links:
                raise NoReproducer("A script cannot hide a loop device that has no link.")
            yield f"{attach} # Its link comes late."
            self.remedies += links
            return
        yield attach
        yield from (f"{line} # As udev does." for line in links)
        if event.delay == "size":
            yield f"{_emptied(image)}; losetup -c {device} # Its size is 0 at first."
            self.remedies.append(f"{_restored(image)}; losetup -c {device}")


def _emptied(image: str) -> str:
    return f"cp --sparse=always {image} {image}.kept; truncate -s 0 {image}"


def _restored(image: str) -> str:
    return f"cp --sparse=always {image}.kept {image}"


def _put(data: bytes, file: str, offset: int) -> str:
    where = f" bs=1 seek={offset}" if offset else ""
    return f"{_printed(data)} | dd of={file}{where} conv=notrunc,fsync status=none"
