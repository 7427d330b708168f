"""The modules that a guest loads. A kernel may have any of them built in, or not at all."""

import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from mountgate.commands.matrix.kernels import packages
from mountgate.errors import SetupError

FOR_SCENARIOS = {
    "crc32c_generic": "",  # ext4 and XFS ask for it by another name, so none depends on it.
    "overlay": "OVERLAY_FS",
    "loop": "BLK_DEV_LOOP",
    "fuse": "FUSE_FS",
    "ext4": "EXT4_FS",
    "xfs": "XFS_FS",
    "nfsv3": "NFS_V3",
    "nfsd": "NFSD",
}
"""Each with the option that says whether it was built."""
FOR_BOXES = ("virtio_pci", "virtio_blk", "virtio_net")

_READERS: dict[str, Callable[[Path], bytes]] = {
    ".ko": Path.read_bytes,
    ".xz": lambda path: lzma.decompress(path.read_bytes()),
    ".gz": lambda path: gzip.decompress(path.read_bytes()),
    ".zst": lambda path: packages.run("zstd", "-dc", path.absolute()),
}
_REMEDY = "Name the package that has it with --modules, or in the row's `modules`."


def name_of(path: Path) -> str | None:
    found = re.fullmatch(r"([\w-]+)\.ko(\.(xz|gz|zst))?", path.name)
    return found[1].replace("-", "_") if found else None


def _field(module: bytes, name: bytes) -> str:
    """Read one of the `NAME=VALUE` strings in a module's .modinfo section."""
    found = re.search(rb"(?<![\w.])" + name + rb"=([ -~]*)\0", module)
    return found[1].decode() if found else ""


def _dependencies(module: bytes) -> list[str]:
    return re.findall(r"\w+", _field(module, b"depends").replace("-", "_"))


def _read(path: Path, release: str) -> bytes:
    try:
        module = _READERS[path.suffix](path)
    except (lzma.LZMAError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise SetupError(f"The module {path.name} is damaged: {error}.") from None
    if (built_for := _field(module, b"vermagic").partition(" ")[0]) != release:
        other = f"Linux {built_for}" if built_for else "no kernel"
        raise SetupError(f"The module {path.name} is for {other}, and this is Linux {release}.")
    return module


def _built_as_modules(files: Iterable[Path], release: str) -> set[str]:
    configs = (path for path in files if path.name in ("config", f"config-{release}"))
    text = "".join(path.read_text(errors="replace") for path in configs)
    return {name for name, option in FOR_SCENARIOS.items() if f"CONFIG_{option}=m" in text}


def collect(files: list[Path], release: str, directory: Path) -> None:
    """Write the wanted modules among these files, and all that they need, as NAME.ko."""
    offered = {name: path for path in files if (name := name_of(path))}
    if missing := sorted(_built_as_modules(files, release) - offered.keys()):
        raise SetupError(
            f"Linux {release} was built with modules that its files lack: {', '.join(missing)}. "
            + _REMEDY
        )
    wanted = [name for name in (*FOR_SCENARIOS, *FOR_BOXES) if name in offered]
    for name in wanted:
        (directory / f"{name}.ko").write_bytes(module := _read(offered[name], release))
        for needed in _dependencies(module):
            if needed not in offered:
                raise SetupError(f"The module {name} needs {needed}, which is missing. {_REMEDY}")
            if needed not in wanted:
                wanted.append(needed)


def in_order(names: Iterable[str], directory: Path) -> list[Path]:
    """Return those that `collect` has found, each after the ones that it needs."""
    seen: set[str] = set()
    ordered: list[Path] = []

    def add(name: str) -> None:
        if name not in seen and (path := directory / f"{name}.ko").exists():
            seen.add(name)
            for needed in _dependencies(path.read_bytes()):
                add(needed)
            ordered.append(path)

    for name in names:
        add(name)
    return ordered
