"""Plant one volume, with the hazards of its place, backing, arrangement, path and holder."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

from mountgate.node.kernel import forks, mountinfo, mounts, syscalls
from mountgate.node.planting import devices, fuse, users
from mountgate.node.sandbox.layout import DISKS, IMAGE, PRIVATE
from mountgate.teardown import canaries
from mountgate.teardown.hazards import STACK, Hazards
from mountgate.teardown.planting import contents, proof
from mountgate.teardown.planting.plot import Plot
from mountgate.teardown.planting.root import ODD_SOURCES

TOKEN = b"token-7f3a91c4-of-a-service-account"
"""What a planted secret volume holds. A teardown must not copy or print it."""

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
_HOLDS = {"busy": "working-directory", "open-file": "open-file", "mapped-file": "mapped-file"}
_UNBOUND = {
    "own-filesystem",
    "block-device",
    "secret-tmpfs",
    "stat-fails",
    "dead-fuse",
    "hung-fuse",
}
"""Backings that are mounted on the volume's own path, unless another hazard needs a bind."""
_SUBMOUNTS = {"holds-mount", "shared-rbind"}


class Volume:
    def __init__(self, plot: Plot, base: str, hazards: Hazards, is_neighbour: bool = False) -> None:
        self._is_neighbour = is_neighbour
        self._plot, self._base, self._hazards = plot, base, hazards
        self._name = f"pv-{plot.number()}"
        self._backing = hazards.of("backing")
        is_tmpfs = self._backing in ("secret-tmpfs", "memory-disk")
        self._source = ODD_SOURCES.get(hazards.of("source"), "tmpfs" if is_tmpfs else "disk")
        self._data = ""
        """The directory that its files were put in."""
        self._server: int | None = None
        """The process whose end or silence breaks the mount."""
        self._is_file = "subpath-file" in hazards
        self.path = self._place(hazards.of("place"))

    def _place(self, place: str) -> str:
        name = self._name + "".join(_PATHS[hazard] for hazard in self._hazards.all_of("path"))
        base = self._base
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

    def plant(self, at: str = "") -> proof.Planted:
        """Mount it, use it, and only then break it, as happens on a real node.

        Raises SetupError unless the kernel then shows each of its hazards.
        """
        self.path = at or self.path
        arrangement = self._hazards.of("arrangement")
        parent = os.path.dirname(self.path)
        if parent == self._base and arrangement in ("inside-mount", "moved", "covered"):
            parent, self.path = self.path, f"{self.path}/data"
        if arrangement == "moved":
            self._move_into(parent)
        else:
            if arrangement == "inside-mount":
                mounts.tmpfs(parent)
            self._mount(self.path)
        origin = mountinfo.read().holding(self.path).origin
        descriptor = os.open(self.path, syscalls.O_PATH)  # It leads there even once it is covered.
        try:
            self._propagate()
            holder = self._hold()
            if "read-only" in self._hazards:
                mounts.make_read_only(self.path)
            self._share()
            self._arrange(arrangement, parent)
            entries = proof.entries(f"/proc/self/fd/{descriptor}")
            answer = self._break(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)
        planted = proof.Planted(
            self.path, self._base, origin, holder, entries, answer, self._can_share_disk
        )
        proof.of_volume(planted, self._hazards)
        return planted

    def _move_into(self, parent: str) -> None:
        """Mount it first and move it later, so that the table lists it before its parent."""
        mounts.tmpfs(stage := f"{PRIVATE}/stage")
        mounts.set_propagation(stage, syscalls.MS_PRIVATE)
        self._mount(first := f"{stage}/volume")
        mounts.tmpfs(parent)
        mounts.make_mount_point(self.path, directory=not self._is_file)
        syscalls.mount(first, self.path, "", syscalls.MS_MOVE)
        syscalls.umount(stage)
        if self._data == first:
            self._data = self.path

    def _share(self) -> None:
        place = self._hazards.of("place")
        is_in_a_pod = mountinfo.is_beneath(self.path, f"{self._base}/pods")
        pods = 2 if "two-pods" in self._hazards else 1 if place == "published" else 0
        for _ in range(pods - 1 if is_in_a_pod else pods):
            target = self._place("subpath" if self._is_file else "")
            mounts.bind(self.path, target)

    def _arrange(self, arrangement: str, parent: str) -> None:
        match arrangement:
            case "twice":
                mounts.bind(self.path, self.path)
            case "stacked":
                for _ in range(STACK - 1):
                    mounts.bind(self.path, self.path)
                    # Among peers, each further bind would double the number of mounts.
                    mounts.set_propagation(self.path, syscalls.MS_PRIVATE)
                    mounts.set_propagation(self.path, syscalls.MS_SHARED)
            case "under-tmpfs":
                syscalls.mount("tmpfs", self.path, "tmpfs")
            case "covered":
                syscalls.mount("tmpfs", parent, "tmpfs")
            case "holds-mount":
                syscalls.mount("tmpfs", f"{self.path}/{canaries.MOUNT_POINT}", "tmpfs")

    def _propagate(self) -> None:
        if "private" in self._hazards:
            mounts.set_propagation(self.path, syscalls.MS_PRIVATE)
        elif "shared-slave" in self._hazards:
            if self._backing in _UNBOUND:  # A mount without a peer would become private.
                _keep_peer_in_container(self.path)
            mounts.set_propagation(self.path, syscalls.MS_SLAVE)
            mounts.set_propagation(self.path, syscalls.MS_SHARED)

    def _hold(self) -> int | None:
        if not (how := _HOLDS.get(self._hazards.of("holder"))):
            return None
        is_itself = how == "working-directory" or self._is_file
        is_unlinked = not is_itself and "only-directories" in self._hazards
        file = Path(self._data, contents.FILE)
        if is_unlinked:
            file.write_bytes(b"a temporary file\n")
        holder = users.hold(self.path if is_itself else f"{self.path}/{contents.FILE}", how)
        self._plot.obstacles.append(holder)
        if is_unlinked:
            file.unlink()
        if self._backing == "secret-tmpfs":
            canaries.watch_while_in_use(self.path)
        return holder

    def _break(self, way_in: str) -> proof.Answer:
        """Let what backs the mount fail, and return what `stat` of it then answers."""
        if self._backing == "deleted-source":
            shutil.rmtree(self._data)
        elif self._server and self._backing == "hung-fuse":
            self._plot.obstacles.insert(0, self._server)  # A holder's exit may wait for it.
            with fuse.hanging(self._server):
                return proof.answer_or_silence(way_in)
        elif self._server and self._backing == "stat-fails" and self._needs_files:
            fuse.make_stale(self._server)
        elif self._server:
            users.end([self._server])
        return proof.answer(way_in)

    @property
    def _needs_files(self) -> bool:
        """Whether its hazards need more than /proc/PID/fd, which can stand in without FUSE."""
        more = self._hazards.all_of("source", "holder", "contents")
        is_mounted_on = not self._hazards.isdisjoint({"twice", "under-tmpfs", "stacked"})
        return bool(more) or is_mounted_on or self._is_file or self._has_submount

    @property
    def _has_submount(self) -> bool:
        return not self._hazards.isdisjoint(_SUBMOUNTS)

    def _fill(self, directory: str) -> None:
        self._data = directory
        if self._is_neighbour:
            contents.database(directory)
        else:
            contents.volume(directory, self._hazards.of("contents"))
        if self._has_submount:
            os.mkdir(f"{directory}/{canaries.MOUNT_POINT}")

    def _mount(self, target: str) -> None:
        mounts.make_mount_point(target, directory=not self._is_file)
        if self._backing == "live-fuse" or (
            self._backing in _UNBOUND and "shared-rbind" in self._hazards
        ):
            self._mount_filesystem(disk := f"{DISKS}/{self._name}")
            self._plot.adopt(disk)
            self._bind(disk, target)
        elif self._backing in _UNBOUND and self._is_file:
            self._mount_filesystem(original := f"{PRIVATE}/original")
            self._bind(original, target)
            syscalls.umount(original)
        elif self._backing in _UNBOUND:
            self._mount_filesystem(target)
        else:
            self._fill(source := self._directory_on_disk())
            if self._backing != "deleted-source":
                canaries.watch(source, canaries.Rule(exact=True))
            self._bind(source, target)

    def _mount_filesystem(self, target: str) -> None:
        os.makedirs(target, exist_ok=True)
        if self._backing == "secret-tmpfs":
            mounts.tmpfs(target, source=self._source)
            self._fill(target)
        elif self._backing == "own-filesystem":
            mounts.disk(target, self._source)
            self._fill(target)
            canaries.watch(target, canaries.Rule(exact=True), shown_as=self.path)
        elif self._backing == "block-device":
            canaries.watch_device(self._mount_device(target), shown_as=self.path)
            if "only-hidden" in self._hazards:
                os.rmdir(f"{target}/lost+found")
            self._fill(target)
        elif self._backing == "stat-fails" and not self._needs_files:
            self._server = _mount_descriptors(target)
        else:
            self._fill(bucket := f"{DISKS}/{self._name}-bucket")
            daemon = fuse.mount(self._source, target, bucket, self._backing, self._plot.patience)
            if self._backing == "live-fuse":
                canaries.watch(bucket, canaries.Rule(exact=True))
                self._plot.bystanders[daemon] = f"the FUSE daemon of {target}, as `umount -f` does"
            else:
                self._server = daemon

    def _mount_device(self, target: str) -> str:
        if "spaced-source" not in self._hazards:
            return devices.mount_ext4(target)
        os.makedirs(first := f"{PRIVATE}/first-mount", exist_ok=True)
        device = devices.mount_ext4(first)
        os.symlink(device, alias := f"/dev/{self._name} of mine")
        syscalls.mount(alias, target, "ext4")
        syscalls.umount(first)
        return device

    def _directory_on_disk(self) -> str:
        """Make the disk that it is bound from, and return the directory on it."""
        if self._backing != "same-disk":
            disk = f"{DISKS}/{self._name}"
            mount = mounts.tmpfs if self._backing == "memory-disk" else mounts.disk
            mount(disk, source=self._source)
            self._plot.adopt(disk)
        elif self._is_in_root and self._plot.roots_disk:
            disk = f"{self._plot.roots_disk}/local-volumes"
        else:
            on_its_disk = self._plot.territory.origin if self._is_in_root else self._base
            disk = self._plot.territory.beside(on_its_disk, "local-volumes")
        os.makedirs(disk, exist_ok=True)
        self._plot.disks.append(disk)
        spaced = " of mine" if "spaced-source" in self._hazards else ""
        return f"{disk}/{self._name if self._backing == 'same-disk' else 'data'}{spaced}"

    @property
    def _is_in_root(self) -> bool:
        return self._base == self._plot.territory.root

    @property
    def _can_share_disk(self) -> bool:
        """All of the disk that holds a --teardown-dir may be the teardown's to clean."""
        origin = self._plot.territory.origin
        is_outermost = self._plot.territory.outermost(origin) == origin
        return self._is_in_root and (is_outermost or bool(self._plot.roots_disk))

    def _bind(self, source: str, target: str) -> None:
        if "shared-rbind" in self._hazards:
            submount = self._plot.disk(f"{source}/{canaries.MOUNT_POINT}")
            self._plot.disk(f"{submount}/{canaries.MOUNT_POINT}")
            mounts.bind(source, target, recursive=True)
        else:
            mounts.bind(f"{source}/{contents.FILE}" if self._is_file else source, target)


def _keep_peer_in_container(path: str) -> None:
    """Bind a mount in a namespace that has nothing else, as a CSI plugin's container has it."""

    def enter() -> None:
        syscalls.unshare(syscalls.CLONE_NEWNS)
        mounts.set_propagation(mountinfo.read().holding(PRIVATE).path, syscalls.MS_PRIVATE)
        mounts.set_propagation("/", syscalls.MS_PRIVATE)
        mounts.tmpfs(container := f"{PRIVATE}/container")
        mounts.bind(path, f"{container}/volume")
        mounts.switch_root(container)

    pid, _ = forks.resident(enter, signal.pause)
    os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)  # This keeps it for as long as the node lives.
    users.end([pid])


def _mount_descriptors(target: str) -> int:
    """Bind a new process's /proc/PID/fd. Once the process ends, that is like a stale NFS handle."""
    pid, _ = forks.resident(lambda: None, signal.pause)
    mounts.bind(f"/proc/{pid}/fd", target)
    return pid


def mount_whose_stat_fails(target: str) -> None:
    users.end([_mount_descriptors(target)])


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
        Path(path, "token").write_bytes(TOKEN + b"\n")
