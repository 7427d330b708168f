"""Explain a failed comparison so that a stranger can act on it."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping

from mountgate.errors import Violation
from mountgate.node.kernel.mountinfo import Mount, MountTable, is_within
from mountgate.node.observe import dead_mounts
from mountgate.node.observe.files import Files, OnDeadMount
from mountgate.text import first_of

_LONGEST_VALUE = 40


def _shown(value: object) -> str:
    if isinstance(value, bytes) and len(value) > _LONGEST_VALUE:
        return f"{value[:_LONGEST_VALUE]!r}… ({len(value)} bytes)"
    return repr(value)


def _contrasted(one: object, other: object) -> tuple[str, str]:
    """Show long values that start alike from where they differ."""
    if isinstance(one, bytes) and isinstance(other, bytes):
        differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
        alike = next(differing, min(len(one), len(other)))
        if alike >= _LONGEST_VALUE:
            place = f" from byte {alike}"
            return _shown(one[alike:]) + place, _shown(other[alike:]) + place
    return _shown(one), _shown(other)


def of_mounts(before: Iterable[Mount], after: Iterable[Mount]) -> list[str]:
    old, new = Counter(map(str, before)), Counter(map(str, after))
    return [f"- {row}" for row in (old - new).elements()] + [
        f"+ {row}" for row in (new - old).elements()
    ]


def what_changed(before: Iterable[Mount], after: Iterable[Mount]) -> str:
    """Say in a sentence which mounts have gone, come or changed."""
    old, new = list(before), list(after)
    was, now = (Counter(mount.path for mount in table) for table in (old, new))
    if gone := sorted(was - now):
        return f"A mount is gone from {first_of(gone)}."
    if added := sorted(now - was):
        return f"A mount has been added on {first_of(added)}."
    read_only = {mount.path for mount in old if mount.read_only}
    if flipped := sorted(read_only ^ {mount.path for mount in new if mount.read_only}):
        access = "writable" if flipped[0] in read_only else "read-only"
        return f"The mount on {flipped[0]} has become {access}."
    changed = sorted({mount.path for mount in {*old} ^ {*new}} or was)
    return f"The mount on {first_of(changed)} has been replaced or remounted."


def of_files(seen: Files, expected: Mapping[str, object]) -> Violation:
    """Mark with `-` what was expected and is not there, and with `+` what is there instead.

    Nothing is known of the files on a dead mount. If only they differ, it returns `DeadMount`.
    """

    def path_of(name: str) -> str:
        return posixpath.normpath(posixpath.join(seen.directory, name))

    sentences, lines = [], []
    dead = {path_of(name): it.errno for name, it in seen.items() if isinstance(it, OnDeadMount)}
    for name in sorted({*seen, *expected}, key=lambda name: (name not in expected, name)):
        path = path_of(name)
        if any(is_within(path, each) for each in dead):
            continue
        if name not in seen:
            sentences.append(f"{path} is missing from {seen.place}.")
            lines.append(f"- {path}")
        elif name not in expected:
            sentences.append(f"{path} should not be in {seen.place}, but is {_shown(seen[name])}.")
            lines.append(f"+ {path}  {_shown(seen[name])}")
        elif seen[name] != expected[name]:
            got, wanted = _contrasted(seen[name], expected[name])
            sentences.append(f"{path} is {got} in {seen.place}; expected {wanted}.")
            lines += [f"- {path}  {wanted}", f"+ {path}  {got}"]
    if not sentences:
        return dead_mounts.failure(*min(dead.items()))
    return Violation(sentences[0], files=lines)


def explain(operator: str, left: object, right: object) -> Violation | None:
    """Explain a plain `assert` on something observed."""
    if operator == "==" and isinstance(left, Files) and isinstance(right, Mapping):
        return of_files(left, right)
    if operator == "==" and isinstance(left, MountTable) and isinstance(right, MountTable):
        return Violation(what_changed(right, left), mounts=of_mounts(right, left))
    if operator == "in" and isinstance(right, MountTable):
        return Violation(f"Nothing is mounted on {left}.")
    return None
