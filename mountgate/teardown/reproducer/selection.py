"""Choose some of a node's operations, so that each still finds what it works on."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence

from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation
from mountgate.trial.reproducers import repeats

CONTENTS = (op.MakeDirectory, op.WriteFile, op.MakeLink, op.MakeSpecialFile, op.SetAttributes)
_MOUNTS = (op.MountFilesystem, op.BindMount, op.MountLoopDisk, op.MountFuse, op.BindDescriptors)
_STARTS = (op.MountFuse, op.BindDescriptors, op.HoldOpen)
_SEQUELS = (op.EndProcess, op.BreakFuse, op.DetachLoop, op.Unmount, op.MoveMount)
"""These stay with what they belong to: without its end, a holder would never let go."""


def path_of(operation: Operation) -> str:
    """Return where an operation leaves its entry or its mount, if it has a place."""
    fields = operation._asdict()
    return str(fields.get("to") or fields.get("path") or "")


class Selection:
    def __init__(self, operations: Sequence[Operation], bound_files: Collection[str]) -> None:
        self._operations, self._bound_files = operations, bound_files
        self._needs = [{*self._needed_by(index)} for index in range(len(operations))]

    def _latest(self, before: int, kinds: tuple[type, ...]) -> Iterator[tuple[int, Operation]]:
        earlier = ((index, self._operations[index]) for index in reversed(range(before)))
        return (pair for pair in earlier if isinstance(pair[1], kinds))

    def mount_under(self, path: str, before: int) -> list[int]:
        """Return the operation that made the mount on which a path lies, if one did."""
        mounts = self._latest(before, (*_MOUNTS, op.MoveMount))
        return [index for index, each in mounts if is_within(path, path_of(each))][:1]

    def maker_of(self, path: str, before: int) -> list[int]:
        """Return the operation that made an entry, perhaps by way of another mount."""
        makers = [*self._latest(before, (*CONTENTS[:-1], *_MOUNTS, op.Rename))]
        name = f"/{posixpath.basename(path)}"
        exact = [index for index, each in makers if path_of(each) == path]
        beneath = [index for index, each in makers if is_within(path_of(each), path)]
        alike = [index for index, each in makers if path_of(each).endswith(name)]
        return (exact or beneath[::-1] or alike)[:1]

    def _needed_by(self, index: int) -> Iterator[int]:
        match operation := self._operations[index]:
            case op.BindMount(source, path):
                yield from self.mount_under(source, index)
                if path in self._bound_files and not source.startswith(("/dev/", "/proc/")):
                    yield from self.maker_of(source, index)
                yield from self._attaching(source, index)
            case op.HoldOpen(_, path, how):
                yield from self.mount_under(path, index)
                if how.endswith("-file"):
                    yield from self.maker_of(path, index)
            case op.MountFilesystem(_, "ext4", source):
                yield from self.maker_of(source, index)
                yield from (disk for disk, _ in [*self._latest(index, (op.MountLoopDisk,))][:1])
            case op.SetAttributes() | op.Remove() | op.Rename():
                yield from self.maker_of(operation.path, index)
            case op.BreakFuse(process) | op.EndProcess(process):
                starts = self._latest(index, _STARTS)
                yield from (start for start, each in starts if each[0] == process)
            case op.DetachLoop(path):
                loops = self._latest(index, (op.AttachLoop,))
                yield from (start for start, each in loops if path_of(each) == path)
            case op.SetPropagation() | op.MakeReadOnly() | op.Unmount() | op.MoveMount():
                yield from self.mount_under(operation.path, index)
            case op.KeepPeer() | op.AttachLoop():
                yield from self.mount_under(operation.path, index)

    def _attaching(self, device: str, before: int) -> Iterator[int]:
        disks = self._latest(before, (op.AttachRawDisk,)) if device.startswith("/dev/") else ()
        return (index for index, each in disks if each[0] == device)

    def with_needs(self, indices: Iterable[int]) -> set[int]:
        found, pending = set[int](), [*indices]
        while pending:
            if (index := pending.pop()) not in found:
                found.add(index)
                pending += self._needs[index]
        return found

    def completed(self, indices: Collection[int]) -> list[int]:
        """Return those that have all that they need, together with their sequels."""
        kept: set[int] = set()
        for index, operation in enumerate(self._operations):
            is_sequel = isinstance(operation, _SEQUELS) and self._needs[index]
            if (index in indices or is_sequel) and self._needs[index] <= kept:
                kept.add(index)
        return sorted(kept)

    def units(self, indices: Iterable[int]) -> list[list[int]]:
        """Return what can be left out: one operation, or a whole loop."""
        free = [i for i in sorted(indices) if not isinstance(self._operations[i], _SEQUELS)]
        stretches = repeats.stretches([self._operations[index] for index in free])
        return [[free[position] for position in stretch.indices] for stretch in stretches]
