"""Do the requests of one FUSE mount on a directory. Nothing is cached, so all mounts agree."""

import contextlib
import errno
import itertools
import os
import stat
import struct
from collections.abc import Callable
from typing import NamedTuple

from mountgate.node.kernel.mountinfo import is_within

_REQUEST, _REPLY = struct.Struct("IIQQII8x"), struct.Struct("IiQ")
_RANGE = struct.Struct("QQI20x")
_CHANGES = struct.Struct("I4xQQ8xQQ8xII4xI4xII")
_MODE, _USER, _GROUP, _SIZE, _READ_TIME, _WRITE_TIME, _HANDLE = (1 << bit for bit in range(7))
_UNANSWERED = (2, 36, 42)
"""FORGET, INTERRUPT and BATCH_FORGET."""
_RELEASE, _FLUSH, _INIT, _RELEASEDIR = 18, 25, 26, 29
_NEED_NO_SERVER = (_RELEASE, _FLUSH, _INIT, _RELEASEDIR)
_BIG_WRITES, _LONGEST_WRITE = 1 << 5, 1 << 17
_ROOT = 1


class Ownership(NamedTuple):
    """What a cifs client shows for every file, whatever the server has."""

    user: int
    group: int
    file_mode: int
    directory_mode: int


class _Request(NamedTuple):
    path: str
    body: bytes
    user: int
    group: int

    def number(self, layout: str = "Q") -> int:
        return int(struct.unpack_from(layout, self.body)[0])

    def name(self, offset: int = 0, position: int = 0) -> str:
        return os.fsdecode(self.body[offset:].split(b"\0")[position])

    def child(self, offset: int = 0) -> str:
        return f"{self.path}/{self.name(offset)}"


