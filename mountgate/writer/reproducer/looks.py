"""Say how a script looks for each of a writer's faults, around its last sync.

Each look is a rule of docs/reference/writers.md, which holds for any payloads. So a sound writer
passes it however much of a history has been left out. A look that would be void returns None.
"""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from mountgate.errors import SubjectFailure, Violation, path_in
from mountgate.trial.reproducers.own_node import patterns_for
from mountgate.trial.reproducers.planting import HOME, relocated
from mountgate.trial.reproducers.shell import quoted
from mountgate.writer.reproducer.history import History
from mountgate.writer.reproducer.words import Words

VIEW, WANTED, THEIRS = f"{HOME}/data", f"{HOME}/wanted", f"{HOME}/theirs"
SEEN, OUTPUT = f"{HOME}/seen", f"{HOME}/output"
THEIR_FILES = f"$(ls -lAR --full-time {THEIRS} 2>&1)"

_USER, _STRANGER = 1000, 1500
_DESCRIPTORS = range(3, 9)
_OTHERS_READ = 0o004


@dataclass(frozen=True)
class Look:
    definitions: Sequence[str] = ()
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    held: Sequence[str] = ()
    """Python that defines `look()`, which is called while the writer is held."""
    only_at_steps: bool = True
    is_marked: bool = False
    """It searches for the values."""
    repeats_last: bool = False
    """The last sync is made twice, and it looks around the second."""
    grows: bool = False
    """The last syncs are made in a loop, and `size` must come to a stop."""
    counts_leftovers: bool = False


Looker = Callable[[History], Look | None]


def _is_settled(history: History) -> bool:
    return not (history.syncs[-1].fault or history.syncs[-1].is_full)


def _is_update(history: History) -> bool:
    """Tell whether the last sync starts from a volume that shows the files of a known one."""
    *earlier, last = history.syncs
    if not earlier or last.damage or last.is_full or earlier[-1].is_full:
        return False
    return not earlier[-1].fault or (len(earlier) > 1 and earlier[-1].files == last.files)


def _reader(history: History) -> tuple[int, int] | None:
    """Return a user other than root, and its group, who may read every file."""
    modes = [file.mode for sync in history.syncs for file in sync.files.values()]
    if history.fs_group is not None:
        return _USER, history.fs_group
    return (_USER, _USER) if all(mode & _OTHERS_READ for mode in modes) else None


def _visible_keys(history: History, sync: int) -> list[str]:
    files, points = history.syncs[sync].files, history.mount_points
    hidden = tuple(f"{point}/" for point in points)
    return [key for key in files if not (files[key].numbers or f"{key}/".startswith(hidden))]


def _listing(history: History, describe: str) -> str:
    points = " | ".join(quoted(f"./{point}") for point in history.mount_points)
    skip = f"case $f in {points}) continue ;; esac; " if points else ""
    return (
        f'list() {{ for f in "$1"* "$1".[!.]*; do {skip}if [ -d "$f" ]; then echo "$f/"\n'
        f'  list "$f/"; elif [ -e "$f" ] || [ -L "$f" ]; then {describe}; fi; done; }}'
    )


def content(history: History) -> Look | None:
    if history.syncs[-1].fault:
        return None
    describe = 'stat -Lc \'%n %a %u:%g\' "$f" && cksum <"$f" || echo "$f dangles"'
    wanted = ("$old", "$new") if history.syncs[-1].is_full else ("$new",)
    tests = " || ".join(f'[ "$found" = "$(cd {each}; list ./)" ]' for each in wanted)
    complaint = f'"A container finds: $found; expected: $(cd {wanted[0]}; list ./)"'
    after = f"found=$(cd {VIEW}; list ./); {tests} || fault {complaint}"
    return Look([_listing(history, describe)], after=[after])


def links_stay_inside(history: History) -> Look | None:
    """A container cannot follow a link to a path of the node."""
    keys = [quoted(f"{VIEW}/{key}") for key in _visible_keys(history, -1)]
    complaint = 'fault "$key leads out of the volume, so a container cannot read it."'
    line = (
        f'for key in {" ".join(keys)}; do case $(readlink -f "$key") in "" | {VIEW}/*) ;; '
        f"*) {complaint} ;; esac; done"
    )
    return Look(after=[line]) if keys and _is_settled(history) else None


def other_user_reads(history: History) -> Look | None:
    keys = " ".join(quoted(f"{VIEW}/{key}") for key in _visible_keys(history, -1))
    if not (keys and _is_settled(history) and (reader := _reader(history))):
        return None
    user = "user='setpriv --reuid={} --regid={} --clear-groups'; $user true".format(*reader)
    reads = f"{{ $user ls -RL {VIEW} && $user cat {keys}; }} >/dev/null"
    return Look([user], after=[f"{reads} || fault 'A user who is not root cannot read it.'"])


