"""Find a kernel's packages, and their checksums, in the index of an RPM repository."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urljoin
from xml.etree import ElementTree

from mountgate.commands.matrix.kernel_files import KernelFile, download
from mountgate.commands.matrix.kernels import packages
from mountgate.errors import SetupError


def _file(entry: ElementTree.Element, repository: str) -> KernelFile:
    checksum, location = entry.findtext("{*}checksum[@type='sha256']"), entry.find("{*}location")
    if not checksum or location is None:
        raise SetupError(f"The index of {repository} has no sha256 checksums.")
    return KernelFile(urljoin(repository, location.get("href")), checksum)


def _version(package: ElementTree.Element) -> tuple[int, ...]:
    parts = (tag.get(key, "") for tag in package.findall("{*}version") for key in ("ver", "rel"))
    return tuple(map(int, re.findall(r"\d+", " ".join(parts))))


def _index(repository: str, scratch: Path) -> ElementTree.Element:
    contents = download(urljoin(repository, "repodata/repomd.xml"), scratch / "repomd.xml")
    try:
        for entry in ElementTree.parse(contents).findall("{*}data[@type='primary']"):
            packed = _file(entry, repository).fetched(scratch / "primary")
            return ElementTree.fromstring(packages.run("bsdcat", packed))
    except ElementTree.ParseError as error:
        raise SetupError(f"The index of {repository} is not XML: {error}.") from None
    raise SetupError(f"The index of {repository} lists no packages.")


def locate(repository: str, names: Sequence[str], scratch: Path) -> list[KernelFile]:
    """Return these packages, in the newest version that the repository has of them all."""
    repository = repository.rstrip("/") + "/"
    versions: dict[tuple[int, ...], dict[str, KernelFile]] = {}
    for package in _index(repository, scratch):
        name = package.findtext("{*}name", "")
        if name in names and package.findtext("{*}arch") == "x86_64":
            versions.setdefault(_version(package), {})[name] = _file(package, repository)
    if not (whole := [key for key, found in versions.items() if found.keys() == {*names}]):
        raise SetupError(f"{repository} has no version of {' with '.join(names)} for x86_64.")
    return [versions[max(whole)][name] for name in names]
