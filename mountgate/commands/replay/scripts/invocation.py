"""One program with its arguments, and what that says of the files that it needs and changes."""

import itertools
import posixpath
import re
from typing import NamedTuple

from mountgate.kube.manifest.located import Location

UNKNOWN = "\0"
"""It stands in a word for what only running the script could tell."""
ENTRYPOINT = "image's entrypoint"
SHELL = re.compile(r"(ba|a|da|z|k)?sh")
SHELL_SCRIPT = re.compile(rf"#![^\n]*\b{SHELL.pattern}\b")
LONGEST_SCRIPT = 256 << 10

_INTERPRETER = re.compile(rf"{SHELL.pattern}|python[\d.]*|node|ruby|perl|php|java|source|\.")
_WRAPPERS = ("exec", "env", "tini", "dumb-init", "catatonit", "--")
_CHANGING_USER = ("gosu", "su-exec")
_WRITERS = {
    **dict.fromkeys(("chown", "chgrp", "chmod"), slice(1, None)),
    **dict.fromkeys(("touch", "mkdir", "rm", "rmdir", "tee", "mv"), slice(None)),
    **dict.fromkeys(("cp", "ln", "install", "rsync", "sed", "perl", "yq"), slice(-1, None)),
}
"""For each program, the operands that it changes."""
EDITORS = ("sed", "perl", "yq")
"""They change a file only if told to do so in place."""


class Invocation(NamedTuple):
    words: list[str]
    role: str
    """What a message calls it, such as `command` or `livenessProbe`."""
    place: Location
    is_vital: bool
    """It is certain to be run, and the container fails with it."""
    is_direct: bool
    """No shell starts it."""
    is_root: bool | None = None
    directory: str = ""
    """Where it runs, if that is known."""
    redirections: tuple[str, ...] = ()
    is_sure: bool = True
    """No condition whose outcome is unknown stands before it."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.words[0])

    @property
    def is_first(self) -> bool:
        """Tell whether it comes from what starts the container, and not from a probe or a hook."""
        return self.role in ("command", ENTRYPOINT)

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
        in_place = (re.match(r"-[A-Za-z]*i|--in-?place", word) for word in self.words[1:])
        is_writer = self.name in _WRITERS and (self.name not in EDITORS or any(in_place))
        if not is_writer or "t" in self.options:  # With `-t`, the target comes first.
            return [*self.redirections]
        return [*self.operands[_WRITERS[self.name]], *self.redirections]

    @property
    def is_recursive(self) -> bool:
        return self.name.startswith("ch") and ("R" in self.options or "--recursive" in self.words)

    def wrapped(self) -> "Invocation | None":
        """Return the program that it starts, if that is all that it does."""
        inner = self._replace(is_direct=False, redirections=())
        if self.name in _CHANGING_USER and self.words[2:]:
            return inner._replace(words=self.words[2:], is_root=self.words[1] in ("0", "root"))
        if self.name == "find" and "-exec" in self.words[:-1]:
            program = self.words[self.words.index("-exec") + 1]
            tops = itertools.takewhile(lambda word: word[:1] not in "-!(", self.words[1:])
            if program in ("chown", "chgrp", "chmod") and not {"-prune", "-xdev"} & {*self.words}:
                words = [program, "-R", UNKNOWN, *tops]
                return inner._replace(words=words, is_vital=False)
        for number, word in enumerate(self.words):
            if posixpath.basename(word) not in _WRAPPERS and not re.match(r"\w+=|-[gsv]+$", word):
                return inner._replace(words=self.words[number:]) if number else None
        return None