def mount_points_stay(history: History) -> Look | None:
    before, after = [], []
    for number, point in zip(_DESCRIPTORS, history.mount_points, strict=False):
        path = f'"$VOLUME_DIR"/{quoted(point)}'
        complaint = quoted(f"The mount point {point} was removed, and a container's mount with it.")
        before.append(f"exec {number}<{path}")
        after.append(f"[ /proc/self/fd/{number} -ef {path} ] || fault {complaint}")
    return Look(before=["; ".join(["points", *before])], after=after) if after else None


def _unchanged(command: str, complaint: str) -> Look:
    after = f'[ "$({command})" = "$before" ] || fault {quoted(complaint)}'
    return Look(before=[f"before=$({command}); sleep 0.02"], after=[after])


def idle_sync_touches_nothing(history: History) -> Look | None:
    describe = "stat -c '%n %i %y' \"$f\"; stat -Lc '%i %y' \"$f\""
    look = _unchanged(f"cd {VIEW}; list ./", "A sync with nothing to change rewrote a file.")
    look = Look([_listing(history, describe)], look.before, look.after, repeats_last=True)
    return look if _is_settled(history) else None


def open_files_stay(history: History) -> Look | None:
    if not _is_update(history) or not (keys := _visible_keys(history, -2)):
        return None
    opened = dict(zip(_DESCRIPTORS, keys, strict=False))
    command = f"cksum {' '.join(f'/proc/self/fd/{number}' for number in opened)}"
    look = _unchanged(command, "A file was changed in place while a reader had it open.")
    opening = " ".join(f"{number}<{quoted(f'{VIEW}/{key}')}" for number, key in opened.items())
    return Look(before=[f"exec {opening}", *look.before], after=look.after)


def watcher_is_told(history: History) -> Look | None:
    if not _is_update(history) or history.syncs[-1].files == history.syncs[-2].files:
        return None
    times = f"$(stat -c %z {VIEW}; ls -lAc --full-time {VIEW})"
    complaint = "'The directory and its own entries are as they were, so inotify tells nobody.'"
    after = f'[ "{times}" != "$before" ] || fault {complaint}'
    return Look(before=[f"before={times}; sleep 0.02"], after=[after])


def growth_stops(history: History) -> Look | None:
    size = 'size() { echo $(($(du -a "$pod" | wc -l) * 20 + $(du -sb "$pod" | cut -f1))); }'
    return Look([size], grows=True) if _is_settled(history) else None


def no_leftovers(history: History) -> Look | None:
    lines = [
        'entries=$(du -a "$VOLUME_DIR" | wc -l); [ $step != 0 ] || usual=$entries',
        '[ $entries -le $usual ] || fault "The volume has $entries entries, and not $usual."',
    ]
    is_valid = history.has_trouble and _is_settled(history)
    return Look(after=lines, counts_leftovers=True) if is_valid else None


def outside_stays(history: History) -> Look | None:
    complaint = f'"It changed what lies behind the link. That was: $before; and is: {THEIR_FILES}"'
    after = f'[ "{THEIR_FILES}" = "$before" ] || fault {complaint}'
    return Look(after=[after]) if len(history.links_out) == 1 else None


def secret_is_not_in(places: str, history: History, *, only_replaced: bool = False) -> Look | None:
    values = dict.fromkeys(file.data for sync in history.syncs for file in sync.files.values())
    current = {file.data for file in history.syncs[-1].files.values()} if only_replaced else set()
    words = Words(history, is_marked=True)
    marks = [words.mark(data) for data in values if data and data not in current]
    if not marks or (only_replaced and not _is_settled(history)):
        return None
    definitions = [
        'search() { for f; do if [ -L "$f" ]; then :; elif [ -d "$f" ]; then '
        'search "$f"/* "$f"/.[!.]* "$f"/..?*; elif [ -f "$f" ]; then',
        '  case $(tr -d \'\\0\' <"$f") in *$secret* | *"$(printf $secret | base64 | cut -c-16)"*) '
        f'fault "$f holds {"a replaced" if only_replaced else "a"} secret." ;; esac; fi; done; }}',
    ]
    after = f"for secret in {' '.join(marks)}; do search {places}; done"
    return Look(definitions, after=[after], is_marked=True)


_PAYLOADS = (
    'def files(top): return {key: (open(p, "rb").read(), oct(os.stat(p).st_mode),'
    " os.stat(p).st_gid)"
    ' for key in keys if os.path.isfile(p := f"{top}/{key}")}',
    f'tops = "{WANTED}/old", "{WANTED}/new"; keys = {{os.path.relpath(f"{{d}}/{{n}}", top) '
    "for top in tops for d, _, names in os.walk(top) for n in names} - HIDDEN; "
    "old, new = map(files, tops)",
)
_TELL = f'open("{SEEN}", "a").write'


def _payloads(history: History) -> list[str]:
    hidden = json.dumps([*history.mount_points])
    spared = f" - set({hidden})" if history.mount_points else ""
    return [line.replace(" - HIDDEN", spared) for line in _PAYLOADS]


def _become(user: int, group: int) -> str:
    return f"os.setgroups([]); libc.setfsgid({group}); libc.setfsuid({user})"


