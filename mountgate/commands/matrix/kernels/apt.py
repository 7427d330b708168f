"""Download a kernel's packages with apt, which checks them against the distribution's keys."""

import fnmatch
import os
import re
from pathlib import Path
from typing import NamedTuple

from mountgate.commands.matrix.kernels import packages
from mountgate.errors import SetupError

_PARTS = re.compile(r"^\s*Depends: (linux-(?:image|binary|modules|base(?=-\d))\S*)", re.MULTILINE)
"""From Linux 6.19, Debian's linux-image-* is a stub that depends on the kernel and its modules."""
_UNLISTED_MODULES = re.compile(r"Depends: <(linux-modules\S*)>")


class Archive(NamedTuple):
    name: str
    keyring: str
    keyring_package: str
    sources: tuple[str, ...]
    """Each is an address and a suite."""


DEBIAN = Archive(
    "Debian",
    "/usr/share/keyrings/debian-archive-keyring.gpg",
    "debian-archive-keyring (on Fedora, debian-keyring)",
    ("http://deb.debian.org/debian {}", "http://deb.debian.org/debian-security {}-security"),
)
UBUNTU = Archive(
    "Ubuntu",
    "/usr/share/keyrings/ubuntu-archive-keyring.gpg",
    "ubuntu-keyring (on Fedora, ubu-keyring)",
    ("http://archive.ubuntu.com/ubuntu {}", "http://archive.ubuntu.com/ubuntu {}-updates"),
)


def _options_for(archive: Archive, suite: str, scratch: Path) -> list[str]:
    """Return the options that give apt this suite alone, and leave the host's own lists alone."""
    if not os.path.exists(archive.keyring):
        raise SetupError(f"Its keys are missing. Install {archive.keyring_package}.")
    # Only a release has updates. Its backports, and the unstable suites, have none.
    is_release = "-" not in suite and suite not in ("sid", "unstable", "experimental")
    sources = archive.sources if is_release else archive.sources[:1]
    start = f"deb [arch=amd64 signed-by={archive.keyring}]"
    lines = (f"{start} {source.format(suite)} main\n" for source in sources)
    (scratch / "sources.list").write_text("".join(lines))
    (scratch / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::Etc::Preferences": os.devnull,
        "Dir::Etc::PreferencesParts": os.devnull,
        "Dir::State::Lists": scratch / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": scratch,
        "Dir::Cache::pkgcache": "pkgcache.bin",
        "APT::Default-Release": "",
        "Acquire::Languages": "none",
    }
    options = [f"--option={name}={value}" for name, value in settings.items()]
    packages.run("apt-get", *options, "--error-on=any", "update")
    return options


def _newest(pattern: str, options: list[str]) -> str:
    names = packages.run("apt-cache", *options, "pkgnames", pattern.partition("*")[0])
    if not (matching := fnmatch.filter(names.decode().split(), pattern)):
        raise SetupError("There is no such package.")
    return max(matching, key=lambda name: [*map(int, re.findall(r"\d+", name))])


def download(
    archive: Archive, suite: str | None, pattern: str, scratch: Path, *, has_modules: bool
) -> list[Path]:
    """Return the newest package that matches, and those with its kernel and its modules.

    With `has_modules` the row names a package of modules, so the index need not have that.
    """
    try:
        options = _options_for(archive, suite, scratch) if suite else []
        names = [_newest(pattern, options)]
        for name in names:
            depends = packages.run("apt-cache", *options, "depends", name).decode()
            if (gone := _UNLISTED_MODULES.search(depends)) and not has_modules:
                raise SetupError(f"The index lacks {gone[1]}. Name it in the row's `modules`.")
            names += [part for part in dict.fromkeys(_PARTS.findall(depends)) if part not in names]
        packages.run("apt-get", *options, "download", *names, directory=scratch)
    except SetupError as error:
        origin = f"{archive.name} {suite}" if suite else "this host's package sources"
        raise SetupError(f"Could not get {pattern} from {origin}. {error}") from None
    return sorted(scratch.glob("*.deb"))
