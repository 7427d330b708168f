"""From the WHO options to the implementations under test."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mountgate.builtin import models
from mountgate.builtin.command_writer import CommandWriter
from mountgate.builtin.driver import Builtin
from mountgate.drivers.command import TeardownCommand
from mountgate.drivers.kubelet import releases
from mountgate.drivers.protocol import PROFILES
from mountgate.errors import UsageError
from mountgate.gate.options import SURROUNDINGS, WHO
from mountgate.harness.machine import Subject
from mountgate.kernel.mountinfo import is_within
from mountgate.locations import PACKAGE
from mountgate.sandbox.layout import DISKS, KUBELET_ROOT, PRIVATE, PROGRAMS, Blueprint
from mountgate.sandbox.process import Command

_WRITER_FEATURES = ("data-symlink",)


@dataclass(frozen=True)
class Entrant:
    option: str
    subject: Subject
    profiles: Sequence[str] | None
    """None if only its handshake can tell."""


def environment(options: Namespace) -> dict[str, str]:
    variables = {"PATH": os.environ.get("PATH", os.defpath), "HOME": os.path.expanduser("~")}
    for name, has_value, value in (entry.partition("=") for entry in options.env or ()):
        if not has_value and name not in os.environ:
            raise UsageError(f"--env {name}: that variable is not set here. Does sudo drop it?")
        variables[name] = value if has_value else os.environ[name]
    return variables | {
        "PATH": f"{PROGRAMS}:{variables['PATH']}",
        "KUBELET_ROOT": options.kubelet_root,
    }


def _blueprint(root: str) -> Blueprint:
    needed = (os.getcwd(), sys.prefix, sys.base_prefix, str(PACKAGE.parent))
    carried = tuple(dict.fromkeys(map(os.path.realpath, needed)))
    for path in (*carried, "/bin/sh", "/usr/bin", "/etc", "/tmp", PRIVATE, DISKS):
        if is_within(os.path.realpath(path), os.path.realpath(root)):
            raise UsageError(
                f"The kubelet root {root} starts empty in the node, which would hide {path}."
            )
    if any(is_within(root, special) for special in ("/dev", "/proc", "/sys", DISKS, PRIVATE)):
        raise UsageError(f"--kubelet-root: {root} is in a part of the node that is not a disk.")
    return Blueprint(root, carried)


def _writer_features(options: Namespace) -> list[str]:
    features = [
        name for entry in options.features or () for name in entry.replace(",", " ").split()
    ]
    if features and not options.writer_cmd:
        raise UsageError("--features describes a --writer-cmd, and none is given.")
    if unknown := [name for name in features if name not in _WRITER_FEATURES]:
        raise UsageError(f"--features: a writer can declare data-symlink, not {unknown[0]!r}.")
    return features


def _kubelet(directory: Path) -> Callable[[], object]:
    from mountgate.drivers.kubelet.driver import Kubelet  # It brings in ssl and tarfile.

    return Kubelet(directory)


def entrants(options: Namespace, default: str = "reference") -> list[Entrant]:
    blueprint, variables = _blueprint(options.kubelet_root), environment(options)
    features = _writer_features(options)
    with_cgroups = replace(blueprint, cgroups=True)
    with_commands = replace(
        blueprint, modules=(CommandWriter.__module__, TeardownCommand.__module__)
    )
    found = []

    def command(line: str) -> Command:
        return Command(line, os.getcwd(), variables)

    def enter(
        option: str,
        title: str,
        driver: Callable[[], object],
        profiles: Sequence[str] | None,
        plan: Blueprint = blueprint,
    ) -> None:
        setup = command(options.setup_cmd) if options.setup_cmd else None
        subject = Subject(title, driver, plan, options.timeout, setup)
        found.append(Entrant(option, subject, profiles))

    if line := options.writer_cmd:
        writer = Builtin(line, ["writer"], (), CommandWriter(command(line)), features)
        enter("--writer-cmd", line, writer, ["writer"], with_commands)
    if line := options.teardown_cmd:
        enter("--teardown-cmd", line, TeardownCommand(command(line)), ["teardown"], with_commands)
    if line := options.driver:
        enter("--driver", line, command(line), None, with_cgroups)
    if options.kubelet:
        directory = releases.own_build(options.kubelet)
        enter("--kubelet", f"{directory}/kubelet", _kubelet(directory), None, with_cgroups)
    if options.kubernetes:
        if options.kubelet_root != KUBELET_ROOT:
            raise UsageError(f"--kubernetes: kubeadm reset knows no root but {KUBELET_ROOT}.")
        options.kubernetes = releases.resolve(options.kubernetes)
        directory = releases.install(options.kubernetes)
        title = f"Kubernetes {options.kubernetes}"
        reset = command(shlex.join([f"{directory}/kubeadm", "reset", "-f"]))
        enter("--kubernetes", title, _kubelet(directory), ["writer", "mounts"], with_cgroups)
        enter("--kubernetes", title, TeardownCommand(reset), ["teardown"], with_commands)
    for name in options.sut or ([] if found else [default]):
        model = models.find(name)
        enter(f"--sut {name}", model.title, Builtin(*model), model.profiles)
    return found


def by_profile(entrants: Iterable[Entrant]) -> dict[str, Subject]:
    claims: dict[str, Entrant] = {}
    for entrant in entrants:
        for profile in (known for known in PROFILES if known in (entrant.profiles or ())):
            if (rival := claims.setdefault(profile, entrant)) is not entrant:
                raise UsageError(
                    f"{rival.option} and {entrant.option} both cover the {profile} profile. "
                    "Only options for different profiles combine."
                )
    return {profile: entrant.subject for profile, entrant in claims.items()}


def named(option: str, value: str) -> Entrant:
    """The entrant of one WHO option, with every other option at its default."""
    parser = ArgumentParser()
    for flag, spec in (WHO | SURROUNDINGS).items():
        parser.add_argument(flag, **spec)
    return entrants(parser.parse_args([option, value]))[0]
