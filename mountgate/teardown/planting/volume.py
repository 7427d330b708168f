"""Plant one volume, with the hazards of its place, backing, arrangement, path and holder."""

import os

from mountgate.node.disks import listing
from mountgate.node.kernel import mountinfo, probes
from mountgate.node.planting import interpreter
from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.node.planting.operations import Operation
from mountgate.node.sandbox.layout import DISKS, FUSE_DEVICE, PRIVATE
from mountgate.teardown import canaries
from mountgate.teardown.hazards import STACK, STACKS, SUBMOUNTS, Hazards
from mountgate.teardown.planting import contents, proof
from mountgate.teardown.planting.plot import Plot
from mountgate.teardown.planting.root import ODD_SOURCES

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


class VolumePlanter:
    def __init__(self, plot: Plot, base: str, hazards: Hazards) -> None:
        self._plot, self._base, self._hazards = plot, base, hazards
        self._name = f"pv-{plot.number()}"
        self._backing = hazards.of("backing")
        is_tmpfs = self._backing in ("secret-tmpfs", "memory-disk")
        self._source = ODD_SOURCES.get(hazards.of("source"), "tmpfs" if is_tmpfs else "disk")
        self._data = ""
        """The directory that its files were put in."""
        self._server = ""
        """The name of the process whose end or silence breaks the mount."""
        self._is_file = "subpath-file" in hazards
        self._is_in_root = base == plot.territory.root
        self._is_neighbour = False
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

    def plant(self) -> proof.Planted:
        """Mount it, use it, and only then break it, as happens on a real node.

        Raises SetupError unless the kernel then shows each of its hazards.
        """
        arrangement = self._hazards.of("arrangement")
        parent = os.path.dirname(self.path)
        if parent == self._base and arrangement in ("inside-mount", "moved", "covered"):
            parent, self.path = self.path, f"{self.path}/data"
        if arrangement == "moved":
            self._move_into(parent)
        else:
            if arrangement == "inside-mount":
                apply(op.tmpfs(parent))
            self._mount(self.path)
        origin = mountinfo.read().holding(self.path).origin
        with proof.way_into(self.path) as way_in:
            self._set_propagation()
            holder = self._hold()
            if "read-only" in self._hazards:
                apply(op.MakeReadOnly(self.path))
            apply(*self._sharing(), *self._arrangement(arrangement, parent))
            # A mount that is to break is read first, so that the kernel knows its names.
            is_read = self._server or self._hazards.of("contents")
            entries = proof.entries(way_in) if is_read else []
            answer = self._break(way_in)
        planted = proof.Planted(
            self.path, self._base, origin, holder, entries, answer, self._can_share_disk
        )
        proof.of_volume(planted, self._hazards, mountinfo.read())
        return planted

    def plant_neighbour(self, at: str = "") -> None:
        """Plant it beside the volume that matters. Most have no hazard, and so nothing to prove."""
        self.path, self._is_neighbour = at or self.path, True
        if self._hazards:
            self.plant()
        else:
            self._mount(self.path)

    def _move_into(self, parent: str) -> None:
        """Mount it first and move it later, so that the table lists it before its parent."""
        apply(op.tmpfs(stage := f"{PRIVATE}/stage"), op.SetPropagation(stage, "private"))
        self._mount(first := f"{stage}/volume")
        apply(op.tmpfs(parent), op.MoveMount(first, self.path), op.Unmount(stage))
        if self._data == first:
            self._data = self.path

    def _sharing(self) -> list[Operation]:
        place = self._hazards.of("place")
        pods = 2 if "two-pods" in self._hazards else 1 if place == "published" else 0
        if mountinfo.is_beneath(self.path, f"{self._base}/pods"):
            pods -= 1
        targets = (self._place("subpath" if self._is_file else "") for _ in range(pods))
        return [op.BindMount(self.path, target) for target in targets]

    def _arrangement(self, arrangement: str, parent: str) -> list[Operation]:
        again = op.BindMount(self.path, self.path)
        match arrangement:
            case "twice":
                return [again]
            case "stacked":  # Among peers, each further bind would double the number of mounts.
                return [again, *op.leave_peers(self.path)] * (STACK - 1)
            case "under-tmpfs":
                return [op.tmpfs(self.path)]
            case "covered":
                return [op.tmpfs(parent)]
            case "holds-mount":
                return [op.tmpfs(f"{self.path}/{canaries.MOUNT_POINT}")]
        return []

    def _set_propagation(self) -> None:
        if "private" in self._hazards:
            apply(op.SetPropagation(self.path, "private"))
        elif "shared-slave" in self._hazards:
            if self._backing in _UNBOUND:  # A mount without a peer would become private.
                apply(op.KeepPeer(self.path))
            apply(op.SetPropagation(self.path, "slave"), op.SetPropagation(self.path, "shared"))

    def _hold(self) -> int | None:
        if not (how := _HOLDS.get(self._hazards.of("holder"))):
            return None
        is_itself = how == "working-directory" or self._is_file
        held = self.path if is_itself else f"{self.path}/{contents.FILE}"
        hold = op.HoldOpen(f"{self._name}-holder", held, how)
        if is_itself or "only-directories" not in self._hazards:
            apply(hold)
        else:
            file = f"{self._data}/{contents.FILE}"
            apply(op.WriteFile(file, b"a temporary file\n"), hold, op.Remove(file))
        self._plot.obstacles.append(holder := interpreter.pid_of(hold.process))
        if self._backing == "secret-tmpfs":
            canaries.watch_while_in_use(self.path)
        return holder

    def _break(self, way_in: str) -> proof.Answer:
        """Let what backs the mount fail, and return what `stat` of it then answers."""
        if self._backing == "deleted-source":
            apply(op.Remove(self._data, recursive=True))
        elif self._backing == "hung-fuse":
            # It is the first to be ended, since a holder's exit may wait for it.
            self._plot.obstacles.insert(0, interpreter.pid_of(self._server))
            apply(op.BreakFuse(self._server, "hang"))
            answer = proof.answer_or_silence(way_in)
            apply(op.BreakFuse(self._server, "start-clock"))  # Our own wait is not the teardown's.
            return answer
        elif self._backing == "stat-fails" and self._has_server:
            apply(op.BreakFuse(self._server, "go-stale"))
        elif self._server:
            apply(op.EndProcess(self._server))
        return proof.answer(way_in)

    @property
    def _needs_files(self) -> bool:
        """Whether its hazards need more than /proc/PID/fd, which can stand in without FUSE."""
        more = self._hazards.all_of("source", "holder", "contents")
        return bool(more) or self._is_file or not self._hazards.isdisjoint(STACKS | SUBMOUNTS)

    @property
    def _has_server(self) -> bool:
        """/proc/PID/fd is the last resort: it answers ENOENT where NFS answers ESTALE."""
        return self._needs_files or probes.can_mount_fuse(FUSE_DEVICE)

    @property
    def _stands_for_nfs(self) -> bool:
        is_remote = not self._hazards.isdisjoint({"in-tree", "remote-source"})
        # Nobody could unmount what is inside a hung NFS mount without first waiting for it.
        may_hang = is_remote and self._hazards.isdisjoint(SUBMOUNTS)
        return self._backing == "stat-fails" or (self._backing == "hung-fuse" and may_hang)

    def _fill(self, directory: str) -> None:
        self._data = directory
        if self._is_neighbour:
            apply(*contents.database(directory))
        else:
            apply(*contents.volume(directory, self._hazards.of("contents")))
        if self._hazards & SUBMOUNTS:
            apply(op.MakeDirectory(f"{directory}/{canaries.MOUNT_POINT}"))

    def _mount(self, target: str) -> None:
        if self._backing == "live-fuse" or (
            self._backing in _UNBOUND and "shared-rbind" in self._hazards
        ):
            self._mount_filesystem(disk := f"{DISKS}/{self._name}")
            self._plot.adopt(disk)
            self._bind(disk, target)
        elif self._backing in _UNBOUND and self._is_file:
            self._mount_filesystem(original := f"{PRIVATE}/original")
            self._bind(original, target)
            apply(op.Unmount(original))
        elif self._backing in _UNBOUND:
            self._mount_filesystem(target)
        else:
            self._fill(source := self._directory_on_disk())
            if self._backing != "deleted-source":
                canaries.watch(source, canaries.Rule(exact=True))
            self._bind(source, target)

    def _mount_filesystem(self, target: str) -> None:
        server = f"{self._name}-server"
        if self._backing == "secret-tmpfs":
            apply(op.tmpfs(target, self._source))
            self._fill(target)
        elif self._backing == "own-filesystem":
            apply(op.disk(target, self._source))
            self._fill(target)
            canaries.watch(target, canaries.Rule(exact=True), shown_as=self.path)
        elif self._backing == "block-device":
            self._mount_device(target)
            self._fill(target)
        elif self._backing == "stat-fails" and not self._has_server:
            apply(op.BindDescriptors(server, target))
            self._server = server
        else:
            self._fill(bucket := f"{DISKS}/{self._name}-bucket")
            behaviour = self._plot.abort_after, self._backing, self._stands_for_nfs
            apply(op.MountFuse(server, target, self._source, bucket, *behaviour))
            if self._backing == "live-fuse":
                canaries.watch(bucket, canaries.Rule(exact=True))
                name = f"the FUSE daemon of {target}, as `umount -f` does"
                self._plot.bystanders[interpreter.pid_of(server)] = name
            else:
                self._server = server

    def _mount_device(self, target: str) -> None:
        device = listing.free_name()
        if "spaced-source" in self._hazards:
            first, alias = f"{PRIVATE}/first-mount", f"/dev/{self._name} of mine"
            apply(op.MountLoopDisk(first, device), op.MakeLink(alias, device))
            apply(op.MountFilesystem(target, "ext4", alias), op.Unmount(first))
        else:
            apply(op.MountLoopDisk(target, device))
        if "only-hidden" in self._hazards:
            apply(op.Remove(f"{target}/lost+found"))
        canaries.watch_device(device, shown_as=self.path)

    def _directory_on_disk(self) -> str:
        """Mount the disk that it is bound from, if that is another, and name a directory on it."""
        if self._backing != "same-disk":
            disk = f"{DISKS}/{self._name}"
            filesystem = op.tmpfs if self._backing == "memory-disk" else op.disk
            apply(filesystem(disk, self._source))
            self._plot.adopt(disk)
        elif self._is_in_root and self._plot.roots_disk:
            disk = f"{self._plot.roots_disk}/local-volumes"
        else:
            on_its_disk = self._plot.territory.origin if self._is_in_root else self._base
            disk = self._plot.territory.beside(on_its_disk, "local-volumes")
        self._plot.disks.append(disk)
        spaced = " of mine" if "spaced-source" in self._hazards else ""
        return f"{disk}/{self._name if self._backing == 'same-disk' else 'data'}{spaced}"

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
            apply(op.BindMount(source, target, recursive=True))
        else:
            apply(op.BindMount(f"{source}/{contents.FILE}" if self._is_file else source, target))