def every_state_is_whole(history: History) -> Look | None:
    reader = _reader(history)
    reading = f'now, again = files("{VIEW}"), files("{VIEW}")'
    reading = f"{_become(*reader)}; {reading}; libc.setfsuid(0)" if reader else reading
    is_whole = (
        "old.keys() & new.keys() <= now.keys() and "
        "(now.items() <= old.items() or now.items() <= new.items())"
    )
    told = f'{_TELL}(f"Neither the old files nor the new: {{now!r:.400}}. ")'
    look = f"def look(): {reading}; now != again or {is_whole} or {told}"
    return Look(held=[*_payloads(history), look]) if _is_update(history) else None


def data_link_stays(history: History) -> Look | None:
    look = f'def look(): os.path.islink("{VIEW}/..data") or {_TELL}("There is no link ..data. ")'
    return Look(held=[look]) if _is_update(history) else None


def new_links_lead_somewhere(history: History) -> Look | None:
    look = (
        f'def look(): [{_TELL}(f"{{key}} dangles. ") for key in new.keys() - old.keys() '
        f'if os.path.islink(p := f"{VIEW}/{{key}}") and not os.path.exists(p)]'
    )
    return Look(held=[*_payloads(history), look]) if _is_update(history) else None


def nobody_reads(tops: Sequence[str], user: int, group: int, history: History) -> Look | None:
    """This user opens what it can in some directories, and keeps it open."""
    is_granted = group == (history.fs_group or 0) and user
    bits = 0 if not user else _OTHERS_READ | (0o040 if is_granted else 0)
    everything = "[*old.values(), *new.values()]"
    readable = f"{{data for data, mode, _ in {everything} if int(mode, 8) & {bits:#o}}}"
    lines = [
        f'secrets = {{data for data, _, _ in {everything}}} - {readable} - {{b""}}; '
        "start, opened = time.time() - 1, []",
        f"def look(): paths = [p for top in {json.dumps(tops)} for d, _, names in os.walk(top) "
        'for n in names if os.path.isfile(p := f"{d}/{n}") and os.path.getctime(p) > start]; '
        f"{_become(user, group)}; opened.extend((p, libc.open(os.fsencode(p), 0)) for p in paths); "
        f'libc.setfsuid(0); [{_TELL}(f"User {user} reads the secret in {{p}}. ") '
        "for p, file in opened "
        "if file > 0 and any(text in os.pread(file, 1 << 21, 0) for data in secrets "
        'for text in (data[:15], __import__("base64").b64encode(data[:15])))]',
    ]
    return Look(held=[*_payloads(history), *lines], only_at_steps=False, is_marked=True)


def _leaks(failure: Exception, message: str) -> Iterator[Looker]:
    named = [path_in(line) for line in failure.files] if isinstance(failure, Violation) else []
    named += re.findall(r"has opened (/\S+),", message)
    outside = [relocated(p) for p in named if "/volumes/kubernetes.io~" not in p]
    outside = [path for path in outside if not path.startswith("/data/")]
    tops = [_existing_directory(path) for path in outside[:1]]
    if "printed" in message:
        yield partial(secret_is_not_in, OUTPUT)
    if "has opened" in message:
        group = 0 if "in group 0" in message else _STRANGER
        yield partial(nobody_reads, [VIEW, *tops], _STRANGER, group)
    for pattern in patterns_for(outside[0]) if outside else ():
        yield partial(secret_is_not_in, pattern)
    if outside:
        yield partial(nobody_reads, tops, 0, 0)
    yield partial(secret_is_not_in, '"$pod"', only_replaced=True)


def _existing_directory(path: str) -> str:
    """The names beneath one that this machine has may be random."""
    while not os.path.isdir(path := posixpath.dirname(path)):
        pass
    return path


_BY_MESSAGE: Sequence[tuple[str, Sequence[Looker]]] = (
    (r"has leaked", [growth_stops]),
    (r"files are still there", [no_leftovers]),
    (r"nothing to change rewrote|An unchanged sync", [idle_sync_touches_nothing]),
    (r"changed in place", [open_files_stay]),
    (r"A watcher", [watcher_is_told]),
    (r"\.\.data had the events|is not a link", [data_link_stays]),
    (r"linked before", [new_links_lead_somewhere]),
    (r"lost its mount|mount is gone|Nothing is mounted|inner volume", [mount_points_stay]),
    (r"\(step \d+ of \d+\), /|[Aa] reader", [every_state_is_whole]),
)
"""A scenario's own assertion has nothing but its words to tell which rule it is about."""
_USUAL = (content, mount_points_stay, other_user_reads, links_stay_inside, every_state_is_whole)


def at(failure: Exception, history: History) -> list[Looker]:
    """Return the looks that may show this failure, likeliest first."""
    message = str(failure)
    if history.links_out:
        return [outside_stays]
    if isinstance(failure, SubjectFailure) and "secret-leak" in failure.harm:
        return [*_leaks(failure, message)]
    if "has leaked" in message and history.has_trouble:
        return [no_leftovers]
    for pattern, lookers in _BY_MESSAGE:
        if re.search(pattern, message):
            return [*lookers, content] if lookers == [every_state_is_whole] else [*lookers]
    return [*_USUAL]
