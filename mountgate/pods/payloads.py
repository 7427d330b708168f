"""What a container may find in a volume, at rest and during an update. Everything here is pure."""

from collections.abc import Iterator, Mapping

from mountgate.node.observe.files import RegularFile

Payload = dict[str, RegularFile]
"""By path in the volume."""
Found = Mapping[str, RegularFile | str]
"""What a reader finds at each path that exists: a file, or words for what is there instead."""

OTHERS_READ, GROUP_READS = 0o004, 0o040


def granted(asked: Payload, fs_group: int | None) -> Payload:
    """Apply an fsGroup, which becomes each file's group and lets owner and group read it."""
    if fs_group is None:
        return asked
    return {
        path: file._replace(mode=file.mode | 0o440, group=fs_group) for path, file in asked.items()
    }


def withheld(bit: int, *payloads: Payload) -> set[bytes]:
    """Return the values whose mode lacks a permission bit in every file that has them."""
    files = [file for payload in payloads for file in payload.values()]
    return {file.data for file in files} - {file.data for file in files if file.mode & bit}


def faults_at_rest(payload: Payload, found: Found) -> Iterator[tuple[str, str]]:
    """Yield a path and what is wrong with it, unless the volume shows exactly the payload."""
    for path, file in payload.items():
        if fault := _fault(found.get(path), file):
            yield path, fault
    for path in found.keys() - payload.keys():
        there = "a file" if isinstance(found[path], RegularFile) else found[path]
        yield path, f"should be gone, but is {there}"


def faults_midway(old: Payload, new: Payload, found: Found) -> Iterator[tuple[str, str]]:
    """Yield a path and what is wrong with it, in a state between two payloads.

    Every key that both have is readable, and all that is readable comes from one of them.
    """
    for path in sorted(old.keys() & new.keys()):
        if not isinstance(seen := found.get(path), RegularFile):
            yield path, f"is {seen or 'missing'}"
    readable = {path: seen for path, seen in found.items() if isinstance(seen, RegularFile)}
    not_old, not_new = (
        [path for path, seen in readable.items() if payload.get(path) != seen]
        for payload in (old, new)
    )
    for path in (path for path in not_old if path in not_new):
        seen = readable[path]
        versions = [payload[path] for payload in (new, old) if path in payload]
        if alike := [file for file in versions if file.data == seen.data]:
            yield path, _fault(seen, alike[0])
        else:
            yield path, f"holds neither the old nor the new value: its size is {len(seen.data)}"
    if not_old and not_new and {*not_old}.isdisjoint(not_new):
        yield not_old[0], f"is new while {not_new[0]} is still old"


def _fault(seen: RegularFile | str | None, wanted: RegularFile) -> str:
    if not isinstance(seen, RegularFile):
        return f"is {seen or 'missing'}"
    if seen.data != wanted.data:
        return f"has the wrong content ({len(seen.data)} bytes)"
    if seen.mode != wanted.mode:
        return f"has mode {seen.mode:04o}, not {wanted.mode:04o}"
    if seen.group != wanted.group:
        return f"is in group {seen.group}, not {wanted.group}"
    if seen.owner != wanted.owner:
        return f"belongs to user {seen.owner}, not {wanted.owner}"
    return ""
