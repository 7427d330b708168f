"""Fresh copies of the working tree, and installs of them."""

import shutil
import subprocess
import sys

from tests.commandline import TOP


def checkout(directory):
    """A git repository that holds the working tree as it is now."""
    clone = directory / "a-clone"
    shutil.copytree(
        TOP,
        clone,
        ignore=shutil.ignore_patterns(".git", ".tox", ".venv", "__pycache__", ".*_cache"),
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "test"], ["clean", "-fdx"]):
        subprocess.run(["git", *identity, *arguments], cwd=clone, check=True, capture_output=True)
    return clone


def wheel(directory):
    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "wheel", "-q", "--no-deps", "-w", directory, TOP], check=True)
    return next(directory.glob("mountgate-*.whl"))


def install(directory, *requirements, python=sys.executable):
    """The `mountgate` command of a new virtual environment."""
    subprocess.run([python, "-m", "venv", directory / "venv"], check=True)
    subprocess.run([directory / "venv/bin/pip", "install", "-q", *requirements], check=True)
    return str(directory / "venv/bin/mountgate")
