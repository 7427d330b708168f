"""Print one case as a script."""

import math
import posixpath
import signal
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from mountgate.csi import journal, messages, signs
from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.reproducer import faults, functions, history, operations, subject
from mountgate.csi.reproducer.disks import Disks
from mountgate.csi.reproducer.history import Call, Case, Step
from mountgate.csi.reproducer.proto import Proto
from mountgate.csi.reproducer.selection import mentions
from mountgate.csi.reproducer.words import Raw, Words, secret_variables
from mountgate.node.planting import operations as op
from mountgate.trial.reproducers import own_node, script, shell
from mountgate.trial.reproducers.script import NoReproducer, Script

SERVER_ORDERS = {"die": "stop", "go-stale": "stale", "hang": "hang", "return": "resume"}
"""The argument that a script gives $SERVER for each."""

_UNDOING = (messages.NodeUnpublishVolume, messages.NodeUnstageVolume)
_WRITING = (journal.WroteBlock, journal.Resized)
_FEWEST_TRIES, _LONGEST_PERIOD = 3, 6
_NOT_FOUND = 69
"""grpcurl exits with 64 and the code."""


def _folded(lines: list[str]) -> list[str]:
    """Put in a loop what is repeated three times or more."""
    folded, at = [], 0
    while at < len(lines):
        for period in range(1, _LONGEST_PERIOD + 1):
            block, times = lines[at : at + period], 1
            while lines[at + times * period : at + (times + 1) * period] == block:
                times += 1
            if times >= 3 and not any("<<" in line for line in block):
                folded += [f"for round in $(seq {times}); do", *(f"  {x}" for x in block), "done"]
                at += times * period
                break
        else:
            folded.append(lines[at])
            at += 1
    return folded


def _last(steps: Sequence[Step], kind: Any, before: int | None = None) -> int:
    return max((at for at, step in enumerate(steps[:before]) if isinstance(step, kind)), default=-1)


