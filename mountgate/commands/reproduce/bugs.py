"""The five reports that started mountgate: each symptom on its model, beside the reference."""

import errno
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from mountgate.harness import DeadNode, Layout, Node, config_map, manifest
from mountgate.node.kernel import mountinfo
from mountgate.node.planting import users
from mountgate.node.sandbox.client import Sandbox
from mountgate.trial.driver import protocol


class Observation(NamedTuple):
    symptom: bool
    text: str


def _generations(node: Node, volume: str) -> int:
    return sum(name.startswith("..2") for name in node.sandbox.call(os.listdir, volume))


def _nested(
    name: str, mount_point: str, key: str, busy: bool, node: Node, cycles: int
) -> Observation:
    pod = node.start(manifest(name))
    volume, inner = pod.volume_path("outer"), f"{mount_point}/{key}"
    on_node = f"{volume}/{os.path.basename(mount_point)}"
    if busy:
        node.keep_busy(on_node)
    for cycle in range(1, cycles + 1):
        node.sync()
        if not pod.read(inner) and not pod.mounts().stack(mount_point):
            return Observation(not busy, f"after sync {cycle}, {inner} and its mount are gone")
    reported = sum(os.strerror(errno.EBUSY) in refusal for refusal in node.refusals)
    leaked = _generations(node, volume) - 1
    text = (
        f"{cycles} syncs: {reported} EBUSY, {leaked} timestamp directories leaked, "
        f"inner volume {'intact' if pod.read(inner) else 'unreadable'}"
    )
    if reported:
        text += " (EBUSY as the model reports it)"
    # The count is only its word, so the symptom rests on our own attempt at the same removal.
    return Observation(leaked == cycles and _is_busy(node, on_node), text)


def _is_busy(node: Node, mount_point: str) -> bool:
    try:
        node.sandbox.call(os.rmdir, mount_point)
    except OSError as error:
        return error.errno == errno.EBUSY
    return False


def _secret_write(node: Node, cycles: int) -> Observation:
    pod = node.start(manifest("one-secret"))
    if (outcome := pod.try_creating("/secrets/mine")) != "accepted":
        return Observation(False, f"creating /secrets/mine fails with {outcome}")
    for cycle in range(1, cycles + 1):
        node.sync()
        if not pod.read("/secrets/mine"):
            return Observation(
                True, f"creating /secrets/mine succeeds; after sync {cycle} it is gone"
            )
    return Observation(False, "creating /secrets/mine succeeds, and the file stays")


def _text(content: object) -> str:
    return f'"{content.decode()}"' if isinstance(content, bytes) else repr(content)


def _stale_subpath(node: Node, cycles: int) -> Observation:
    pod = node.start(manifest("subpath-and-directory"))
    node.apply(config_map("settings", {"config.json": b"new"}))
    for _ in range(cycles):
        node.sync()
    file, directory = (pod.files(path).get("config.json") for path in ("/app", "/settings"))
    deleted = " (//deleted)" if pod.mounts().holding("/app/config.json").deleted else ""
    return Observation(
        (file, directory) == (b"old", b"new"),
        f"{cycles} syncs after an update: subPath {_text(file)}{deleted}, "
        f"directory mount {_text(directory)}",
    )


def _reset(pods: int, dead_node: DeadNode) -> Observation:
    dead_node.state_files()
    dead_node.secrets(pods)
    after = dead_node.unjudged_teardown().after
    if not after.mounts.stack(dead_node.root.real):
        return Observation(True, f"{dead_node.root.real} was unmounted")
    return Observation(False, f"the root is still mounted, with {len(after.entries)} entries")


def _removal(sandbox: Sandbox, root: str) -> str:
    try:
        sandbox.call(shutil.rmtree, root)
    except OSError as error:
        return f"fails with {errno.errorcode[error.errno or 0]}"
    return "succeeds"


