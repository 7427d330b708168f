"""Print planting's operations as shell commands: the second interpreter of them.

The commands need util-linux and coreutils, a disk also e2fsprogs, and FUSE also python3.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import assert_never

from mountgate.node.kernel import syscalls
from mountgate.node.kernel.mountinfo import is_beneath, is_within
from mountgate.node.planting import fuse
from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation
from mountgate.node.sandbox.layout import DISKS, IMAGE, PRIVATE
from mountgate.trial.reproducers import fuse_source, repeats
from mountgate.trial.reproducers.shell import printf, quoted

HOME = "/mnt/reproducer"
"""Where a script has what a node has in places that only a node has."""

_FLAGS = {
    syscalls.MS_REMOUNT: "remount",
    syscalls.MS_RDONLY: "ro",
    syscalls.MS_NOSUID: "nosuid",
    syscalls.MS_NODEV: "nodev",
    syscalls.MS_NOEXEC: "noexec",
    syscalls.MS_NOATIME: "noatime",
    syscalls.MS_NODIRATIME: "nodiratime",
    syscalls.MS_STRICTATIME: "strictatime",
}
_FUSE_OPTIONS = "fd=3,rootmode=40000,user_id=0,group_id=0"
_SLEEP = "setsid sleep 600"
_SHORTEST_NAMED = 40
"""A mount's path gets a variable if it is so long."""


def relocated(text: str) -> str:
    """Return a path of the node, or a text that has some, as a script has it."""
    return text.replace(DISKS, HOME).replace(IMAGE, "").replace(PRIVATE, HOME)


def _parent(path: str) -> str:
    return posixpath.dirname(path)


def _link_text(path: str, target: str) -> str:
    """A relative link has further to go once one of its ends is relocated."""
    end = posixpath.normpath(posixpath.join(_parent(path), target))
    if posixpath.isabs(target) or is_within(end, DISKS) == is_within(path, DISKS):
        return relocated(target)
    return posixpath.relpath(relocated(end), relocated(_parent(path)))


def _source(text: str) -> str:
    if len(text) > _SHORTEST_NAMED and (repeated := re.fullmatch(r"(\w[\w:]*?)\1+", text)):
        return f"\"$(printf '{repeated[1]}%.0s' $(seq {len(text) // len(repeated[1])}))\""
    return quoted(relocated(text))