class Printer:
    def __init__(self, csi: NodeWithVolumes, case: Case, guess: faults.Guess) -> None:
        self._csi, self._case, self._sign, self._guess = csi, case, case.sign, guess
        self._steps = steps = case.steps
        self._words = Words(secret_variables(csi.plugin.volumes.secrets))
        self._proto = Proto()
        sizes_matter = any(isinstance(word, int) and word >> 20 for word in case.sign.words) or any(
            isinstance(step, journal.Resized) or mentions(step, ["NodeExpandVolume("])
            for step in steps
        )
        self._disks = Disks(self._words, repr(case.sign.words), sizes_matter=sizes_matter)
        self._calls = [step for step in steps if isinstance(step, Call)]
        self._last_call = _last(steps, Call)
        self._planted_at = self._find_planting()
        self._lines: list[str] = []
        self._directories: list[str] = []
        self._made: set[str] = set()
        self._requests: dict[str, str] = {}
        self._contexts: dict[tuple[str, str], tuple[str, messages.Map]] = {}
        """What a reply has given to a field of later requests, by the volume and the field."""
        self._is_running = False
        self._interrupted: dict[int, journal.StepsEnd] = {}
        self._words.bind(csi.root.path, "KUBELET_ROOT")
        for use in csi.publications:
            self._words.offer(use.target, "target")
            self._words.offer(use.requests.place_to_stage, "staging")

    def _find_planting(self) -> int:
        """Return the step after which the sign's test has a meaning."""
        sign, steps = self._sign, self._steps
        found = [at for at, step in enumerate(steps) if mentions(step, [sign.planted])]
        handles = [word.handle for word in sign.words if isinstance(word, signs.DiskOf)]
        attachings = [
            at
            for at, step in enumerate(steps)
            if isinstance(step, journal.Attached) and step.handle in handles
        ]
        if handles and not attachings:
            raise NoReproducer("Its disk was never attached.")
        if handles and sign.baseline:
            writings = [at for at in found if isinstance(steps[at], _WRITING)]
            return max(attachings + writings)
        if found and isinstance(steps[found[0]], Call):  # It has sent the secret.
            return found[0] - 1
        return max([*found[:1], *attachings[:1], -1])

    def _filled(self, template: str) -> str:
        def word(value: signs.Word) -> str:
            if isinstance(value, signs.DiskOf):
                return self._disks.device(value.handle)
            if isinstance(value, signs.ImageOf):
                return self._disks.contents(value.handle)
            return self._words.word(str(value))

        used = [f"{{{at}}}" in template for at in range(len(self._sign.words))]
        return template.format(
            *(u and word(w) for u, w in zip(used, self._sign.words, strict=True))
        )

    def _add(self, *lines: str) -> None:
        """Directories are made as late as can be, and a parent goes with its child."""
        if lines and (paths := self._directories):
            deepest = [p for p in paths if not any(other.startswith(f"{p}/") for other in paths)]
            self._lines.append(f"mkdir -p {' '.join(map(self._directory, deepest))}")
            self._directories = []
        self._lines += lines

    def _directory(self, path: str) -> str:
        for use in self._csi.publications:
            name = self._words.inside(use.target) if posixpath.dirname(use.target) == path else ""
            if name[1:].isalnum():
                return f'"${{{name[1:]}%/*}}"'
        return self._words.word(path)

    def _baseline(self, place: str) -> None:
        if self._sign.baseline and self._sign.baseline_at == place:
            self._add(self._filled(self._sign.baseline))

    def _start(self) -> None:
        if not self._is_running:
            self._add("start")
            self._baseline("start")
            self._is_running = True

    def _stop(self, stopped: journal.Stopped) -> None:
        if stopped.keeps_socket:  # It must have run, to leave one.
            self._start()
        if self._is_running:
            name = signal.Signals(stopped.signal).name.removeprefix("SIG")
            self._add(f"stop {name}{'' if stopped.keeps_socket else '; rm -f $work/csi.sock'}")
        self._is_running = False

    def _operation(self, operation: op.Operation, at: int) -> None:
        if isinstance(operation, op.Remove):
            self._made = {each for each in self._made if not each.startswith(operation.path)}
            # The kubelet's tidying up matters only if the path is used again.
            stem = operation.path.removesuffix("/mount")
            is_used = any(mentions(step, [stem]) for step in self._steps[at + 1 :])
            is_used = is_used or stem in repr(self._sign.words)
            if operation.path.startswith(self._csi.root.real) and not is_used:
                return
        directory = operations.directory_needed_by(operation)
        is_target = any(directory == use.real_target for use in self._csi.publications)
        is_there = is_target or directory == self._csi.root.path
        if directory and directory not in self._made and not is_there:
            self._made.add(directory)
            self._directories.append(directory)
        if isinstance(operation, op.Remove) and operation.recursive:
            path = self._directory(operation.path)
            self._add(f"rm -df {path}/* {path} 2>/dev/null || :")
        else:
            self._add(*operations.lines(operation, self._words))

    def _invocation(self, call: Call, verb: str) -> str:
        fields = msgspec.to_builtins(call.request)
        method = self._proto.method(type(call.request), fields)
        for field, value in fields.items():
            if isinstance(getattr(call.request, field), dict):  # On the wire, a map has no order.
                fields[field] = dict(sorted(value.items()))
        for field in ("volume_context", "publish_context"):
            name, given = self._contexts.get((call.volume_id, field), ("", {}))
            sent = getattr(call.request, field, None)
            if name and sent is not None and given.items() <= sent.items():
                self._proto.method(type(call.request), {field: {}})
                fields[field] = {k: sent[k] for k in sorted(sent.keys() - given)} | {"": Raw(name)}
        rivals = (history.decoded(end.rival) for end in self._interrupted.values() if end.rival)
        if sum(each.request == call.request for each in (*self._calls, *rivals)) == 1:
            return f"{verb} {method} {self._words.request(fields, len(verb + method) + 2)}"
        text = self._words.request(fields, len("unpublish1="))
        if text not in self._requests or "$disk" in text:  # A disk may have come back as another.
            stem = type(call.request).__name__.removeprefix("Node").removesuffix("Volume").lower()
            number = 1 + sum(name.startswith(stem) for name in self._requests.values())
            self._add(f"{self._requests.setdefault(text, f'{stem}{number}')}={text}")
        return f'{verb} {method} "${self._requests[text]}"'

    def _call(self, call: Call, at: int) -> None:
        self._start()
        if at == self._last_call:
            self._baseline("last-call")
        following = self._steps[at + 1] if at + 1 < len(self._steps) else None
        is_beside_next = isinstance(following, Call) and following.is_joined
        if end := self._interrupted.get(at):
            self._add(
                f"{self._invocation(call, 'call')} & held {faults.occurrence(end, self._guess)}"
            )
            if end.rival:
                rival = self._invocation(history.decoded(end.rival), "call")
                self._add("first=$!", f"{rival} || :", "wait $first || :")
        elif not call.code:
            self._add(f"{self._invocation(call, 'call')} & sleep 2 # It waits for the server.")
        elif call.is_joined or is_beside_next:
            self._add(f'{self._invocation(call, "call")} & callers="$callers $!"')
            self._add(*[] if is_beside_next else ["wait $callers || :; callers="])
        else:
            self._add(self._judged(call, at))
        self._keep_reply(call)

    def _judged(self, call: Call, at: int) -> str:
        """Another plugin may answer otherwise. Then the script ends, if that matters."""
        is_last, is_undoing = at == self._last_call, isinstance(call.request, _UNDOING)
        is_judged = is_last and self._sign in (signs.REFUSED, signs.SILENT)
        is_repeated = call.tries and (
            self._sign == signs.REFUSED if is_judged else call.code == "OK"
        )
        line = self._invocation(call, "retry" if is_repeated else "call")
        if is_judged:
            if is_undoing and call.tries and self._is_inline(call):
                return f"{line} || {{ answered; [ $status != {_NOT_FOUND} ] || status=0; }}"
            return f"{line} || answered"
        if call.code != "OK":
            if is_last and not self._case.is_harm and self._sign != signs.DIED and not call.tries:
                ending = "echo 'The plugin does not refuse that.'; verdict=0; exit"
                return f"if {line}; then {ending}; fi; answered"
            return f"{line} || :"
        if call.tries or at <= self._planted_at:
            return line
        if self._case.is_harm and is_undoing and not self._sign.is_direct:
            return f"{line} || :"
        return f"{line} || refused"

    def _is_inline(self, call: Call) -> bool:
        uses = (use.requests for use in self._csi.publications)
        return any(each.volume_id == call.volume_id and not each.source.handle for each in uses)

    def _keep_reply(self, call: Call) -> None:
        number = len(self._contexts) + 1
        if isinstance(reply := call.reply, messages.Created):
            field, given = "volume_context", reply.volume.volume_context
            identity = r"""$(sed -n 's/^ *"volume_\?[iI]d": "\(.*\)",\?$/\1/p' $work/reply)"""
            self._add(
                f"volume{number}={identity}; context{number}=$(members 'volume_\\?[cC]ontext')"
            )
            self._words.bind(call.volume_id, f"volume{number}")
        elif isinstance(reply, messages.Attached):
            field, given = "publish_context", reply.publish_context
            self._add(f"context{number}=$(members 'publish_\\?[cC]ontext')")
        else:
            return
        self._contexts[call.volume_id, field] = f"context{number}", given

    def _begin_steps(self, at: int) -> None:
        ends = (
            n for n in range(at, len(self._steps)) if isinstance(self._steps[n], journal.StepsEnd)
        )
        end_at = next(ends, len(self._steps))
        for cue in self._steps[at : end_at + 2]:
            if isinstance(cue, journal.Cued):
                self._add(*faults.wrapper(cue, self._guess.run, self._words))
        end = self._steps[end_at] if end_at < len(self._steps) else None
        if isinstance(end, journal.StepsEnd) and end.fault:
            self._start()
            self._add(*faults.injection(end, self._guess, self._words))
            if end.fault in ("kill", "hold"):
                self._interrupted[_last(self._steps, Call, end_at)] = end

    def _step(self, step: Step, at: int) -> None:
        match step:
            case Call():
                self._call(step, at)
            case journal.Stopped():
                self._stop(step)
            case journal.Held(""):
                copy = "unshare --mount tail --pid=$$ -f /dev/null & holder=$!; sleep 0.2"
                self._add(f"{copy} # A container with a private copy of all mounts.")
            case journal.Held(directory):
                hold = "tail --pid=$$ -f /dev/null & holder=$!; cd - >/dev/null"
                self._add(f"cd {self._words.word(directory)}; {hold} # It is busy.")
            case journal.Released():
                self._add("kill $holder; wait $holder 2>/dev/null || :")
            case journal.StepsBegin():
                if self._disks.remedies:
                    remedies = "\n".join([*self._disks.remedies, ": >$work/mend"])
                    self._add(f"cat >$work/mend <<EOF # What ends that.\n{remedies}\nEOF")
                self._begin_steps(at)
            case journal.StepsEnd("kill"):
                self._add("kill -KILL -$plugin $tracer 2>/dev/null || :; wait $! || :")
            case journal.StepsEnd(fault) if fault and not self._guess.has_programs:
                self._add("kill $tracer; wait $tracer || :")
            case journal.ServerTold(order):
                if order not in SERVER_ORDERS:
                    raise NoReproducer("It needs two file servers, of which only one fails.")
                self._add(f'sh -c "$SERVER {SERVER_ORDERS[order]}"')
            case journal.Counted() if at == _last(self._steps, journal.Counted):
                self._baseline("count")
            case journal.Unprintable(why):
                raise NoReproducer(why)
            case _ if isinstance(step, journal.DiskEvent):
                self._add(*self._disks.lines(step))
                if isinstance(step, journal.Mended):
                    self._disks.remedies = []
            case _ if isinstance(step, op.Operation):
                self._operation(step, at)

    def _story(self) -> tuple[list[str], list[str]]:
        """Return what is done, and then what tests for the fault."""
        for at, step in enumerate(self._steps):
            self._step(step, at)
            if at == self._planted_at:
                self._baseline("planted")
        what = shell.quoted(f"{self._sign.what[0].upper()}{self._sign.what[1:]}.")
        test = f"if {self._filled(self._sign.test)}; then fault {what}; fi"
        return _folded(self._lines), [*map(self._filled, self._sign.prepare), test]

    def script(self) -> Script:
        csi, words = self._csi, self._words
        self._proto.method(messages.GetPluginInfo, {})
        story, check = self._story()
        checks_early = self._sign.is_direct and functions.is_called("refused", "\n".join(story))
        # A disk that cannot be read just now has not lost its data.
        mended = ["[ ! -e $work/mend ] || . $work/mend"] if "$work/mend" in "".join(story) else []
        defined = ["\n  ".join(["check() {", *mended, *check]) + "\n}"] if checks_early else []
        story += ["check"] if checks_early else check
        is_interrupted = journal.Stopped(signal.SIGINT, False) in self._steps
        helpers = functions.needed_by(
            [*defined, *story],
            seconds=math.ceil(csi.machine.timeout),
            tries=max([_FEWEST_TRIES, *(call.tries for call in self._calls)]),
            check="check; " if checks_early else "",
            interruptible="env --default-signal " if is_interrupted else "",
            errors="; cat $work/reply >>$work/errors" if "$work/errors" in self._sign.test else "",
        )
        text = "\n".join([*helpers, *story])
        programs = ["grpcurl", "pgrep", *(["strace"] if "strace " in text else [])]
        programs += [*self._disks.programs, *self._sign.programs]
        body = [
            *self._opening(programs, "$SERVER" in text),
            shell.here_document("cat >$work/csi.proto", "\n".join(self._proto.lines())),
            *helpers,
            *defined,
            "",
            "# The steps. Paths and requests are as the kubelet has them.",
            *(f'{name}="{words.inside(path, but=path)}"' for name, path in words.constants.items()),
            *self._leftovers(),
            *own_node.stubs(csi.machine.surroundings.stub),
            *script.setup(csi.machine.surroundings),
            *story,
        ]
        return Script(
            subject.command(csi),
            body,
            self._needs(programs, "$SERVER" in text),
            cleanup="clean_up 2>/dev/null",
            danger="This runs a CSI plugin, which mounts, formats and deletes for real.",
        )

    def _leftovers(self) -> list[str]:
        """An earlier run, with another plugin, may have left files there."""
        paths = [
            f'"${{{name}%/*}}"' if path.endswith("mount") else f'"${name}"'
            for name, path in self._words.constants.items()
        ]
        return (
            [f"rm -rf --one-file-system {' '.join(paths)} # From an earlier run."] if paths else []
        )

    def _opening(self, programs: list[str], has_orders: bool) -> Iterator[str]:
        surroundings = self._csi.machine.surroundings
        wanted = [*self._words.used_secrets, *(["SERVER"] if has_orders else [])]
        yield from script.exports(replace(surroundings, env=(*surroundings.env, *wanted)))
        yield f"hash {shell.words(*programs)}"
        yield "# The steps are at the end. They run in a mount namespace of their own."
        yield (
            '[ "$INSIDE" = $$ ] || { unshare --mount true;'
            ' exec env INSIDE=$$ unshare --mount sh "$0"; }'
        )
        seconds = self._calls[-1].seconds if self._sign == signs.SILENT else surroundings.timeout
        yield f"mount --make-rshared /; work=$(mktemp -d /tmp/csi.XXXXXX); seconds={seconds:g}"
        root = Words({}).word(self._csi.root.path)
        yield f"export CSI_ENDPOINT=unix://$work/csi.sock KUBELET_ROOT={root}"
        yield 'mkdir -p $work/bin $work/look "$KUBELET_ROOT"; trap exit HUP INT TERM'
        loops = "blockdev --setrw $loops; " if self._disks.links or self._csi.disks else ""
        links = "".join(f" {link}" for link in self._disks.links)
        yield (
            f"clean_up() {{ {loops}kill -KILL $(pgrep --ns $$ --nslist mnt | grep -vx $$);"
            f" rm -rf --one-file-system $work{links}; }}"
        )

    def _needs(self, programs: list[str], has_orders: bool) -> str:
        needs = ["root", *programs, *(["loop devices"] if self._csi.disks else [])]
        needs += [f"${name}" for name in self._words.used_secrets]
        if any(supply.protocol for supply in self._csi.plugin.supplies):
            needs.append("the file server that the requests name (it was tried only on a stand-in)")
        if has_orders:
            orders = [s.order for s in self._steps if isinstance(s, journal.ServerTold)]
            verbs = "|".join(dict.fromkeys(SERVER_ORDERS[order] for order in orders))
            needs.append(f"a command `$SERVER {verbs}` that has that server do so")
        return f"{', '.join(needs[:-1])} and {needs[-1]}"
