"""A row's kernel and its modules: unpacked and cached once, and verified before each use."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mountgate import cache
from mountgate.commands.matrix.kernel_files import KernelFile, is_url, sha256_of
from mountgate.commands.matrix.kernels import apt, modules, packages, yum
from mountgate.commands.matrix.rows import MatrixRow
from mountgate.errors import SetupError, UsageError

_SUMS = "SHA256SUMS"


class Kernel(NamedTuple):
    directory: Path

    @property
    def image(self) -> Path:
        return self.directory / "bzImage"

    def modules(self, also: Iterable[str] = ()) -> dict[str, Path]:
        """Return the modules to load, under names that sort in the order of loading."""
        ordered = modules.in_order((*modules.FOR_SCENARIOS, *also), self.directory)
        return {f"{number:02}-{path.name}": path for number, path in enumerate(ordered)}

    def checksums(self) -> str:
        files = sorted(path for path in self.directory.iterdir() if path.name != _SUMS)
        return "".join(f"{sha256_of(path)}  {path.name}\n" for path in files)

    def is_intact(self) -> bool:
        recorded = self.directory / _SUMS
        return recorded.exists() and recorded.read_bytes() == self.checksums().encode()


def named_files(row: MatrixRow) -> list[KernelFile]:
    """Return the row's `kernel` and its `modules`, or raise `UsageError`."""
    files = [KernelFile.parse(text) for text in (row.kernel, *row.modules) if text]
    for number, file in enumerate(files):
        if is_url(file.location):
            continue
        path, is_kernel = Path(file.location), bool(row.kernel) and number == 0
        try:
            if is_kernel and not (packages.is_package(path) or packages.release_of(path)):
                raise UsageError(f"{path} is not {packages.KINDS}.")
            if not is_kernel and not (packages.is_package(path) or path.is_dir()):
                raise UsageError(f"{path} is not a .deb, an .rpm or a directory of modules.")
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    return files


def _installed_with(file: KernelFile) -> list[Path]:
    """Return the modules that lie beside a bzImage, or where they are once it is installed."""
    image = Path(file.location).absolute()
    if is_url(file.location) or not (release := packages.release_of(image)):
        return []
    trees = [image.parent.parent / prefix / "modules" / release for prefix in ("lib", "usr/lib")]
    trees += [image.parent] if image.parent.name == release else []
    installed = packages.files_in([tree for tree in trees if tree.is_dir()][:1])
    return [path for path in (*installed, *image.parent.iterdir()) if modules.name_of(path)]


def _assemble(files: Sequence[KernelFile], name: str, entry: Path, scratch: Path) -> None:
    """The kernel is the first file, or is in one of the packages."""
    images, contents = [], _installed_with(files[0])
    for number, file in enumerate(files):
        path = file.fetched(scratch / f"download-{number}")
        if path.is_dir():
            contents += packages.files_in([path])
        elif packages.is_package(path):
            tree = packages.unpack(path, scratch / f"package-{number}", file.location)
            contents += packages.files_in([tree])
        elif packages.release_of(path):
            images.append(path)
        else:
            raise SetupError(f"{file.location} is not {packages.KINDS}.")
    unpacked = (path for path in contents if path.is_relative_to(scratch))
    image = images[0] if images else packages.image_among(unpacked, name)
    shutil.copyfile(image, (kernel := Kernel(entry)).image)
    modules.collect(contents, packages.release_of(image) or "", entry)
    (entry / _SUMS).write_text(kernel.checksums())


def _from_repository(row: MatrixRow, scratch: Path) -> list[KernelFile]:
    if row.rpm_repository:
        return yum.locate(row.rpm_repository, row.rpm_packages, scratch)
    if not (pattern := row.ubuntu_kernel or row.debian_kernel):
        return []
    origin = (apt.UBUNTU, row.ubuntu_suite) if row.ubuntu_kernel else (apt.DEBIAN, row.debian_suite)
    debs = apt.download(*origin, pattern, scratch, has_modules=bool(row.modules))
    return [KernelFile(str(path)) for path in debs]


def _cached(name: str, build: Callable[[Path, Path], None]) -> Kernel:
    if not (kernel := Kernel(cache.entry("kernels", name, build))).is_intact():
        shutil.rmtree(kernel.directory)
        kernel = Kernel(cache.entry("kernels", name, build))
    return kernel


def of(row: MatrixRow) -> Kernel:
    files = named_files(row)
    package = row.debian_kernel or row.ubuntu_kernel or next(iter(row.rpm_packages), "")
    repository = (row.debian_suite, row.ubuntu_suite, row.rpm_repository, row.rpm_packages)
    identities = [file.identity() for file in files]
    if row.kernel:
        identities += [(path, path.stat().st_mtime_ns) for path in _installed_with(files[0])]
    wanted = (package, repository, identities, modules.FOR_SCENARIOS, modules.FOR_BOXES)

    def build(entry: Path, scratch: Path) -> None:
        name = package or files[0].location
        _assemble([*_from_repository(row, scratch), *files], name, entry, scratch)

    digest = hashlib.sha256(repr(wanted).encode()).hexdigest()[:16]
    return _cached(f"{package.replace('*', 'x') or 'file'}-{digest}", build)