def _cluster_down(dead_node: DeadNode) -> Observation:
    secrets = dead_node.secrets(3)
    left = dead_node.unjudged_teardown().mounts_left
    removal = _removal(dead_node.machine.sandbox, dead_node.root.real)
    return Observation(
        len(left) == len(secrets) and removal.endswith("EBUSY"),
        f"{len(left)} of {len(secrets)} secret tmpfs mounts are left; removing the tree {removal}",
    )


def _cluster_down_on_kubelet(node: Node, _: int) -> Observation:
    """Do what `oc cluster down` did: end the kubelet and the containers, and unmount nothing."""
    pod = node.start(manifest("one-secret"))
    volume = pod.volume_path("credentials")
    container = node.request(protocol.FindContainer(*pod.address)).pid
    node.machine.stop_agent(kill=True)
    node.sandbox.call(users.kill, [*filter(None, [container])])
    is_left = bool(node.sandbox.call(mountinfo.read).stack(volume))
    removal = _removal(node.sandbox, node.machine.root.real)
    return Observation(
        is_left and removal.endswith("EBUSY"),
        f"{int(is_left)} of 1 secret tmpfs mounts are left; removing the tree {removal}",
    )


@dataclass(frozen=True)
class Experiment:
    title: str
    on_node: Callable[[Node, int], Observation] | None = None
    on_dead_node: Callable[[DeadNode], Observation] | None = None
    root: Layout = Layout.PLAIN
    expected: bool = True
    """Whether the report says that the symptom shows here."""


class Release(NamedTuple):
    """A real program that has a bug, or a part in it."""

    program: Literal["kubelet", "kubeadm"]
    version: str
    experiment: Experiment | None = None
    """It takes the place of the bug's own."""
    modelled: str = ""
    """What is a model even then."""


class Bug(NamedTuple):
    id: str
    title: str
    report: str
    model: str
    experiments: list[Experiment]
    release: Release | None = None


_SECRETS = partial(_nested, "nested-secrets", "/secrets/more", "secret")
_IN_CONFIG_MAP = partial(_nested, "secret-in-configmap", "/etc/broker/tls", "server.pem")

BUGS = [
    Bug(
        "nested-volumes",
        "A nested volume vanishes, or old timestamp directories pile up",
        "kubernetes/kubernetes#57421",
        "kubelet-1.9",
        [
            Experiment("this kernel", partial(_SECRETS, False)),
            Experiment("an old kernel", partial(_SECRETS, True)),
            Experiment(
                "a secret inside a configMap, with the inner mount listed first",
                partial(_IN_CONFIG_MAP, False),
            ),
        ],
    ),
    Bug(
        "secret-writes",
        "A file written to a secret volume is silently deleted",
        "kubernetes/kubernetes#58719",
        "kubelet-1.9",
        [Experiment("", _secret_write)],
    ),
    Bug(
        "stale-subpath",
        "A subPath file stays stale",
        "kubernetes/kubernetes#50345",
        "kubelet-1.9",
        [Experiment("", _stale_subpath)],
        Release("kubelet", "1.34.3"),
    ),
    Bug(
        "kubeadm-reset",
        "`kubeadm reset` unmounts the kubelet root",
        "kubernetes/kubeadm#1294",
        "kubeadm-1.12",
        [
            Experiment(f"{what}, {when}", None, partial(_reset, pods), root, expected=not pods)
            for pods, when in ((0, "no pod mounts"), (2, "with pod mounts"))
            for root, what in (
                (Layout.MOUNT, "the root is a mount"),
                (Layout.LINK_TO_MOUNT, "the root is a link to a mount"),
            )
        ],
        Release("kubeadm", "1.17.5"),
    ),
    Bug(
        "oc-cluster-down",
        "`oc cluster down` leaves secrets mounted",
        "openshift/origin#19141",
        "oc-3.10",
        [Experiment("", None, _cluster_down)],
        Release("kubelet", "1.34.3", Experiment("", _cluster_down_on_kubelet), "`oc cluster down`"),
    ),
]
