"""The options that `mountgate` and plain `pytest scenarios` share. Light, for a quick --help."""

import argparse
import math
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from mountgate.sandbox.layout import KUBELET_ROOT

Table = dict[str, dict[str, Any]]

DEFAULT_CYCLES = 10


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, got {text!r}")
    return int(text)


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1e6:
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, got {text!r}")
    return value


def _text(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty; is a shell variable unset?")
    return text


def _variable(text: str) -> str:
    name = text.partition("=")[0]
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise argparse.ArgumentTypeError(f"expected NAME or NAME=VALUE, got {text!r}")
    return text


def _directory(text: str) -> str:
    if not os.path.isabs(text):
        raise argparse.ArgumentTypeError(f"expected an absolute path, got {text!r}")
    return "/" + os.path.normpath(text).lstrip("/")


def _option(
    metavar: str, help: str, type: Callable[[str], object] = _text, **more: Any
) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, "type": type, **more}


WHO: Table = {
    "--sut": _option(
        "NAME",
        "a built-in: reference (the default), or the models kubelet-1.9, kubeadm-1.12, oc-3.10 "
        "and kubernetes-1.34",
        action="append",
    ),
    "--teardown-cmd": _option("CMD", "a reset or uninstall command"),
    "--writer-cmd": _option("CMD", "a volume writer, run inside the reference node"),
    "--driver": _option("CMD", "a whole node that speaks the driver protocol"),
    "--kubelet": _option("DIR", "a directory with kubelet, kube-apiserver and etcd"),
    "--kubernetes": _option("VERSION", "a real release, such as 1.34, installed on demand"),
}
SURROUNDINGS: Table = {
    "--setup-cmd": _option("CMD", "run in the node first, and before every teardown"),
    "--env": _option("NAME[=VALUE]", "pass a variable to commands", _variable, action="append"),
    "--features": _option(
        "LIST", "optional features of --writer-cmd: data-symlink", action="append"
    ),
    "--kubelet-root": _option("DIR", f"default: {KUBELET_ROOT}", _directory, default=KUBELET_ROOT),
    "--teardown-scope": {
        "choices": ("clean", "unmount"),
        "default": "clean",
        "help": "`unmount` asks for no deletion, as suits a killall script",
    },
    "--cycles": _option(
        "N", f"syncs in each loop (default: {DEFAULT_CYCLES}, or the driver's)", count
    ),
    "--timeout": _option("SECONDS", "for one operation (default: 30)", seconds, default=30.0),
}
VERDICT: Table = {
    "--level": {
        "choices": ("core", "strict"),
        "default": "core",
        "help": "which scenarios decide; all of them run (default: core)",
    },
    "--baseline": _option("FILE", "known failures, which then do not reject"),
    "--update-baseline": {
        "action": "store_true",
        "help": "write this run's failures to --baseline",
    },
    "--allow-skips": {"action": "store_true", "help": "accept although this machine skipped some"},
}
REPORTS: Table = {
    "--json": _option("FILE", "write the report as JSON"),
    "--junit": _option("FILE", "write it as JUnit XML"),
    "--html": _option("FILE", "write it as one HTML page"),
}
GROUPS = {
    "who is under test (options for different profiles combine)": WHO,
    "how it is run": SURROUNDINGS,
    "the verdict": VERDICT,
    "reports": REPORTS,
}


def as_arguments(options: argparse.Namespace, tables: Iterable[Table]) -> list[str]:
    """The given options again, as words of a command line."""
    words = []
    for flag, spec in (entry for table in tables for entry in table.items()):
        value = getattr(options, spec.get("dest", flag[2:].replace("-", "_")), None)
        if value is True:
            words.append(flag)
        elif value and value != spec.get("default"):
            value = f"{value:.15g}" if isinstance(value, float) else value
            words += [f"{flag}={each}" for each in (value if isinstance(value, list) else [value])]
    return words
