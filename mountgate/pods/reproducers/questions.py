"""Print the end of a script: the lines that tell whether a check holds."""

import errno
import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping

from mountgate.node.sandbox import image
from mountgate.pods.reproducers import checks
from mountgate.pods.reproducers.checks import Check, Content
from mountgate.pods.reproducers.spelling import Paths, Values
from mountgate.pods.reproducers.steps import Place
from mountgate.trial.reproducers import shell
from mountgate.trial.reproducers.script import NoReproducer
from mountgate.trial.reproducers.shell import quoted

IS_UP = 'sh -c "$IS_KUBELET_UP"'

_SOON, _IN_THE_END = "$((4 * WAIT))", "$((12 * WAIT))"
_MOST_QUOTED = 60
_START_ERRORS = "*StartError*|*RunContainerError*|*CreateContainer*Error*|*ContainerCannotRun*"


def inside(place: Place, command: str) -> str:
    return f"kubectl exec {quoted(place.pod)} -c {quoted(place.container)} -- {command}"


def in_shell(place: Place, line: str) -> str:
    word = f'"{line}"' if "'" in line and re.fullmatch(r"[ #%-\[\]-_a-~]*", line) else quoted(line)
    return inside(place, f"sh -c {word}")


class Questions:
    def __init__(self, paths: Paths, values: Values, *, follows_restart: bool) -> None:
        self._paths, self._values, self._follows_restart = paths, values, follows_restart

    def _holds(self, place: Place | None, path: str, content: Content) -> str:
        if content in image.FILES.values():
            raise NoReproducer(f"It needs {path}, which only mountgate's own image has.")
        word = quoted(path) if place else self._paths.word(path)
        if isinstance(content, bool) or not content:
            tests = {True: "[ -e {0} ]", False: "[ ! -e {0} ] && [ ! -L {0} ]"}
            test = tests[content] if isinstance(content, bool) else "[ -f {0} ] && [ ! -s {0} ]"
            return in_shell(place, test.format(word)) if place else test.format(word)
        read = inside(place, f"cat {word}") if place else f"cat {word}"
        return f'[ "$({read} | cksum)" = "$({self._values.command(content)} | cksum)" ]'

    def _described(self, path: str, content: Content) -> str:
        if isinstance(content, bool):
            return f"{path} should {'exist' if content else 'be gone'}"
        literal = self._values.literal(content)
        if literal is None or len(literal) > _MOST_QUOTED:
            return f"{path} should hold its {len(content)} bytes"
        return f"{path} should hold {json.dumps(literal.decode(errors='replace'))}"

    def _all_hold(self, place: Place | None, choice: Mapping[str, Content]) -> str:
        return " &&\n    ".join(self._holds(place, *pair) for pair in choice.items())

    def _soon(self, place: Place | None, test: str, words: str, evidence: str) -> Iterator[str]:
        yield f"is_sound() {{\n    {test}\n}}"
        yield f"if ! within {_SOON} is_sound 2>/dev/null; then"
        if place:
            yield f"    {inside(place, 'ls -d /')} >/dev/null || unsure 'kubectl exec fails.'"
        yield f"    {inside(place, evidence) if place else evidence} || true"
        yield f"    fault {quoted(words)}"
        yield "fi"

    def _listing(self, place: Place | None, path: str) -> str:
        above = posixpath.dirname(path)
        if not place:
            return f"ls -lA {self._paths.word(above)}"
        return f"ls -l {quoted(path)}" if above == "/" else f"ls -lA {quoted(above)}"

    def _shows(self, check: checks.Shows) -> Iterator[str]:
        tests = [self._all_hold(check.place, choice) for choice in check.choices]
        test = "\n    ".join([*(f"{each} && return" for each in tests[:-1]), tests[-1]])
        firsts = [next(iter(choice.items())) for choice in check.choices]
        words = ", or ".join(self._described(*pair) for pair in firsts)
        return self._soon(check.place, test, f"{words}.", self._listing(check.place, firsts[0][0]))

    def _runs(self, place: Place) -> Iterator[str]:
        runs = f"runs {shell.words(*place)}"
        if self._follows_restart:
            yield "has_failed() {  # The next sync may get over it, and then only an event tells."
            yield "    kubectl get events | grep ' Failed .* Error: ' | grep -v ImagePull"
            yield "}"
        else:
            yield f"has_failed() {{ case $status in {_START_ERRORS}) ;; *) false ;; esac; }}"
        yield f"has_settled() {{ {runs} || has_failed; }}"
        yield f"within {_IN_THE_END} has_settled || true"
        yield f"if has_failed || ! {runs}; then"
        yield "    has_failed || kubectl get events | grep FailedMount ||"
        yield '        unsure "The container has neither started nor failed: $status"'
        yield '    fault "The container has failed to start. $status"'
        yield "fi"

    def _in_container(self, check: checks.InPod) -> Iterator[str]:
        place = check.place
        match check:
            case checks.Runs():
                yield from self._runs(place)
            case checks.DoesNotStart():
                yield f"if within {_SOON} runs {shell.words(*place)}; then"
                yield "    fault 'The container should not have been started.'\nfi"
            case checks.HasStatus(_, path, attribute, value):
                letter, text = ("a", f"{value:o}") if attribute == "mode" else ("g", str(value))
                test = f'[ "$({inside(place, f"stat -Lc %{letter} {quoted(path)}")})" = {text} ]'
                words = f"{path} should have the {attribute} {text}."
                yield from self._soon(place, test, words, f"ls -lnL {quoted(path)}")
            case checks.IsMounted(_, path, flags):
                spelt = re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", path)
                test = f"{inside(place, 'cat /proc/mounts')} | grep -F {quoted(f' {spelt} ')}"
                test += "".join(f" | grep -w {flag}" for flag in flags) + " >/dev/null"
                words = f"{path} should have {', '.join(flags) or 'a mount'}."
                evidence = f"cat /proc/mounts | grep -F {quoted(f' {spelt}')}"
                yield from self._soon(place, test, words, evidence)
            case checks.Succeeds(_, line):
                yield f"{inside(place, 'ls -d /')} >/dev/null || unsure 'kubectl exec fails.'"
                yield f"{in_shell(place, line)} || fault 'That command should succeed.'"
            case checks.IsRefused(_, line, name):
                if not hasattr(errno, name):
                    raise NoReproducer(f"The scenario expects {name!r}, which is no errno.")
                error = os.strerror(getattr(errno, name))
                yield f"{inside(place, 'ls -d /')} >/dev/null || unsure 'kubectl exec fails.'"
                yield f"{in_shell(place, line)} 2>&1 | grep {quoted(error)} ||"
                yield f"    fault {quoted(f'That write should fail with: {error}')}"

    def lines(self, check: Check) -> Iterator[str]:
        match check:
            case checks.Shows():
                yield from self._shows(check)
            case checks.NoLongerShows(place, path, data):
                read = inside(place, "ls -d /") + " >/dev/null && " if place else ""
                test, words = f"{read}! {self._holds(place, path, data)}", f"{path} is unchanged."
                yield from self._soon(place, test, words, self._listing(place, path))
            case checks.Stays(path):
                yield f"data={self._paths.word(path)}"
                yield f'if within {_IN_THE_END} test ! -e "$data"; then'
                yield '    fault "The kubelet has deleted $data."\nfi'
            case checks.Goes(path):
                yield f"left={self._paths.word(path)}"
                yield f'if ! within {_IN_THE_END} test ! -e "$left"; then'
                yield f"    {IS_UP} || unsure 'The kubelet is not up.'"
                yield '    grep -F "$left" /proc/mounts || find "$left"'
                yield '    fault "The kubelet has not removed $left."\nfi'
            case checks.IsInNoVolume(data):
                search = f'grep -rlF -e "$({self._values.command(data)})" "$root/pods"'
                words = "The old secret is still there."
                yield from self._soon(None, f"! {search} >/dev/null", words, search)
            case checks.AddsNoMount():
                test, words = '[ "$(mounts | wc -l)" -le "$before" ]', "A restart has added mounts."
                yield from self._soon(None, test, words, "mounts")
            case checks.KubeletLives():
                yield f"is_down() {{ ! {IS_UP}; }}"
                yield f"if within {_SOON} is_down; then"
                yield "    fault 'The kubelet does not stay up. Its log says why.'\nfi"
            case _:
                yield from self._in_container(check)
