"""Say how a script looks for each kind of fault, before the teardown and after it."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from mountgate.errors import SubjectFailure, Violation
from mountgate.node.kernel.mountinfo import Mount, is_beneath, is_within
from mountgate.node.planting import operations as op
from mountgate.teardown.reproducer.journal import NotingResult, Planting, TeardownRun
from mountgate.teardown.result import TeardownResult
from mountgate.trial.reproducers import fuse_source
from mountgate.trial.reproducers.own_node import patterns_for
from mountgate.trial.reproducers.planting import HOME, Printer, relocated
from mountgate.trial.reproducers.shell import quoted

WITNESS = f"{HOME}/witness"
OUTPUT = f"{HOME}/output"

_ESCAPES = {ord(character): f"\\{ord(character):03o}" for character in " \t\n\\"}
_ROWS = "while read -r id _ _ _ path rest; do case $path in {} esac; done </proc/self/mountinfo"
_RAW_DISK = " (the disk of a raw volume)"

Lines = Callable[[Printer], list[str]]


def _nothing(_: Printer) -> list[str]:
    return []


@dataclass(frozen=True)
class Look:
    run: int
    """The teardown after which it looks, from 0."""
    after: Lines
    before: Lines = _nothing
    entries: Sequence[str] = ()
    """Paths that must be planted, with the mounts that they lie on."""
    operations: Sequence[int] = ()
    """Further operations that must stay."""
    position: int | None = None
    """How many operations there had been when those paths led to them, if not all."""
    witness: str = ""
    """What to bind on WITNESS at that position, since the teardown may unmount it."""
    reads_secret: bool = False


def _in_table(path: str) -> str:
    return quoted(relocated(path).translate(_ESCAPES))


def _unchanged(run: int, command: Callable[[Printer], str], complaint: str, **more: object) -> Look:
    """The command must succeed before the teardown, and print the same after it."""
    return Look(
        run,
        lambda _: [f'[ "$(look)" = "$before" ] || fault {quoted(relocated(complaint))}'],
        lambda printer: [f"look() {{ {command(printer)}; }}", "before=$(look)"],
        **more,  # type: ignore[arg-type]
    )


def _violation(check: Callable[[], None]) -> Violation | None:
    try:
        check()
    except Violation as violation:
        return violation
    return None


def _marked(violation: Violation | None, mark: str) -> list[str]:
    lines = (line for line in (violation.files if violation else ()) if line.startswith(mark))
    return [line[2:].rpartition("  ")[0] if mark == "!" else line[2:] for line in lines]


class Looks:
    """The looks that may show one failure, likeliest first."""

    def __init__(self, runs: Sequence[TeardownRun], planting: Planting) -> None:
        self._runs, self._planting, self._last = runs, planting, len(runs) - 1
        mounts = (each for each in planting.operations if isinstance(each, op.MountFilesystem))
        self._mount_points = {each.path for each in mounts}

    def at(self, failure: Exception) -> Iterator[Look]:
        result = self._runs[-1].result
        if isinstance(failure, SubjectFailure) and failure.harm and result:
            if "data-loss" in failure.harm:
                yield from self._lost_data(result)
            elif "secret-leak" in failure.harm:
                yield from self._leak(failure)
            else:
                yield from self._bystander(result)
        elif isinstance(failure, SubjectFailure) and failure.cause == "crash":
            yield self._crash(failure)
        elif isinstance(failure, Violation) and "blocks on a hung mount" in str(failure):
            yield self._blocked()
        else:
            yield from self._broken_rule(failure)

    def _entry(self, result: TeardownResult, path: str, command: str, complaint: str) -> Look:
        """Look at something that is watched: by its path, or else through a second mount."""
        watched = (name for name, each in result.before.canaries.items() if path in each.entries)
        name = max(watched, key=len, default=path)
        origin, position = self._planting.canaries.get(name, (name, None))
        inner, message = path.removeprefix(name), f"{path} {complaint}"
        # A mount on top of a volume propagates to the directory that it was bound from.
        holder = result.before.mounts.holding(path).path
        is_covered = is_within(holder, name) and holder not in self._mount_points
        if not (result.territory.owns(name) or is_covered):
            return _unchanged(
                self._last, lambda p: f"{command} {p.word(path)}", message, entries=[path]
            )
        place, operations = WITNESS + inner, self._planting.operations
        if origin.startswith("/dev/"):
            disks = [each for each in operations if isinstance(each, op.MountLoopDisk)]
            mounts = [m for m in operations[:position] if isinstance(m, op.MountFilesystem)]
            filled = next(each.path for each in disks if each.device == origin)
            filled = mounts[-1].path if mounts and mounts[-1].fstype == "ext4" else filled
            return _unchanged(  # A second mount would keep the disk from being formatted.
                self._last,
                lambda p: (
                    f"mkdir -p {WITNESS}; mount {p.word(origin)} {WITNESS} && "
                    f"{{ {command} {quoted(place)}; umount {WITNESS}; }}"
                ),
                message,
                entries=[filled + inner],
            )
        # What is protected only while it is in use must have its user.
        users = [
            index
            for index, each in enumerate(operations)
            if isinstance(each, op.HoldOpen) and is_within(each.path, name)
            if result.before.canaries[name].rule.mount is not None
        ]
        look = _unchanged(
            self._last,
            lambda _: f"{command} {quoted(place)}",
            message,
            entries=[origin + inner],
            operations=users,
            position=position,
            witness=origin,
        )
        return _while_mounted(look, name) if users else look

    def _lost_data(self, result: TeardownResult) -> Iterator[Look]:
        contents = {
            path: entry.content
            for each in result.before.canaries.values()
            for path, entry in each.entries.items()
        }
        for path in _marked(_violation(result.assert_no_data_lost), "-")[:2]:
            if path.endswith(_RAW_DISK):
                yield self._raw_disk(path.removesuffix(_RAW_DISK))
                continue
            command = "cksum" if isinstance(contents.get(path), bytes) else "stat -c %N"
            yield self._entry(result, path, command, "is gone, or has other contents.")
        for path in _marked(_violation(result.assert_installed_files_stay), "-")[:1]:
            message = f"{path} is gone, or empty."
            yield _unchanged(self._last, _fixed(f"test -s {quoted(path)} && echo there"), message)

    def _raw_disk(self, device: str) -> Look:
        binds = [
            index
            for index, each in enumerate(self._planting.operations)
            if isinstance(each, op.BindMount) and each.source == device
        ]
        message = "The disk of a raw volume has been written to."
        return _unchanged(
            self._last, lambda p: f"cksum {p.word(device)}", message, operations=binds
        )

    def _leak(self, failure: Exception) -> Iterator[Look]:
        copies = _marked(failure if isinstance(failure, Violation) else None, "+")
        for pattern in patterns_for(relocated(copies[0])) if copies else [OUTPUT]:
            where = '"$file holds a pod\'s secret."' if copies else '"It printed a pod\'s secret."'
            lines = [
                f'for file in {pattern}; do [ ! -f "$file" ] || case $(tr -d \'\\0\' <"$file") in',
                f'  *"$secret"* | *"$(echo "$secret" | base64 | cut -c-28)"*) fault {where} ;; '
                "esac; done",
            ]
            yield Look(self._last, _fixed_lines(lines), reads_secret=True)

    def _bystander(self, result: NotingResult) -> Iterator[Look]:
        yield from self._mounts(result)
        for link, target in result.before.links.items():
            if result.after.links[link] != target and link not in result.territory.removable_links:
                reading = _fixed(f"readlink {quoted(relocated(link))}")
                yield _unchanged(self._last, reading, f"The link {link} is gone, or has changed.")
        altered = _violation(result.assert_same_access)
        files = {
            path
            for each in result.before.canaries.values()
            for path, entry in each.entries.items()
            if isinstance(entry.content, bytes)
        }
        for path in _marked(altered, "!")[:2]:
            command = f"stat -c '%a %u:%g{' %y' if path in files else ''}'"
            yield self._entry(result, path, command, "has another mode, owner or time.")
        for path in _marked(altered, "+")[:1]:
            yield self._entry(result, posixpath.dirname(path), "ls -A", "has a new entry.")
        for process, pid in self._planting.processes.items():
            was, now = (each.processes.get(pid) for each in (result.before, result.after))
            if pid in result.bystanders and was and was != now:
                yield self._process(process, result.bystanders[pid])

    def _mounts(self, result: NotingResult) -> Iterator[Look]:
        old, new = (
            {mount.id: mount for mount in each.mounts if not result.territory.owns(mount.path)}
            for each in (result.before, result.after)
        )
        named = _violation(lambda: result.assert_nothing_else_touched(result.its_own))
        spared = {mount.id for mount in result.its_own}
        changed = [m for id, m in old.items() if id not in spared and not _is_same(m, new.get(id))]
        # A mount that the script has made is there on any machine.
        planted = {each._asdict().get("path") for each in self._planting.operations}
        for mount in sorted(changed, key=lambda m: m.path not in planted)[:2] if named else ():
            is_gone = mount.id not in new or new[mount.id].path != mount.path
            rows = _ROWS.format(
                f'{_in_table(mount.path)}) echo "$id{"" if is_gone else " $rest"}" ;;'
            )
            complaint = "is no longer mounted" if is_gone else "has other options or propagation"
            look = _unchanged(
                self._last, _fixed(rows), f"{mount.path} {complaint}.", entries=[mount.path]
            )
            yield _if_seen(look)
        for mount in [m for id, m in new.items() if id not in old][:1]:
            command = _fixed(_ROWS.format(f'{_in_table(mount.path)}) echo "$id" ;;'))
            yield _unchanged(self._last, command, f"It has left a mount on {mount.path}.")

    def _process(self, process: str, name: str) -> Look:
        starts = [
            index
            for index, each in enumerate(self._planting.operations)
            if isinstance(each, op.HoldOpen | op.MountFuse) and each.process == process
        ]
        complaint = quoted(relocated(f"It ended or stopped {name}."))

        def after(printer: Printer) -> list[str]:
            state = f"$(cut -d' ' -f3 /proc/${printer.processes[process]}/stat)"
            return [f"sleep 0.3; case {state} in [DRS]) ;; *) fault {complaint} ;; esac"]

        return Look(self._last, after, operations=starts)

    def _crash(self, failure: Exception) -> Look:
        line = '[ "$status" -le 128 ] || fault "It was killed by signal $((status - 128))."'
        if "/proc" in str(failure):
            line = "[ -e /proc/self/mountinfo ] || fault 'It unmounted /proc.'"
        return Look(self._last, _fixed_lines([line]))

    def _blocked(self) -> Look:
        hangs = [
            (index, each.process)
            for index, each in enumerate(self._planting.operations)
            if isinstance(each, op.BreakFuse) and each.how == "hang"
        ]

        def after(printer: Printer) -> list[str]:
            lines = []
            for _, process in hangs:
                pid = f"${printer.processes[process]}"
                lines += [
                    f"ended=0; {{ kill -9 {pid} || :; wait {pid}; }} 2>/dev/null || ended=$?",
                    f"[ $ended != {fuse_source.GAVE_UP} ] || fault 'It blocks on a hung mount.'",
                ]
            return lines

        return Look(0, after, operations=[index for index, _ in hangs])

    def _broken_rule(self, failure: Exception) -> Iterator[Look]:
        results = [(run, each.result) for run, each in enumerate(self._runs) if each.result]
        for run, result in results:
            for rule in (rule for rule, raised in result.broken.items() if raised is failure):
                yield (
                    self._left_running(run) if rule == "left running" else _root(run, result, rule)
                )
                return
        # The scenario has an assertion of its own, which may be about the same.
        for run, result in results[-1:]:
            if not result.is_clean:
                yield _root(run, result, "clean")
            elif not result.succeeded:
                yield _root(run, result, "honest")

    def _left_running(self, run: int) -> Look:
        lines = [
            "sleep 3; for process in /proc/[0-9]*; do",
            "  case $(tr '\\0' ' ' 2>/dev/null <$process/environ) in *\"STARTED_BY=$$ \"*) "
            'kill -9 ${process#/proc/} && fault "It has left process ${process#/proc/} running."'
            " ;; esac; done",
        ]
        return Look(
            run, _fixed_lines(lines), _fixed_lines(['SUBJECT="export STARTED_BY=$$; $SUBJECT"'])
        )


def _fixed(command: str) -> Callable[[Printer], str]:
    return lambda _: command


def _fixed_lines(lines: list[str]) -> Lines:
    return lambda _: lines


def _is_same(old: Mount, new: Mount | None) -> bool:
    def settings(mount: Mount) -> object:
        kinds = {tag.partition(":")[0] for tag in mount.propagation}
        return mount.path, mount.options, kinds, mount.super_options[:1]

    return new is not None and settings(old) == settings(new)


def _if_seen(look: Look) -> Look:
    def before(printer: Printer) -> list[str]:
        *lines, last = look.before(printer)
        return [*lines, f'{last}; [ -n "$before" ]']

    return replace(look, before=before)


def _while_mounted(look: Look, mount_point: str) -> Look:
    """A volume in memory may be emptied once it is unmounted."""
    rows = _ROWS.format(f"{_in_table(mount_point)}) echo mounted ;;")
    return replace(look, after=lambda p: [f'[ -z "$({rows})" ] ||', *look.after(p)])


def _root(run: int, result: TeardownResult, rule: str) -> Look:
    """Look at what is left in the root: mounts, or else entries."""
    territory = result.territory
    cleaned = (territory.root, *territory.directories)
    kept = [path for path in territory.kept if any(is_beneath(path, each) for each in cleaned)]
    spared = "".join(f"{_in_table(path)} | {_in_table(path)}/*) ;; " for path in kept)
    if any(is_beneath(territory.root, each) for each in territory.directories):
        spared += f"{_in_table(territory.root)}) ;; "
    beneath = " | ".join(f"{_in_table(each)}/*" for each in cleaned)
    rows = _ROWS.format(f"{spared}{beneath}) printf '%s ' \"$path\" ;;")
    lines = [f"left=$({rows})"]
    entries = sorted(filter(territory.must_delete, result.after.entries))
    root = quoted(relocated(territory.root))
    if territory.deletes and not kept:
        lines.append(f'[ -n "$left" ] || [ ! -d {root} ] || left=$(ls -A {root})')
    elif entries:
        lines.append(f'[ -n "$left" ] || left=$(ls -d {quoted(relocated(entries[0]))}) || :')
    if rule == "clean":
        lines.append('[ -z "$left" ] || fault "The kubelet root still has $left"')
    elif result.succeeded:
        lines.append('[ $status != 0 ] || [ -z "$left" ] || fault "It exited 0, and left $left"')
    else:
        lines.append(
            '[ $status = 0 ] || [ -n "$left" ] || fault "It exited $status, with all clean."'
        )
    return Look(run, _fixed_lines(lines))
