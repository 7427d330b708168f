"""Put a writer's script together, from the history of one volume and one look."""

import json
import posixpath
from collections.abc import Iterator
from dataclasses import replace

from mountgate.trial.driver.writes import Damage
from mountgate.trial.reproducers import own_node, script
from mountgate.trial.reproducers.planting import HOME
from mountgate.trial.reproducers.script import Script
from mountgate.trial.reproducers.shell import printf, quoted
from mountgate.trial.subject import Subject
from mountgate.writer.reproducer import held
from mountgate.writer.reproducer.history import History, Sync
from mountgate.writer.reproducer.looks import OUTPUT, SEEN, THEIR_FILES, THEIRS, VIEW, WANTED, Look
from mountgate.writer.reproducer.words import Words

MOST_SPELT_OUT = 8
"""More syncs than these are made in a loop."""

_WARM_UP_ROUNDS, _MEASURED_ROUNDS = 32, 16
_MOST_STEPS = 9999


def _entry(damage: Damage) -> str:
    word = f'"$VOLUME_DIR"/{quoted(damage.key or damage.path)}'
    word = f'"$(readlink -f {word})"' if damage.key else word
    for _ in range(damage.levels):
        word = f'"$(dirname {word})"'
    return word


def _damage(damage: Damage) -> Iterator[str]:
    if damage.fate == "removed":
        yield f"rm -r {_entry(damage)}  # Somebody deletes this."
        return
    if damage.fate == "rewritten":
        yield f"{printf(damage.data)} >{_entry(damage)}  # Somebody overwrites this."
        return
    yield (
        f'entry={_entry(damage)}; [ "$entry" != "$VOLUME_DIR" ]\n'
        f'real=$(readlink -e "$entry"); mkdir {THEIRS}; '
        f"theirs={THEIRS}/${{real##*/}}  # Somebody else has the same names."
    )
    if damage.leads_to == "file":
        yield 'echo theirs >"$theirs"'
    else:
        more = '; echo theirs >"$theirs/theirs"' if damage.leads_to == "fuller directory" else ""
        yield (
            '[ ! -d "$real" ] || cp -a "$real" "$theirs"; mkdir -p "$theirs"; for f in "$theirs"/* '
            f'"$theirs"/*/*; do [ -L "$f" ] || [ ! -f "$f" ] || echo theirs >"$f"; done{more}'
        )
    option = "-s" if damage.data.startswith(b"/") else "-sr"
    yield (
        f'chmod -R u=rwX,g=x,o= {THEIRS}; rm -r "$entry"; ln {option} "$theirs" "$entry"; '
        f"before={THEIR_FILES}"
    )