class Printer:
    """Prints the operations of one script, in order. It remembers what they have made."""

    def __init__(self, files: Collection[str], contents: Mapping[bytes, str] = {}) -> None:
        """`files` are the mount points that are no directories. `contents` has commands that print
        some files' data."""
        self._files, self._contents = files, contents
        self._variables: dict[str, str] = {}
        self._taken: list[str] = []
        self._directories = {"/", "/mnt", "/run", "/tmp"}
        self._fuse_mounts: list[str] = []
        self._loops: dict[str, str] = {}
        self._counter: repeats.Counter | None = None
        self.processes: dict[str, str] = {}
        """The variable that has each one's PID."""
        self._has_daemon = False
        self.programs: set[str] = set()
        """What is needed besides util-linux and coreutils."""

    @property
    def cleanup(self) -> str:
        pids, loops = (" ".join(f"${v}" for v in d.values()) for d in (self.processes, self._loops))
        commands = [f"kill -9 {pids}" if pids else "", f"losetup -d {loops}" if loops else ""]
        return "; ".join(f"{command} 2>/dev/null" for command in commands if command)

    def name(self, path: str, variable: str) -> None:
        """The script has this path in a variable from now on."""
        self._variables[path] = variable

    def word(self, path: str) -> str:
        """Return a path of the node as one word of the script."""
        start = max((p for p in self._variables if is_within(path, p)), key=len, default="")
        rest = relocated(path.removeprefix(start))
        if not start and path.startswith("/dev/") and path != "/dev/null":
            rest = HOME + path
        pieces = self._counter.split(rest) if self._counter else [rest]
        word = "$n".join(quoted(piece) if piece else "" for piece in pieces)
        word = re.sub(r"\$n(?=\w)", "${n}", word) if pieces[1:] else word
        return f'"${self._variables[start]}"{word}' if start else word

    def forget_directories(self) -> None:
        self._directories = {"/"}

    def lines(self, operations: Sequence[Operation]) -> Iterator[str]:
        rest = list(operations)
        for stretch in repeats.stretches(rest):
            first, *others = (rest[index] for index in stretch.first_round)
            following = rest[stretch.indices.stop : stretch.indices.stop + 1]
            if stretch.rounds > 1:
                self._counter, known = stretch.counter, {*self._directories}
                body = "; ".join(line for each in (first, *others) for line in self._printed(each))
                self._counter, self._directories = None, known
                yield f"for n in $(seq 1001 {1000 + stretch.rounds}); do {body}; done"
            elif isinstance(first, op.MountFuse) and following == [op.EndProcess(first.process)]:
                yield f"{self._mount_fuse(first)} 3<>/dev/fuse  # Its daemon is gone."
            else:
                yield from filter(None, self._printed(first))

    def _variable(self, stem: str) -> str:
        self._taken.append(stem)
        return stem if self._taken.count(stem) == 1 else f"{stem}{self._taken.count(stem)}"

    def _pid(self, process: str, stem: str) -> str:
        self.processes[process] = self._variable(stem)
        return f"{self.processes[process]}=$!"

    def _made(self, *directories: str) -> str:
        """Return the command that makes those that are not known to be there, to go in front."""
        missing = [each for each in dict.fromkeys(directories) if each not in self._directories]
        for directory in missing:
            while directory not in ("/", ""):
                self._directories.add(directory)
                directory = _parent(directory)
        return f"mkdir -p {' '.join(map(self.word, missing))}; " if missing else ""

    def _forget_beneath(self, path: str) -> None:
        self._directories = {each for each in self._directories if not is_beneath(each, path)}

    def _mount_point(self, path: str, *also: str) -> str:
        """Return the commands that name and make a mount point, and `also` directories."""
        named = ""
        if len(path) > _SHORTEST_NAMED and path not in self._variables and not self._counter:
            variable = self._variable("volume")
            named = f"{variable}={self.word(path)}; "
            self.name(path, variable)
        if path in self._files:
            return f"{named}{self._made(_parent(path))}touch {self.word(path)}; "
        made = self._made(*also, path)
        self._forget_beneath(path)
        return named + made

    def _printed(self, operation: Operation) -> Iterator[str]:
        word = self.word
        match operation:
            case op.MakeDirectory(path, 0o755):
                yield self._made(path).removesuffix("; ")
            case op.MakeDirectory(path, mode):
                yield f"mkdir -p -m {mode:o} {word(path)}"
            case op.WriteFile(path, data, mode):
                chmod = f"; chmod {mode & ~0o022:o} {word(path)}" if mode != 0o644 else ""
                yield f"{self._made(_parent(path))}{self._data(data)} >{word(path)}{chmod}"
            case op.MakeLink(path, target):
                is_known = posixpath.isabs(target)
                text = word(target) if is_known else quoted(_link_text(path, target))
                above = HOME + _parent(path) if path.startswith("/dev/") else _parent(path)
                yield f"{self._made(above)}ln -s -- {text} {word(path)}"
            case op.MakeSpecialFile(path, _, mode):  # coreutils cannot make a socket.
                yield f"{self._made(_parent(path))}mkfifo -m {mode:o} {word(path)}"
            case op.SetAttributes(path, mode, owner, time):
                commands = [
                    "" if mode is None else f"chmod {mode:o} {word(path)}",
                    "" if owner is None else f"chown {owner}:{owner} {word(path)} || :",
                    "" if time is None else f"touch -d @{time} {word(path)}",
                ]
                yield "; ".join(filter(None, commands))
            case op.Rename(path, to):
                yield f"{self._made(_parent(to))}mv -T {word(path)} {word(to)}"
                self.forget_directories()
            case op.Remove(path, recursive):
                yield f"rm -{'r' if recursive else 'd'} {word(path)}"
                self._forget_beneath(path)
                self._directories.discard(path)
            case op.MountFilesystem(path, fstype, source, options, flags):
                named = (name for flag, name in _FLAGS.items() if flags & flag)
                options = ",".join(filter(None, (*named, relocated(options))))
                settings = f" -t {quoted(fstype)}" if fstype else ""
                settings += f" -o {quoted(options)}" if options else ""
                if fstype == "ext4":  # The table is to show the name that was given.
                    settings += f" -c {word(source)}"
                elif fstype:
                    settings += f" {_source(source)}"
                yield f"{self._mount_point(path)}mount{settings} {word(path)}"
            case op.BindMount(source, path, recursive):
                made, kind = self._mount_point(path, source), "rbind" if recursive else "bind"
                yield f"{made}mount --{kind} {word(source)} {word(path)}"
                if any(is_within(source, each) for each in self._fuse_mounts):
                    self._fuse_mounts.append(path)
            case op.MoveMount(path, to):
                yield f"{self._mount_point(to)}mount --move {word(path)} {word(to)}"
                self._fuse_mounts += [to] if path in self._fuse_mounts else []
            case op.SetPropagation(path, propagation, recursive):
                yield f"mount --make-{'r' if recursive else ''}{propagation} {word(path)}"
            case op.MakeReadOnly(path):
                yield f"mount -o remount,bind,ro {word(path)}"
            case op.Unmount(path, lazy):
                yield f"umount {'-l ' if lazy else ''}{word(path)}"
                self._forget_beneath(path)
            case op.KeepPeer(path):
                started = self._pid(f"peer of {path}", "peer")
                copy = f"/proc/${self.processes[f'peer of {path}']}/ns/mnt"
                yield (
                    f"unshare -m --propagation unchanged {_SLEEP} & {started}; "
                    f"while [ {copy} -ef /proc/$$/ns/mnt ]; do sleep 0.01; done  # A container."
                )
            case op.MountLoopDisk(path, device):
                self.programs.add("e2fsprogs")
                yield f"{self._disk(device, b'')}; mkfs.ext4 -qO^has_journal {word(device)}"
                yield f"{self._mount_point(path)}mount {word(device)} {word(path)}"
            case op.AttachRawDisk(device, data, _):
                yield self._disk(device, data)
            case op.AttachLoop(path, _):
                self._loops[path] = self._variable("loop")
                yield f"{self._loops[path]}=$(losetup -f --show {word(path)})"
            case op.DetachLoop(path):
                yield f"losetup -d ${self._loops[path]} 2>/dev/null || :"
            case op.MountFuse(process, path, _, directory, _, _):
                self.programs.add("python3")
                if not self._has_daemon:
                    self._has_daemon = True
                    yield f"daemon={fuse_source.QUOTED}"
                yield f"exec 3<>/dev/fuse; {self._mount_fuse(operation, directory)}"
                self._fuse_mounts.append(path)
                yield (
                    f'setsid python3 -c "$daemon" {word(directory)} 2>/dev/null & '
                    f"{self._pid(process, 'fuse')}; exec 3<&-; ls {word(path)} >/dev/null"
                )
            case op.BindDescriptors(process, path):
                started = f"{_SLEEP} & {self._pid(process, 'server')}; {self._mount_point(path)}"
                yield f"{started}mount --bind /proc/${self.processes[process]}/fd {word(path)}"
            case op.HoldOpen():
                yield self._hold(operation)
            case op.BreakFuse(process, fault):
                if fault != "start-clock":  # No script waits on the mount, so it runs at once.
                    signal = fuse_source.SIGNALS[fault]
                    yield f"kill -s {signal} ${self.processes[process]}  # Make it {fault}."
            case op.EndProcess(process):
                if variable := self.processes.get(process):
                    yield f"{{ kill -9 ${variable}; wait ${variable}; }} 2>/dev/null || :"
            case _:
                assert_never(operation)

    def _data(self, data: bytes) -> str:
        text = os.fsdecode(data).removesuffix("\n")
        if data.endswith(b"\n") and text.isprintable() and not re.search(r"^-|\\", text):
            return self._contents.get(data) or f"echo {quoted(text)}"
        return printf(data) if data else ":"

    def _disk(self, device: str, data: bytes) -> str:
        variable = self._loops[device] = self._variable("disk")
        self.name(device, variable)
        image, first_line = f"{HOME}/{variable}.img", data.partition(b"\n")[0] + b"\n"
        start = f"{self._data(first_line)} >{image}; " if data else ""
        attach = f"{variable}=$(losetup -f --show {image})"
        return f"{self._made(HOME)}{start}truncate -s 2M {image}; {attach}"

    def _mount_fuse(self, mount: op.MountFuse, *also: str) -> str:
        made, source = self._mount_point(mount.path, *also), _source(mount.source)
        options = _FUSE_OPTIONS + (fuse.LIKE_NFS if mount.stands_for_nfs else "")
        return f"{made}mount -i -t fuse.s3fs -o {options} {source} {self.word(mount.path)}"

    def _hold(self, hold: op.HoldOpen) -> str:
        path, started = self.word(hold.path), self._pid(hold.process, "user")
        pid = f"${self.processes[hold.process]}"
        if hold.how == "open-file":
            return f"{{ {_SLEEP} & }} 3<{path}; {started}  # It has a file open."
        if hold.how == "mapped-file":
            return self._map(hold.path, started, pid)
        program = _SLEEP
        if hold.how == "shell":
            program = "setsid sh -c 'while sleep 1; do :; done' /var/log/kubelet.log 9<."
        made = self._made(hold.path)
        return f'{made}cd {path}; {program} & {started}; cd "$OLDPWD"  # It works in there.'

    def _map(self, file: str, started: str, pid: str) -> str:
        """A running program is the one file that coreutils can keep mapped and not open."""
        path = self.word(file)
        wait = f"do kill -0 {pid}; sleep 0.01; done  # It has a file mapped."
        if file in self._files or any(is_within(file, each) for each in self._fuse_mounts):
            self.programs.add("python3")
            code = quoted(fuse_source.MAPPER)
            is_ready = f"[ -e /proc/{pid}/fd/9 ]"
            return f"{{ setsid python3 -c {code} & }} 3<{path}; {started}; until {is_ready}; {wait}"
        program = self.word(f"{_parent(file)}/sleep")
        is_ready = f"[ /proc/{pid}/exe -ef {program} ]"
        return (
            f"cp /bin/sleep {program}; setsid {program} 600 & {started}; until {is_ready}; {wait}"
        )
