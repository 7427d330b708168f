"""Plant one volume, with the hazards of its place, backing, arrangement, path and holder."""

import contextlib
import os
import signal
from pathlib import Path

from mountgate.kernel import forks, mounts, syscalls
from mountgate.observe import canaries
from mountgate.planting import contents, devices, fuse, users
from mountgate.planting.plot import Plot
from mountgate.sandbox.layout import DISKS, IMAGE, PRIVATE
from mountgate.spec.hazards import Hazards

_PATHS = {
    "punctuation": "-10.0.0.7:3260,iqn.2026-01@a=b+c",
    "space": " 1 [store1] kubevols",
    "tab": "\t2",
    "newline": "\n3",
    "backslash": "\\040\\n\\c",
    "percent": "%2F%s%",
    "pattern": "[1]*(",
    "quotes": "'\"$(false);&`",
    "bytes": "-é\xa0\u2028" + os.fsdecode(b"\xff"),
}
"""A digit follows each character that the kernel escapes, since a decoder may read on into it."""
_SOURCES = {
    "": "disk",
    "remote-source": "10.0.0.7:/export",
    "spaced-source": "//nas/my share - 1",
    "empty-source": "",
}
_HOLDS = {"busy": "working-directory", "open-file": "open-file", "mapped-file": "mapped-file"}


