"""Make handles, links and a publish_context for any number of disks, from the user's one."""

import itertools
import posixpath
import re
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mountgate.errors import UsageError
from mountgate.node.disks import listing

MOST_DISKS = 64
"""A pattern must be able to tell so many volumes apart."""
FILESYSTEMS = ("ext4", "xfs", "ext3")
SIZES = range(16 << 20, (16 << 40) + 1)

_FIELDS = ("handle", "name", "compact", "device", "letter", "index")
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(_FIELDS)})(?::(\.\d{{1,3}}))?\}}")
_LIKE_A_PLACEHOLDER = re.compile(r"\{[\w:. -]*(\}|$)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ALPHABETS = (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase)
_IN_EVERY_DEV = re.compile(
    r"/dev/(fd|full|fuse|kmsg|null|ptmx|pts|random|shm|std(in|out|err)|tty|urandom|zero|sd[a-z]+\d*)(/|$)"
)
_LONGEST_NAME, _LONGEST_PATH = 255, 1024


class Slot(NamedTuple):
    """Where a volume's disk is attached."""

    handle: str
    index: int  # type: ignore[assignment]
    name: str
    """Of its device, such as sdb."""

    @property
    def device(self) -> str:
        return f"/dev/{self.name}"

    @property
    def serial(self) -> str:
        return self.handle.rpartition("/")[2]

    def fill(self, text: str) -> str:
        """Replace our placeholders, and leave all other braces as they are."""
        compact, letter = self.serial.replace("-", ""), self.name.removeprefix("sd")
        values = (self.handle, self.serial, compact, self.device, letter, str(self.index))
        known = dict(zip(_FIELDS, values, strict=True))
        return _PLACEHOLDER.sub(lambda found: f"{known[found[1]]:{found[2] or ''}}", text)

    def fill_each(self, texts: Mapping[str, str]) -> dict[str, str]:
        return {key: self.fill(text) for key, text in texts.items()}


@dataclass(frozen=True)
class DiskPattern:
    paths: tuple[str, ...]
    publish_context: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_links(self) -> bool:
        return bool(self.links(Slot("any", 0, "sdb")))

    def links(self, slot: Slot) -> list[str]:
        """A path that is the device itself needs no link."""
        return [*dict.fromkeys(p for p in map(slot.fill, self.paths) if p != slot.device)]


def handles(first: str) -> Iterator[str]:
    """Yield it, and then others of its length and form: a digit for a digit, and so on.

    Only what follows its last slash changes, and its last digits first. In a UUID the first group
    changes too, since a cloud may cut that short in a disk's serial number.
    """
    start = first.rfind("/") + 1
    places = [at for at in range(len(first) - 1, start - 1, -1) if _choices(first, at)]
    places = sorted(places[:6], key=lambda at: not first[at].isdigit())[:4][::-1]
    uuid = _UUID.search(first, start)
    for number, chosen in enumerate(itertools.product(*(_choices(first, at) for at in places))):
        characters = [*first]
        for at, character in zip(places, chosen, strict=True):
            characters[at] = character
        if uuid and number:
            group = f"{(int(uuid[0][:8], 16) + number) % 2**32:08x}"
            characters[uuid.start() : uuid.start() + 8] = (
                group.upper() if uuid[0].isupper() else group
            )
        yield "".join(characters)


def first_slots(first: str) -> list[Slot]:
    """Return where disks would be, if as many as a pattern must tell apart were attached."""
    pairs = zip(itertools.islice(handles(first), MOST_DISKS), listing.names(), strict=False)
    return [Slot(handle, index, name) for index, (handle, name) in enumerate(pairs)]


def _choices(handle: str, at: int) -> str:
    """Return the characters that may stand there, beginning with the one that does."""
    alphabet = next((each for each in _ALPHABETS if handle[at] in each), "")
    if handle[at] in "123456789" and not handle[at - 1 : at].isalnum():
        alphabet = alphabet[1:]  # A number must not get a leading zero.
    position = alphabet.find(handle[at])
    return alphabet[position:] + alphabet[:position]


def unknown_placeholder(text: str) -> str | None:
    """Return a sentence on the first thing in braces that looks like a misspelt placeholder."""
    if found := _LIKE_A_PLACEHOLDER.search(_PLACEHOLDER.sub("", text)):
        known = ", ".join(f"{{{name}}}" for name in _FIELDS)
        return f"{found[0]} is not a placeholder. There are {known}."
    return None


def _why_unusable(link: str) -> str | None:
    if not link.startswith("/dev/") or posixpath.normpath(link) != link:
        return "A link must be a plain path under /dev/, with no `..` and no slash at its end"
    if _IN_EVERY_DEV.match(link):
        return "That name is taken by one of the node's own devices"
    raw = link.encode(errors="replace")
    if b"\0" in raw or len(raw) > _LONGEST_PATH or max(map(len, raw.split(b"/"))) > _LONGEST_NAME:
        return "Linux does not allow a name that is so long, or has a NUL"
    return None


def check_paths(pattern: DiskPattern, slots: list[Slot]) -> None:
    """Refuse a --csi-disk that could not give the disk in each of these slots a link of its own."""
    owners: dict[str, Slot] = {}
    for path, slot in itertools.product(pattern.paths, slots):
        if problem := unknown_placeholder(path):
            raise UsageError(f"--csi-disk {path}: {problem}")
        if (link := slot.fill(path)) == slot.device:
            continue
        if problem := _why_unusable(link):
            raise UsageError(f"--csi-disk {path} would make the link {link}. {problem}.")
        if owners.setdefault(link, slot) != slot:
            raise UsageError(
                f"--csi-disk {path} would give two disks the same link, {link}. Put {{handle}} "
                "or {index} in it, and do not cut off the handle's end."
            )
    for link in owners:
        if any(other.startswith(f"{link}/") for other in owners):
            raise UsageError(f"--csi-disk would make {link} both a link and a directory.")