class Filesystem:
    def __init__(self, device: int, directory: str, ownership: Ownership | None = None) -> None:
        self.device = device
        self.error = 0
        """If it is set, each request that needs the server fails with it."""
        self._ownership = ownership
        self._paths = {_ROOT: directory}
        """By the kernel's number for a file, which is its inode number."""
        self._files: set[int] = set()
        self._listings: dict[int, list[os.DirEntry[str]]] = {}
        self._handles = itertools.count(1)
        self._operations: dict[int, Callable[[_Request], bytes | None]] = {
            1: lambda request: self._entry(request.child()),
            3: self._get_attributes,
            4: self._set_attributes,
            5: lambda request: os.fsencode(os.readlink(request.path)),
            6: self._make_symbolic_link,
            8: self._make_special_file,
            9: self._make_directory,
            10: lambda request: os.unlink(request.child()),
            11: lambda request: os.rmdir(request.child()),
            12: self._rename,
            13: self._link,
            14: lambda request: self._open(request.path, request.number("I")),
            15: self._read,
            16: self._write,
            17: self._measure,
            _RELEASE: self._release,
            _INIT: lambda _: struct.pack("4I4xI", 7, 22, 0, _BIG_WRITES, _LONGEST_WRITE),
            27: self._open_directory,
            28: self._list,
            _RELEASEDIR: self._release_directory,
            35: self._create,
        }
        """By opcode. The kernel does without the others, such as FLUSH, FSYNC and the locks."""

    def answer(self) -> bool:
        """Answer the next request. Return False once the mount is gone, or if it was never made."""
        try:
            data = os.read(self.device, 2 * _LONGEST_WRITE)
        except (BlockingIOError, FileNotFoundError):  # Its caller has given up.
            return True
        except OSError:
            return False
        _, opcode, unique, node, user, group = _REQUEST.unpack_from(data)
        if opcode in _UNANSWERED:
            return True
        error, body = 0, b""
        if self.error and opcode not in _NEED_NO_SERVER:
            error = self.error
        elif opcode not in self._operations:
            error = errno.ENOSYS
        else:
            request = _Request(self._paths.get(node, ""), data[_REQUEST.size :], user, group)
            try:
                body = self._operations[opcode](request) or b""
            except OSError as failure:
                error = failure.errno or errno.EIO
        with contextlib.suppress(OSError):  # Its caller has given up, or the mount is gone.
            os.write(self.device, _REPLY.pack(_REPLY.size + len(body), -error, unique) + body)
        return True

    def close(self) -> None:
        for descriptor in (self.device, *self._files):
            os.close(descriptor)

    def _attributes(self, found: os.stat_result) -> bytes:
        mode, user, group = found.st_mode, found.st_uid, found.st_gid
        if shown := self._ownership:
            permissions = shown.directory_mode if stat.S_ISDIR(mode) else shown.file_mode
            mode, user, group = stat.S_IFMT(mode) | permissions, shown.user, shown.group
        times = (found.st_atime_ns, found.st_mtime_ns, found.st_ctime_ns)
        seconds, nanoseconds = zip(*(divmod(each, 10**9) for each in times), strict=True)
        sizes = (found.st_ino, found.st_size, found.st_blocks)
        rest = (mode, found.st_nlink, user, group, found.st_rdev)
        return struct.pack("3Q3q8I8x", *sizes, *seconds, *nanoseconds, *rest)

    def _entry(self, path: str) -> bytes:
        found = os.lstat(path)
        self._paths[found.st_ino] = path
        return struct.pack("Q32x", found.st_ino) + self._attributes(found)

    def _get_attributes(self, request: _Request) -> bytes:
        has_handle, handle = struct.unpack_from("I4xQ", request.body)
        found = os.fstat(handle) if has_handle else os.lstat(request.path)
        return bytes(16) + self._attributes(found)

    def _set_attributes(self, request: _Request) -> bytes:
        given, handle, size, *times, mode, user, group = _CHANGES.unpack_from(request.body)
        # Of a file that is open, the name may have gone.
        path, follows = (handle, True) if given & _HANDLE else (request.path, False)
        if given & _SIZE:
            os.truncate(path, size)
        if given & (_USER | _GROUP) and not self._ownership:
            owner = (user if given & _USER else -1, group if given & _GROUP else -1)
            os.chown(path, *owner, follow_symlinks=follows)
        if given & _MODE and not self._ownership:
            os.chmod(path, stat.S_IMODE(mode))
        if given & (_READ_TIME | _WRITE_TIME):
            old = os.stat(path, follow_symlinks=follows)
            read = times[0] * 10**9 + times[2] if given & _READ_TIME else old.st_atime_ns
            written = times[1] * 10**9 + times[3] if given & _WRITE_TIME else old.st_mtime_ns
            os.utime(path, ns=(read, written), follow_symlinks=follows)
        return bytes(16) + self._attributes(os.stat(path, follow_symlinks=follows))

    def _new_entry(self, path: str, request: _Request) -> bytes:
        """Give a new file to whoever asked for it."""
        inherits_group = os.stat(request.path).st_mode & stat.S_ISGID
        os.lchown(path, request.user, -1 if inherits_group else request.group)
        return self._entry(path)

    def _make_symbolic_link(self, request: _Request) -> bytes:
        os.symlink(request.name(position=1), request.child())
        return self._new_entry(request.child(), request)

    def _make_special_file(self, request: _Request) -> bytes:
        os.mknod(request.child(16), *struct.unpack_from("II", request.body))
        return self._new_entry(request.child(16), request)

    def _make_directory(self, request: _Request) -> bytes:
        os.mkdir(request.child(8), request.number("I"))
        return self._new_entry(request.child(8), request)

    def _create(self, request: _Request) -> bytes:
        opened = self._open(request.child(16), *struct.unpack_from("II", request.body))
        return self._new_entry(request.child(16), request) + opened

    def _rename(self, request: _Request) -> None:
        old, new = request.child(8), f"{self._paths[request.number()]}/{request.name(8, 1)}"
        os.rename(old, new)
        for node, path in self._paths.items():
            if is_within(path, old):
                self._paths[node] = new + path.removeprefix(old)

    def _link(self, request: _Request) -> bytes:
        os.link(self._paths[request.number()], request.child(8), follow_symlinks=False)
        return self._entry(request.child(8))

    def _open(self, path: str, flags: int, mode: int = 0) -> bytes:
        kept = flags & (os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC)
        self._files.add(descriptor := os.open(path, kept | os.O_NOFOLLOW | os.O_NONBLOCK, mode))
        return struct.pack("Q8x", descriptor)

    def _read(self, request: _Request) -> bytes:
        handle, offset, size = _RANGE.unpack_from(request.body)
        return os.pread(handle, size, offset)

    def _write(self, request: _Request) -> bytes:
        handle, offset, _ = _RANGE.unpack_from(request.body)
        return struct.pack("I4x", os.pwrite(handle, request.body[_RANGE.size :], offset))

    def _release(self, request: _Request) -> None:
        self._files.remove(request.number())
        os.close(request.number())

    def _measure(self, _: _Request) -> bytes:
        found = os.statvfs(self._paths[_ROOT])
        counts = (found.f_blocks, found.f_bfree, found.f_bavail, found.f_files, found.f_ffree)
        return struct.pack("5Q3I28x", *counts, found.f_bsize, found.f_namemax, found.f_frsize)

    def _open_directory(self, request: _Request) -> bytes:
        self._listings[handle := next(self._handles)] = list(os.scandir(request.path))
        return struct.pack("Q8x", handle)

    def _list(self, request: _Request) -> bytes:
        handle, offset, size = _RANGE.unpack_from(request.body)
        listed = b""
        for position, entry in enumerate(self._listings[handle][offset:], offset + 1):
            name = os.fsencode(entry.name)
            row = struct.pack("QQI4x", entry.inode(), position, len(name)) + name
            row += bytes(-len(row) % 8)
            if len(listed) + len(row) > size:
                break
            listed += row
        return listed

    def _release_directory(self, request: _Request) -> None:
        del self._listings[request.number()]
