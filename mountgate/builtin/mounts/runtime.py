"""Containers: processes with a mount namespace of their own, which outlive the node agent."""

import os
import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

from mountgate.builtin.payload import OperationError
from mountgate.kube.manifest.objects import ContainerSpec, PodObject
from mountgate.node.kernel import forks, mounts, syscalls
from mountgate.node.kernel.identity import Identity
from mountgate.node.supervision.child import describe_exit

STATE = Path("/run/reference-runtime")

Populate = Callable[[Path], None]
"""Mounts a container's volumes under its root, in its own namespace."""


def _identity(pod: PodObject, container: ContainerSpec) -> Identity:
    own, shared = container.security_context, pod.spec.security_context
    user = shared.run_as_user if own.run_as_user is None else own.run_as_user
    group = shared.run_as_group if own.run_as_group is None else own.run_as_group
    fs_group = () if shared.fs_group is None else (shared.fs_group,)
    return Identity(user or 0, group or 0, (*shared.supplemental_groups, *fs_group))


def _make_rootfs(image: str) -> Path:
    mounts.tmpfs(scratch := f"{STATE}/scratch")
    rootfs, upper, work = (f"{scratch}/{name}" for name in ("rootfs", "upper", "work"))
    for directory in (rootfs, upper, work):
        os.mkdir(directory)
    try:
        syscalls.mount(
            "image", rootfs, "overlay", 0, f"lowerdir={image},upperdir={upper},workdir={work}"
        )
    except OSError:
        mounts.tmpfs(rootfs, "mode=755")
        shutil.copytree(image, rootfs, symlinks=True, dirs_exist_ok=True)
    mounts.bind("/dev/null", f"{rootfs}/dev/null")
    mounts.bind("/proc", f"{rootfs}/proc")
    mounts.make_read_only(f"{rootfs}/proc")
    return Path(rootfs)


class Runtime:
    def __init__(self, images: dict[str, str]) -> None:
        self._images = images

    def image(self, container: ContainerSpec) -> str:
        if container.image not in self._images:
            raise OperationError(f"image {container.image} not found")
        return self._images[container.image]

    def pid(self, uid: str, name: str) -> int | None:
        try:
            pid = int(os.readlink(f"{STATE}/{uid}/{name}"))
        except FileNotFoundError:
            return None
        return pid if pid and forks.is_alive(pid) else None

    def has_completed(self, uid: str, name: str) -> bool:
        return (STATE / uid / name).is_symlink()

    def start(
        self, pod: PodObject, container: ContainerSpec, populate: Populate, shares: bool
    ) -> None:
        """Start a container that idles. If it `shares`, its mounts may reach the node."""
        self._record(pod, container, self._create(pod, container, populate, shares, signal.pause))

    def complete(
        self, pod: PodObject, container: ContainerSpec, populate: Populate, shares: bool
    ) -> None:
        """Run an init container's command to its end."""

        def execute() -> None:
            os.execvpe(container.command[0], container.command, {"PATH": "/bin"})

        pid = self._create(pod, container, populate, shares, execute)
        if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
            raise OperationError(f"it {describe_exit(status)}")
        self._record(pod, container, 0)

    def stop(self, uid: str, name: str) -> None:
        if pid := self.pid(uid, name):
            os.kill(pid, signal.SIGKILL)
            forks.reap(pid)
            while forks.is_alive(pid):  # It is not our child if an earlier agent started it.
                time.sleep(0.001)

    def remove_pod(self, uid: str) -> None:
        if (STATE / uid).exists():
            for name in os.listdir(STATE / uid):
                self.stop(uid, name)
            shutil.rmtree(STATE / uid)

    def _create(
        self,
        pod: PodObject,
        container: ContainerSpec,
        populate: Populate,
        shares: bool,
        then: Callable[[], object],
    ) -> int:
        def set_up() -> None:
            os.setsid()
            os.dup2(2, 1)
            syscalls.unshare(syscalls.CLONE_NEWNS)
            if shares:
                mounts.set_propagation(STATE.parent, syscalls.MS_PRIVATE)
            else:
                mounts.set_propagation("/", syscalls.MS_SLAVE, recursive=True)
            rootfs = _make_rootfs(self.image(container))
            try:
                populate(rootfs)
            except OSError as error:
                path = str(error.filename).removeprefix(str(rootfs))
                raise OperationError(f"mounting {path}: {error.strerror}") from None
            mounts.set_propagation("/", syscalls.MS_PRIVATE)
            mounts.switch_root(rootfs)
            _identity(pod, container).assume()

        return forks.resident(set_up, then)[0]

    def _record(self, pod: PodObject, container: ContainerSpec, pid: int) -> None:
        """As a link's target, which is read in one call and cannot be half written."""
        record = STATE / pod.metadata.uid / container.name
        record.parent.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)
        record.symlink_to(str(pid))
