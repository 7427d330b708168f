"""Read what a container runs, and which paths it names. Nothing is ever run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from mountgate.commands.replay.paths import normal
from mountgate.kube.manifest.located import Fields, Location

_SHELL = re.compile(r"(ba|a|da|z|k)?sh")
_INTERPRETER = re.compile(rf"{_SHELL.pattern}|python[\d.]*|node|ruby|perl|php|java|source|\.")
_WRAPPERS = ("exec", "env", "tini", "dumb-init", "--", "then", "else", "do", "{")
_OPERATORS = "();<>|&\n"
_BRANCHING = {"if", "for", "while", "until", "case", "exit", "exec", "trap", "cd", "{", "set"}
_PATH = r"/[\w.@+/-]{1,4000}"
_PROBES = ("startupProbe", "livenessProbe", "readinessProbe")
_LONGEST_SCRIPT = 1 << 16
_WRITERS = {
    **dict.fromkeys(("chown", "chgrp", "chmod"), slice(1, None)),
    **dict.fromkeys(("touch", "mkdir", "rm", "tee", "mv"), slice(None)),
    **dict.fromkeys(("cp", "ln", "sed"), slice(-1, None)),
}
"""For each program, the operands that it changes."""


class Invocation(NamedTuple):
    """One program with its arguments."""

    words: list[str]
    role: str
    place: Location
    is_vital: bool
    """It is certain to be run, and the container fails with it."""
    is_direct: bool
    """No shell starts it."""
    redirections: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return posixpath.basename(self.words[0])

    @property
    def options(self) -> str:
        """The letters of its short options."""
        return "".join(word[1:] for word in self.words[1:] if re.fullmatch(r"-[A-Za-z]+", word))

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-")]

    @property
    def script(self) -> str | None:
        """The file that it interprets."""
        if not _INTERPRETER.fullmatch(self.name) or not self.operands:
            return None
        options = self.words[1 : self.words.index(self.operands[0], 1)]
        if self.name == "java":
            return self.operands[0] if options[-1:] == ["-jar"] else None
        is_plain = all(re.fullmatch(r"-[euxvl]+", option) for option in options)
        return self.operands[0] if is_plain else None

    @property
    def changed(self) -> list[str]:
        """The paths that it writes to."""
        if self.name not in _WRITERS or (self.name == "sed" and "i" not in self.options):
            return [*self.redirections]
        return [*self.operands[_WRITERS[self.name]], *self.redirections]


def _unwrapped(words: list[str]) -> list[str]:
    for number, word in enumerate(words):
        if posixpath.basename(word) not in _WRAPPERS and not re.match(r"\w+=", word):
            return words[number:]
    return []


def _statements(script: str) -> Iterator[tuple[list[str], list[str], str]]:
    """Yield each simple command's words, the files that it redirects to, and what ends it."""
    text = re.sub(r"(?m)(^|[ \t])#.*|\\\n", "", script[:_LONGEST_SCRIPT].partition("<<")[0]).strip()
    tokens = shlex.shlex(text, posix=True, punctuation_chars=_OPERATORS)
    tokens.whitespace, tokens.commenters, tokens.whitespace_split = " \t\r", "", True
    words, files = list[str](), list[str]()
    try:
        for token in tokens:
            if not token or token.strip(_OPERATORS):
                words.append(token)
            elif {"<", ">"} & {*token}:
                target = next(tokens, "")
                if ">" in token:
                    files.append(target)
            else:
                yield words, files, token.strip("\n") or ";"
                words, files = [], []
    except ValueError:  # Its quotes are beyond this reader.
        yield [], [], "("
    else:
        yield words, files, "" if len(script) <= _LONGEST_SCRIPT and "<<" not in script else "("


def _of_script(script: str, shell: Invocation) -> Iterator[Invocation]:
    statements = [*_statements(script)]
    stops_at_errors, is_straight, before = "e" in shell.options, True, ";"
    last_start = max((n for n, each in enumerate(statements[:-1]) if each[2] == ";"), default=-1)
    has_fallback = any(end == "||" for *_, end in statements)
    depth = 0  # In brackets may stand an array, and before one a pattern.
    for number, (words, files, end) in enumerate(statements):
        is_command = not depth and ")" not in end and "||" not in (before, end)
        depth = max(0, depth + end.count("(") - end.count(")"))
        is_last = number > last_start and not has_fallback
        decides = is_last or (stops_at_errors and end == ";") or words[:1] == ["exec"]
        is_vital = shell.is_vital and is_straight and decides and end in ("", ";", "&&")
        if is_command and (plain := _unwrapped(words)):
            yield Invocation(plain, shell.role, shell.place, is_vital, False, tuple(files))
        goes_straight_on = end in (";", "|") or (end == "&&" and is_last)
        if words[:1] == ["set"] and re.match(r"-\w*e", "".join(words[1:2])):
            stops_at_errors = True
        elif _BRANCHING.intersection(words[:1]) or not goes_straight_on:
            is_straight = False
        before = end


def _started_by(run: Invocation) -> Iterator[Invocation]:
    """Yield a program, what it starts if it is a wrapper, and what its script runs."""
    yield run
    if (words := _unwrapped(run.words)) and words != run.words:
        run = run._replace(words=words, is_direct=False)
        yield run
    scripts = [word for word in run.operands if word not in ("pipefail", "errexit")]
    if _SHELL.fullmatch(run.name) and "c" in run.options and scripts:
        yield from _of_script(scripts[0], run)


class Commands:
    def __init__(self, container: Fields) -> None:
        self._container = container
        self._arguments = [*map(str, container.listed("command") + container.listed("args"))]
        given = [*self._given()]
        self.runs = [run for each in given for run in _started_by(each)]
        values = (str(each.get("value", "")) for each in container.mappings("env"))
        self._texts = [*self._arguments, *values, *(word for run in given for word in run.words)]

    def _given(self) -> Iterator[Invocation]:
        container = self._container
        if container.listed("command"):
            yield Invocation(self._arguments, "command", container.at("command"), True, True)
        hooks = {hook: container.peek("lifecycle", hook) for hook in ("postStart", "preStop")}
        for role, holder in (hooks | {probe: container.peek(probe) for probe in _PROBES}).items():
            if words := [*map(str, holder.peek("exec").listed("command"))]:
                yield Invocation(words, role, holder.place, role != "preStop", True)

    @cached_property
    def mentioned(self) -> set[str]:
        """Every absolute path in its commands, arguments and variables."""
        found = re.findall(rf"(?<![\w.}})/]){_PATH}", "\n".join(self._texts))
        return {*map(normal, found)}

    @cached_property
    def settings(self) -> list[str]:
        """The paths that are a whole argument, or the whole value of an option or a variable."""
        found = (re.fullmatch(rf"(?:--?[\w.-]+[= ])?({_PATH})", text) for text in self._texts)
        return [*dict.fromkeys(normal(match[1]) for match in found if match)]

    @cached_property
    def tested(self) -> set[str]:
        """The paths that a script looks for before it uses them."""
        found = re.findall(
            rf"(?:\[|test|!|-[ao]) +-[defrsx] +[\"']?({_PATH})", "\n".join(self._texts)
        )
        return {*map(normal, found)}

    def has_word(self, word: str) -> bool:
        return any(word in text for text in self._texts)

    def path_of(self, word: str, run: Invocation) -> str | None:
        """Return the path that a word stands for, if that takes no shell to know."""
        directory = str(self._container.get("workingDir", ""))
        if not word.startswith("/") and directory.startswith("/") and run.is_vital:
            word = f"{directory}/{word}"
        return normal(word) if re.fullmatch(_PATH, word) else None