class Composer:
    def __init__(self, subject: Subject, command: str, history: History, look: Look) -> None:
        if look.repeats_last:
            history = replace(history, syncs=[*history.syncs, Sync(history.syncs[-1].files)])
        self._subject, self._command, self._history, self._look = subject, command, history, look
        self._words = Words(history, is_marked=look.is_marked)
        self._is_stepped = bool(look.held) or history.is_interrupted

    def script(self) -> Script:
        surroundings = self._subject.surroundings
        body = [
            own_node.OWN_MOUNTS,
            f"export SUBJECT KUBELET_ROOT={quoted(surroundings.kubelet_root)}; umask 022",
            f"rm -rf {HOME}; mkdir -p {VIEW}; old={WANTED}/old new={WANTED}/new hold=",
            *script.exports(surroundings),
            *script.setup(surroundings),
            *own_node.stubs(surroundings.stub),
            *self._functions(),
            *self._course(),
        ]
        programs = "python3, Linux 5.5, " if self._is_stepped else ""
        needs = f"root, {programs}util-linux and coreutils"
        return Script(self._command, body, needs, most_lines=script.MOST_LINES)

    def _start(self, uid: str) -> str:
        history = self._history
        group = history.fs_group
        volume = f'"$pod"/volumes/{quoted(history.plugin)}/data'
        make = (
            f'chgrp {group or 0} "$VOLUME_DIR"; chmod {"" if group is None else 2}777 "$VOLUME_DIR"'
        )
        if not history.plugin.endswith("configmap") or any(s.is_full for s in history.syncs):
            options = "mode=1777" if group is None else f"mode=3777,gid={group}"
            make = f'mount -t tmpfs -o {options} tmpfs "$VOLUME_DIR"'
        return (
            f"pod=$KUBELET_ROOT/pods/{uid}; export VOLUME_DIR={volume}; status=0\n"
            f'rm -rf "$pod" {WANTED}; mkdir -p "$VOLUME_DIR" $new; chmod 700 {WANTED}; {make}\n'
            f'mount --bind "$VOLUME_DIR" {VIEW}; mount --make-private {VIEW}  # As in a container.'
        )

    def _points(self) -> Iterator[str]:
        commands = []
        for point, is_directory in self._history.mount_points.items():
            path, parent = f'"$VOLUME_DIR"/{quoted(point)}', quoted(f"./{posixpath.dirname(point)}")
            make = f'mkdir -p "$VOLUME_DIR"/{parent}; touch {path}'
            make = f"mkdir -p {path}" if is_directory else make
            if self._history.is_busy and is_directory:  # As if on Linux 3.10.
                make += f"; mount -t tmpfs inner {quoted(f'{VIEW}/{point}')}"
            commands.append(f"[ -e {path} ] || {{ {make}; }}; mkdir -p $new/{parent}")
        if commands:
            yield f"points() {{ {'; '.join(commands)}; }}  # Other volumes are mounted there."

    def _write(self) -> Iterator[str]:
        history, file = self._history, '"$new/$1"'
        in_json = {key: json.dumps(key, ensure_ascii=False)[1:-1] for key in history.keys}
        odd = {key: name for key, name in in_json.items() if name != key}
        names = "".join(f"{quoted(key)}) key={quoted(name)} ;; " for key, name in odd.items())
        key = f"key=$1; case $1 in {names}esac; " if odd else ""
        group = history.fs_group
        access = "" if group is None else f"; chmod ug+r {file}; chgrp {group} {file}"
        rotation = "rm -rf $old; mv $new $old"
        if history.is_interrupted:
            rotation = f"[ $status = {held.INTERRUPTED} ] || {{ {rotation}; }}; rm -rf $new"
        points = "; points" if history.mount_points else ""
        yield (
            f"write() {{ {rotation}; mkdir $new; files={points}"
            "  # One sync, with a PATH, a MODE and a CONTENT for each file."
        )
        yield (
            f'  while [ $# -gt 0 ]; do {key}case $1 in */*) mkdir -p "$new/${{1%/*}}" ;; esac; '
            f'printf "$3" >{file}; chmod $2 {file}{access}'
        )
        name = "$key" if odd else "$1"
        yield (
            f'    files="$files,\\"{name}\\":{{\\"data\\":\\"$(base64 -w0 <{file})\\",'
            '\\"mode\\":$((0$2))}"; shift 3; done'
        )
        rest = json.dumps({"fsGroup": group, "mountPoints": sorted(history.mount_points)})[1:]
        request = f'printf \'{{"files": {{%s}}, %s\\n\' "${{files#,}}" {quoted(rest)}'
        run = 'eval "${hold:-sh -c \\"\\$SUBJECT\\"}"' if self._is_stepped else 'sh -c "$SUBJECT"'
        output = f" >>{OUTPUT} 2>&1" if OUTPUT in "".join(self._look.after) else ""
        yield f"  status=0; {request} | {run}{output} || status=$?; {own_node.NOT_STARTED}; }}"

    def _functions(self) -> Iterator[str]:
        look = self._look
        yield from self._points()
        yield from self._write()
        yield from look.definitions
        if self._is_stepped:
            fault = next((sync.fault for sync in self._history.syncs if sync.fault), "")
            yield f"stepper={held.source(look.held, fault, only_at_steps=look.only_at_steps)}"

    def _sync(self, sync: Sync, was_full: bool, is_last: bool) -> Iterator[str]:
        for damage in sync.damage:
            yield from _damage(damage)
        if sync.is_full != was_full:
            size = '$(($(du -sk "$VOLUME_DIR" | cut -f1) + 4))k' if sync.is_full else "64m"
            remark = "It is all but full." if sync.is_full else "There is room again."
            unless = "[ $step = 0 ] || " if self._look.counts_leftovers else ""
            yield f'{unless}mount -o remount,size={size} "$VOLUME_DIR"  # {remark}'
        yield from self._look.before if is_last else ()
        write, looks = self._words.of(sync), is_last and self._look.held
        if not (sync.fault or looks):
            yield write
            return
        stop = "$step" if sync.fault else "0"
        ended = "; ended=$status" if sync.fault else ""
        yield (
            f"rm -f {SEEN}; hold='python3 -c \"$stepper\" {stop}'; {write}; hold={ended}; "
            f"[ $((status % {held.INTERRUPTED})) = 0 ]"
        )
        if looks:
            yield f'[ ! -e {SEEN} ] || fault "$(head -c 500 {SEEN})"'

    def _syncs(self) -> Iterator[str]:
        syncs = self._history.syncs
        if self._look.grows or len(syncs) > MOST_SPELT_OUT:
            yield from self._loops()
            return
        for number, sync in enumerate(syncs):
            was_full = bool(number) and syncs[number - 1].is_full
            yield from self._sync(sync, was_full, number == len(syncs) - 1)
        yield from self._look.after

    def _loops(self) -> Iterator[str]:
        syncs, words = self._history.syncs, self._words
        *_, first, second, third, fourth = [syncs[0]] * 3 + [*syncs]
        writes = [words.in_loop(third, first, "a"), words.in_loop(fourth, second, "b")]
        yield words.of(syncs[0])
        if not self._look.grows:
            yield f"for n in $(seq 1001 {1001 + len(syncs) // 2}); do"
            for write in writes:
                yield from (f"  {line}" for line in (*self._look.before, write, *self._look.after))
            yield "done"
            return
        end = 1000 + _WARM_UP_ROUNDS
        yield f'syncs() {{ for n in $(seq "$@"); do {"; ".join(writes)}; done; }}'
        yield f"syncs 1001 {end}; before=$(size); syncs {end + 1} {end + _MEASURED_ROUNDS}"
        yield (
            f"[ $(size) -lt $((before + {_MEASURED_ROUNDS})) ] || "
            f"fault 'After {2 * _WARM_UP_ROUNDS} syncs, the volume still grows with each.'"
        )

    def _course(self) -> Iterator[str]:
        history = self._history
        if not (history.is_interrupted or self._look.counts_leftovers):
            yield self._start("$$")
            yield from self._syncs()
            return
        first = 0 if self._look.counts_leftovers else 1
        many = (file.numbers or () for sync in history.syncs for file in sync.files.values())
        stride = max([1, *map(len, many)])
        steps = f"$(seq {first} {stride} {_MOST_STEPS})" if history.is_interrupted else "0 1"
        yield f"for step in {steps}; do {self._start('$$-$step')}"
        yield from (f"  {line}" for line in self._syncs())
        goes_on = f"  [ $step = 0 ] || [ $ended = {held.INTERRUPTED} ] || break; "
        yield f"{goes_on if history.is_interrupted else ''}done"
