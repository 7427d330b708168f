"""mountgate doctor"""

import importlib.util
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from rich.text import Text

from mountgate import programs
from mountgate.commands.matrix import qemu, vagrant
from mountgate.csi import extra
from mountgate.errors import SetupError, Unavailable
from mountgate.kube.kubelet import host
from mountgate.node.disks import filesystems
from mountgate.node.kernel import probes
from mountgate.node.planting import devices, fuse
from mountgate.node.sandbox import device_guard, privileges
from mountgate.node.sandbox.client import Sandbox, Sandboxes
from mountgate.node.sandbox.layout import PRIVATE, Blueprint
from mountgate.node.stepping import seccomp
from mountgate.verdict.reports import terminal


class Ability(NamedTuple):
    what: str
    works: bool
    detail: str = ""
    remedy: str = ""


def _volumes(sandbox: Sandbox, what: str, mount: Callable[[str], object]) -> Ability:
    sandbox.call(os.mkdir, target := f"{PRIVATE}/{what}")
    try:
        sandbox.call(mount, target)
    except Unavailable as lack:
        remedy = lack.remedy or "This kernel lacks it, so those scenarios are skipped."
        return Ability(what, False, remedy=f"needs {lack.facility}. {remedy}")
    except OSError as error:
        return Ability(what, False, remedy=str(error))
    return Ability(what, True)


def _try_disks(_: str) -> None:
    for fstype in ("ext4", "xfs"):
        filesystems.require_means(fstype)


def _sandbox() -> list[Ability]:
    blueprint = Blueprint(modules=(devices.__name__, fuse.__name__))
    try:
        with Sandboxes() as sandboxes, sandboxes.create(blueprint) as sandbox:
            second_id = sandbox.call(probes.has_other_ids)
            detaches = sandbox.call(probes.removes_foreign_mount_points, f"{PRIVATE}/probe")
            beneath = sandbox.call(probes.mounts_beneath)
            steps = sandbox.call(seccomp.is_available)
            guard_lacks = sandbox.call(device_guard.lack)
            volumes = [
                _volumes(sandbox, "volumes on FUSE", partial(fuse.mount_dead, "probe")),
                _volumes(sandbox, "volumes on a block device", devices.mount_ext4),
                _volumes(sandbox, "disks for --csi-disk", _try_disks),
            ]
    except SetupError as error:
        return [Ability("check, reproduce", False, remedy=str(error))]
    removal = (
        "succeeds here, so an old kernel's EBUSY is emulated" if detaches else "fails with EBUSY"
    )
    is_root = probes.has_every_id() and not sandboxes.rootless
    return [
        Ability("check, reproduce", True, "as root" if is_root else "rootless"),
        Ability(
            "scenarios with nested volumes", True, f"removing a container's mount point {removal}"
        ),
        Ability("scenarios with a second user id", second_id, remedy=privileges.how_to_get_ids()),
        *volumes,
        Ability(
            "keeping a node from the host's disks",
            not (is_root and guard_lacks),
            "it can open only its own" if is_root else "without root it can make no device file",
            f"needs {guard_lacks}. A command that makes a device file can open any disk.",
        ),
        Ability(
            "pausing a program at each system call",
            steps,
            remedy="needs Linux 5.5, on x86-64 or arm64",
        ),
        Ability(
            "subPath files that get updates, in --sut reference", beneath, remedy="needs Linux 6.5"
        ),
    ]


def _real_kubelet() -> Ability:
    what = "the real kubelet"
    try:
        with Sandboxes() as sandboxes, sandboxes.create(Blueprint(cgroups=True)) as sandbox:
            found = sandbox.call(host.survey)
    except SetupError as error:
        return Ability(what, False, remedy=str(error))
    return Ability(what, True, f"Kubernetes {found.runnable}, on {found}")


def _programs(what: str, names: Iterable[str]) -> Ability:
    lack = programs.remedy(names)
    return Ability(what, not lack, remedy=lack or "")


def _extras() -> Iterator[Ability]:
    has_rattler = importlib.util.find_spec("rattler") is not None
    yield Ability("downloads for --kubernetes", has_rattler, remedy="pip install py-rattler")
    yield Ability("--csi-cmd", extra.is_installed(), remedy=extra.REMEDY)
    yield _programs("matrix under QEMU", qemu.PROGRAMS)
    for provider, names in vagrant.PROVIDERS.items():
        yield _programs(f"matrix under Vagrant with {provider}", names)
    yield _programs("building a Vagrant box for matrix", vagrant.BOX_BUILDER)
    yield _programs("`enter` in mountgate shell", ["nsenter"])


def add_options(parser: ArgumentParser) -> None:
    """It has none."""


def main(parsed: Namespace) -> int:
    out, abilities = terminal.console(), _sandbox()
    if abilities[0].works:
        abilities.append(_real_kubelet())
    abilities += _extras()
    out.print(f"Linux {os.uname().release}, user id {os.geteuid()}")
    for what, works, detail, remedy in abilities:
        remark = detail if works else remedy.replace("\n", " ")
        mark = ("yes  ", "green") if works else ("no   ", "yellow")
        out.print(
            Text.assemble(mark, what, (f": {remark}" if remark else "", "dim" if works else ""))
        )
    return 0 if abilities[0].works else 3
