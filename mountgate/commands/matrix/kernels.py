"""Kernels for QEMU rows."""

import lzma
import os
import re
from pathlib import Path

import sh

from mountgate import cache, programs
from mountgate.errors import SetupError, UsageError

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def given(path: str) -> Path:
    """Return the absolute path of a bzImage, or refuse a file that is none."""
    try:
        with open(path, "rb") as image:
            header = image.read(0x206)
    except OSError as error:
        raise UsageError(f"Cannot read the kernel {path}: {error.strerror}.") from None
    if not header.endswith(b"HdrS"):
        raise UsageError(f"{path} is not an x86 bzImage.")
    return Path(path).absolute()


def _apt_for(suite: str, scratch: Path) -> list[str]:
    """Return the options that give apt this suite alone, and leave the host's own lists alone."""
    if not os.path.exists(_KEYRING):
        raise SetupError(
            "Debian's keys are needed to fetch its kernel. Install debian-archive-keyring "
            "(on Fedora, debian-keyring), or pass --kernel."
        )
    source = f"deb [arch=amd64 signed-by={_KEYRING}] http://deb.debian.org/debian"
    (scratch / "sources.list").write_text(
        f"{source} {suite} main\n{source}-security {suite}-security main\n"
    )
    (scratch / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::Etc::Preferences": os.devnull,
        "Dir::Etc::PreferencesParts": os.devnull,
        "Dir::State::Lists": scratch / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": scratch,
        "APT::Default-Release": "",
    }
    options = [f"--option={name}={value}" for name, value in settings.items()]
    _run("apt-get", *options, "--error-on=any", "update")
    return options


def _run(program: str, *arguments: object, directory: str | None = None) -> str:
    environment = os.environ | {"LC_ALL": "C"}
    return str(sh.Command(program)(*arguments, _cwd=directory, _env=environment, _tty_out=False))


def debian(meta_package: str, suite: str | None = None) -> Path:
    """Return the kernel that a Debian meta-package stands for. It is unpacked, not installed."""

    def download(entry: Path, scratch: Path) -> None:
        programs.require("Debian's kernels come through apt", ["apt-get", "dpkg-deb"])
        origin = f"Debian {suite}" if suite else "this host's package sources"
        try:
            options = _apt_for(suite, scratch) if suite else []
            depends = _run("apt-cache", *options, "depends", meta_package)
            for package in re.findall(r"Depends: (linux-image-\S+)", depends)[:1]:
                _run("apt-get", *options, "download", package, directory=str(scratch))
                _run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch)
        except sh.ErrorReturnCode as error:
            reason = error.stderr.decode(errors="replace").strip()
            raise SetupError(f"apt could not get {meta_package} from {origin}. {reason}") from None
        if (image := next(scratch.glob("boot/vmlinuz-*"), None)) is None:
            raise SetupError(f"In {origin}, {meta_package} installs no kernel. Pass --kernel.")
        image.rename(entry / "bzImage")
        for module in scratch.rglob("overlay.ko*"):
            content = module.read_bytes()
            (entry / "overlay.ko").write_bytes(
                lzma.decompress(content) if module.suffix == ".xz" else content
            )

    name = f"{suite}-{meta_package}" if suite else meta_package
    return given(str(cache.entry("kernels", name, download) / "bzImage"))
