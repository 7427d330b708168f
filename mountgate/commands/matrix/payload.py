"""What a guest runs: this machine's Python, the suite, and enough of a userland for scripts.

Only the kernel is the guest's own. So an old distribution's dead package repositories do not
matter, and two rows differ in nothing but their kernels.
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import Distribution, distribution, requires
from pathlib import Path

from packaging.requirements import Requirement

from mountgate import cache, programs
from mountgate.commands.matrix import bytecode
from mountgate.commands.matrix.archive import Archive
from mountgate.commands.matrix.kernels import modules
from mountgate.csi import extra as csi_extra
from mountgate.locations import PACKAGE, SUITE
from mountgate.node.kernel import probes
from mountgate.node.sandbox import image

HOME = "/opt/mountgate"
PYTHON = os.path.realpath(sys.executable)

_SUITE_PARTS = ("conftest.py", "fixtures", "scenarios", "tox.ini", "vm")
# The host's own, where it has them, because scripts expect GNU's options. Busybox is the rest.
_TOOLS = (
    *("awk", "basename", "bash", "cat", "chmod", "chown", "cp", "cut", "dirname", "env", "find"),
    *("findmnt", "grep", "head", "id", "ldd", "ln", "ls", "mkdir", "mktemp", "mount", "mountpoint"),
    *("mv", "nsenter", "readlink", "realpath", "rm", "rmdir", "sed", "sh", "sleep", "sort", "stat"),
    *("tac", "tail", "touch", "tr", "umount", "uname", "uniq", "wc", "xargs"),
    *("blkid", "blockdev", "dd", "df", "du", "fuser", "losetup", "lsblk", "setpriv", "timeout"),
    *("unshare", "wipefs", "dumpe2fs", "e2fsck", "fsck", "fsck.ext4", "fsck.xfs", "mke2fs"),
    *("mkfs", "mkfs.ext4", "resize2fs", "tune2fs", "mkfs.xfs", "xfs_growfs", "xfs_io"),
    *("xfs_db", "xfs_repair"),
)
_SETTINGS = ("/etc/ld.so.cache", "/etc/mke2fs.conf")
_NOT_NEEDED = (
    *("dist-packages", "ensurepip", "idlelib", "lib2to3", "pydoc_data", "site-packages", "test"),
    *("tkinter", "turtledemo", os.path.basename(sysconfig.get_config_var("LIBPL") or "config")),
)
_UNUSED_LEXER = re.compile(r"pygments/lexers/(?!(__init__|_mapping|diff|python)\.py)")
"""They are a tenth of all the files, and pytest imports only these."""


def _dependencies(name: str, found: dict[str, Distribution], extra: str = "") -> None:
    for needed in map(Requirement, requires(name) or ()):
        applies = not needed.marker or needed.marker.evaluate({"extra": extra})
        if applies and needed.name not in found:
            found[needed.name] = distribution(needed.name)
            _dependencies(needed.name, found)


def _own_files() -> Iterator[tuple[Path, Path]]:
    """Each file of mountgate, and where a wheel would put it."""
    places = {PACKAGE: Path("mountgate")}
    if not SUITE.is_relative_to(PACKAGE):
        places |= {SUITE / part: Path("mountgate/_suite", part) for part in _SUITE_PARTS}
    for top, place in places.items():
        for path in sorted((top, *top.rglob("*"))):
            if path.is_file() and not {"__pycache__", ".vagrant"} & {*path.relative_to(top).parts}:
                yield path, place / path.relative_to(top)


def _add_with_bytecode(archive: Archive, files: Mapping[str, Path], scratch: Path) -> None:
    for target, source in files.items():
        archive.tree(str(source), target)
        for path, content in bytecode.caches(source, Path(target), scratch):
            archive.write(str(path), content)


def _files_of(library: Distribution) -> list[Path]:
    """For what an old pip has built without a wheel, `files` lists the sources."""
    if listing := library.read_text("installed-files.txt"):
        return [Path(line[3:]) for line in listing.splitlines() if line.startswith("../")]
    return [*map(Path, library.files or ())]


def _python_files(libraries: Mapping[str, Distribution]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for directory, subdirectories, names in os.walk(os.path.realpath(sysconfig.get_path("stdlib"))):
        subdirectories[:] = sorted({*subdirectories} - {*_NOT_NEEDED, "__pycache__"})
        paths = (Path(directory, name) for name in names if not name.startswith("_tkinter"))
        files |= {str(path): path.resolve() for path in paths if path.exists()}
    for library in libraries.values():
        for file in _files_of(library):
            if not {"..", "__pycache__"} & {*file.parts} and not _UNUSED_LEXER.match(str(file)):
                files[f"{HOME}/lib/{file}"] = Path(str(library.locate_file(file))).resolve()
    return files


def _host_files() -> list[str]:
    tools = (shutil.which(tool, path=f"{os.defpath}:/usr/sbin:/sbin") for tool in _TOOLS)
    programs = (PYTHON, "/bin/sh", *tools, *sorted(image.host_programs().values()))
    return [*filter(None, programs), *filter(os.path.exists, _SETTINGS)]


def _add_userland(archive: Archive) -> None:
    for directory in ("/dev", "/proc", "/root", "/run", "/sys", "/var/lib", f"{HOME}/bin"):
        archive.directory(directory)
    archive.directory("/tmp", 0o1777)
    archive.link("/var/run", "/run")
    archive.link("/etc/mtab", "/proc/self/mounts")
    archive.write("/etc/passwd", b"root:x:0:0::/root:/bin/sh\n")
    archive.write("/etc/hosts", b"127.0.0.1 localhost\n")
    archive.write("/etc/machine-id", b"0" * 31 + b"1\n")
    busybox = programs.static_busybox()
    archive.tree(os.path.realpath(busybox), f"{HOME}/busybox")
    for applet in subprocess.check_output([busybox, "--list"], text=True).split():
        archive.link(f"{HOME}/bin/{applet}", f"{HOME}/busybox")
    archive.link(f"{HOME}/bin/python3", PYTHON)
    archive.reach("/sbin")  # mount(8) looks for its helpers there.
    archive.mirror(_host_files())


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def base() -> list[Path]:
    """Cached archives: one for what seldom changes, and one for mountgate itself."""
    libraries: dict[str, Distribution] = {}
    _dependencies("mountgate", libraries, "csi" if csi_extra.is_installed() else "")
    own = {f"{HOME}/lib/{place}": path for path, place in _own_files()}

    def build_system(entry: Path, scratch: Path) -> None:
        with Archive(entry / "system.tar") as archive:
            _add_userland(archive)
            _add_with_bytecode(archive, _python_files(libraries), scratch)

    def build_suite(entry: Path, scratch: Path) -> None:
        with Archive(entry / "suite.tar") as archive:
            _add_with_bytecode(archive, own, scratch)
            archive.tree(str(SUITE / "vm" / "enter.sh"), f"{HOME}/enter.sh")
            archive.write(f"{HOME}/modules", "\n".join((*modules.FOR_SCENARIOS, "")).encode())

    versions = sorted((name, library.version) for name, library in libraries.items())
    tools = [(path, os.stat(path).st_mtime_ns) for path in _host_files()]
    system = _digest(tools, sys.version, versions, Path(__file__).read_bytes())
    suite = _digest(system, [(target, path.read_bytes()) for target, path in own.items()])
    return [
        cache.entry("payloads", f"system-{system}", build_system) / "system.tar",
        cache.entry("payloads", f"suite-{suite}", build_suite) / "suite.tar",
    ]


def add_job(archive: Archive, command: Sequence[str], variables: Mapping[str, str] = {}) -> None:
    """Have the guest run a command, in a directory with the name of the current one."""
    path = f"{programs.search_path()}:/usr/bin:/bin:{HOME}/bin"
    own = {"PATH": path, "HOME": "/root", "LANG": "C.UTF-8", "PYTHONPATH": f"{HOME}/lib"}
    own["TTY_COMPATIBLE"] = "0"  # The console is a terminal, but one where a progress bar is noise.
    own[probes.GUEST_VARIABLE] = "1"
    settings = [f"{name}={value}" for name, value in {**own, **variables}.items()]
    archive.reach(os.getcwd())
    words = shlex.join(["/usr/bin/env", "-i", *settings, *command])
    script = f"cd {shlex.quote(os.getcwd())} && exec {words}\n"
    archive.write(f"{HOME}/job.sh", os.fsencode(script))