class Volume:
    def __init__(self, plot: Plot, base: str, hazards: Hazards, is_neighbour: bool = False) -> None:
        self._is_neighbour = is_neighbour
        self._plot, self._base, self._hazards = plot, base, hazards
        self._name = f"pv-{plot.number()}"
        self._source = _SOURCES[hazards.of("source")]
        self._is_file = "subpath-file" in hazards
        self.path = self._place(hazards.of("place"))

    def _place(self, place: str) -> str:
        name, base = self._name + _PATHS.get(self._hazards.of("path"), ""), self._base
        pod = self._plot.new_pod(base)
        if "secret-tmpfs" in self._hazards and not place:
            return f"{pod}/volumes/kubernetes.io~secret/{name}"
        return {
            "": f"{pod}/volumes/kubernetes.io~csi/{name}/mount",
            "staged": f"{base}/plugins/kubernetes.io/csi/pv/{name}/globalmount",
            "published": f"{base}/plugins/kubernetes.io/csi/pv/{name}/globalmount",
            "subpath": f"{pod}/volume-subpaths/{name}/main/0",
            "subpath-file": f"{pod}/volume-subpaths/{name}/main/0",
            "in-tree": f"{pod}/volumes/kubernetes.io~nfs/{name}",
            "in-empty-dir": f"{pod}/volumes/kubernetes.io~empty-dir/work/a/b/c/d/{name}/data",
            "top-level": f"{base}/{name}",
            "hidden-place": f"{base}/.snapshots/{name}",
        }[place]

    def plant(self, at: str = "") -> None:
        path = self.path = at or self.path
        arrangement = self._hazards.of("arrangement")
        parent = os.path.dirname(path)
        if parent == self._base and arrangement in ("inside-mount", "moved", "covered"):
            parent, path = path, f"{path}/data"
            self.path = path
        if arrangement == "moved":
            self._move_into(parent)
        else:
            if arrangement == "inside-mount":
                mounts.tmpfs(parent)
            self._mount(path)
        self._propagate(path)
        self._hold()
        if "published" in self._hazards:
            self._bind_again(self._place(""))
        self._arrange(arrangement, parent)

    def _move_into(self, parent: str) -> None:
        """Mount it first and move it later, so that the table lists it before its parent."""
        mounts.tmpfs(stage := f"{PRIVATE}/stage")
        mounts.set_propagation(stage, syscalls.MS_PRIVATE)
        self._mount(f"{stage}/volume")
        mounts.tmpfs(parent)
        mounts.make_mount_point(self.path, directory=not self._is_file)
        syscalls.mount(f"{stage}/volume", self.path, "", syscalls.MS_MOVE)
        syscalls.umount(stage)

    def _arrange(self, arrangement: str, parent: str) -> None:
        match arrangement:
            case "twice":
                self._bind_again(self.path)
            case "under-tmpfs":
                syscalls.mount("tmpfs", self.path, "tmpfs")
            case "two-pods":
                self._bind_again(self._place("subpath" if self._is_file else ""))
            case "covered":
                syscalls.mount("tmpfs", parent, "tmpfs")
            case "holds-mount":
                syscalls.mount("tmpfs", f"{self.path}/{canaries.MOUNT_POINT}", "tmpfs")

    def _bind_again(self, target: str) -> None:
        if target != self.path:
            mounts.make_mount_point(target, directory=not self._is_file)
        syscalls.mount(self.path, target, "", syscalls.MS_BIND)

    def _propagate(self, path: str) -> None:
        if "private" in self._hazards:
            mounts.set_propagation(path, syscalls.MS_PRIVATE)
        elif "shared-slave" in self._hazards:
            mounts.set_propagation(path, syscalls.MS_SLAVE)
            mounts.set_propagation(path, syscalls.MS_SHARED)

    def _hold(self) -> None:
        if how := _HOLDS.get(self._hazards.of("holder")):
            is_itself = how == "working-directory" or self._is_file
            path = self.path if is_itself else f"{self.path}/{contents.FILE}"
            self._plot.obstacles.append(users.hold(path, how))
            if "secret-tmpfs" in self._hazards:
                canaries.watch_while_in_use(self.path)

    def _fill(self, directory: str) -> None:
        if self._is_neighbour:
            contents.database(directory)
        else:
            contents.volume(directory, self._hazards.of("contents"))
        if not self._hazards.isdisjoint({"holds-mount", "shared-rbind"}):
            os.mkdir(f"{directory}/{canaries.MOUNT_POINT}")

    def _mount(self, target: str) -> None:
        backing = self._hazards.of("backing")
        mounts.make_mount_point(target, directory=not self._is_file)
        if backing == "secret-tmpfs":
            mounts.tmpfs(target, source=self._source)
            self._fill(target)
        elif backing == "own-filesystem":
            mounts.disk(target, self._source)
            self._fill(target)
            canaries.watch(target, canaries.Rule(exact=True), shown_as=self.path)
        elif backing == "block-device":
            canaries.watch_device(devices.mount_ext4(target), shown_as=self.path)
            self._fill(target)
        elif backing == "dead-fuse":
            fuse.mount_dead(self._source, target)
        elif backing == "hung-fuse":
            daemon = fuse.mount_hung(self._source, target, self._plot.patience)
            self._plot.obstacles.append(daemon)
        elif backing == "live-fuse":
            os.makedirs(disk := f"{DISKS}/{self._name}")
            daemon = fuse.mount_live(self._source, disk)
            self._plot.bystanders[daemon] = f"the FUSE daemon of {disk}, as `umount -f` does"
            self._plot.adopt(disk)
            mounts.bind(disk, target)
        elif backing == "stat-fails":
            mount_whose_stat_fails(target)
        else:
            self._bind(self._disk(backing), target, backing)

    def _disk(self, backing: str) -> str:
        """Make the disk that it is bound from, and return the directory on it."""
        if backing == "same-disk":
            on_its_disk = self._plot.territory.origin if self._is_in_root else self._base
            disk = self._plot.territory.beside(on_its_disk, "local-volumes")
            os.makedirs(disk, exist_ok=True)
        else:
            disk = f"{DISKS}/{self._name}"
            (mounts.tmpfs if backing == "memory-disk" else mounts.disk)(disk, source=self._source)
            self._plot.adopt(disk)
        self._plot.disks.append(disk)
        spaced = " of mine" if "spaced-source" in self._hazards else ""
        return f"{disk}/{self._name if backing == 'same-disk' else 'data'}{spaced}"

    @property
    def _is_in_root(self) -> bool:
        return self._base == self._plot.territory.root

    def _bind(self, source: str, target: str, backing: str) -> None:
        if backing == "deleted-source":
            os.mkdir(source)
            mounts.bind(source, target)
            os.rmdir(source)
            return
        self._fill(source)
        canaries.watch(source, canaries.Rule(exact=True))
        if "shared-rbind" in self._hazards:
            submount = self._plot.disk(f"{source}/{canaries.MOUNT_POINT}")
            self._plot.disk(f"{submount}/{canaries.MOUNT_POINT}")
            syscalls.mount(source, target, "", syscalls.MS_BIND | syscalls.MS_REC)
        else:
            mounts.bind(f"{source}/{contents.FILE}" if self._is_file else source, target)
        if backing == "read-only":
            mounts.make_read_only(target)


def mount_whose_stat_fails(target: str) -> None:
    """Bind a process's /proc/PID/fd, and end the process. It is like a stale NFS handle."""
    pid, _ = forks.resident(lambda: None, signal.pause)
    mounts.bind(f"/proc/{pid}/fd", target)
    users.end([pid])


def other_types(pod: str) -> None:
    """Mount what a script's list of filesystem types, or its test for a directory, may miss."""
    mounts.bind("/dev/null", f"{pod}/volumeDevices/kubernetes.io~csi/pv-raw")
    mounts.bind("/proc/self/ns/net", f"{pod}/volumes/kubernetes.io~empty-dir/netns/sandbox")
    os.makedirs(image := f"{pod}/volumes/kubernetes.io~csi/image/mount")
    with contextlib.suppress(OSError):  # Without overlayfs, no real node has this mount either.
        syscalls.mount("overlay", image, "overlay", options=f"lowerdir={IMAGE}/etc:{IMAGE}/bin")


def secret(*paths: str) -> None:
    for path in paths:
        mounts.tmpfs(path)
        Path(path, "token").write_bytes(b"a service account token\n")
