"""Expand the words of a shell script, as far as its variables are known."""

import re
from collections.abc import Callable

from tree_sitter import Node

from mountgate.commands.replay.scripts.invocation import UNKNOWN

_LONGEST_VALUE = 4096
_MOST_WORDS = 500
_ALL_ARGUMENTS = ('"$@"', '"${@}"', "$@", "${@}")
_EXPANSION = re.compile(r"\$\{?(\w+|#)(?:(:?[-=+?]|#{1,2}|%{1,2})(.*))?\}|\$(\w+|#)", re.DOTALL)
_OF_THE_SHELL = re.compile(r"_|E?UID|PPID|RANDOM|SECONDS|LINENO|IFS|(OLD)?PWD|BASH\w*|OPT\w+")
_WHO = {"$(id -u)": "0", "`id -u`": "0", "$(whoami)": "root", "$UID": "0", "$EUID": "0"}


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class Scope:
    """A shell's variables and arguments."""

    def __init__(self, inherited: Callable[[str], str], arguments: list[str]) -> None:
        """`arguments` start with $0. A last one that is UNKNOWN stands for any number."""
        self.inherited, self.arguments = inherited, arguments
        self.variables: dict[str, str] = {}
        self.is_root: bool | None = None
        self.is_complete = True
        """Nothing that could not be read may have set a variable."""

    def get(self, name: str) -> str:
        is_open = self.arguments[-1:] == [UNKNOWN]
        if name == "#":
            return UNKNOWN if is_open else str(len(self.arguments) - 1)
        if name.isdecimal():
            return next(iter(self.arguments[int(name[:4]) :]), UNKNOWN if is_open else "")
        if name in self.variables:
            return self.variables[name]
        if name == "BASH_SOURCE":
            return self.arguments[0]
        value = UNKNOWN if _OF_THE_SHELL.fullmatch(name) else self.inherited(name)
        return value or ("" if self.is_complete else UNKNOWN)

    def set(self, name: str, value: str) -> None:
        self.variables[name] = value if len(value) <= _LONGEST_VALUE else UNKNOWN

    def words(self, nodes: list[Node]) -> list[str]:
        found = []
        for node in nodes:
            if text_of(node) in _ALL_ARGUMENTS:
                found += self.arguments[1:]
            elif node.type in ("simple_expansion", "expansion"):
                found += self.word(node).split()
            else:
                found.append(self.word(node))
            if len(found) > _MOST_WORDS:
                return [*found[:_MOST_WORDS], UNKNOWN]
        return found

    def word(self, node: Node) -> str:
        text = text_of(node)
        if text in _WHO:
            return UNKNOWN if self.is_root is None else _WHO[text] if self.is_root else "65533"
        match node.type:
            case "raw_string":
                return text[1:-1]
            case "string_content":
                return re.sub(r'\\([$`"\\])', r"\1", text)
            case "simple_expansion" | "expansion":
                return self._expansion(node, text.strip())
            case "string" | "concatenation" | "command_name":
                return "".join(map(self.word, node.named_children))
        return UNKNOWN if node.named_children else re.sub(r"\\(.)", r"\1", text)

    def _expansion(self, node: Node, text: str) -> str:
        if part := re.fullmatch(r"\$\{(\w+):(\d{1,4}):(\d{1,4})\}", text):
            whole = self.get(part[1])
            return UNKNOWN if UNKNOWN in whole else whole[int(part[2]) :][: int(part[3])]
        if indirect := re.fullmatch(r"\$\{!(\w+)(:?-)?\}", text):
            name = self.get(indirect[1])
            return self.get(name) if re.fullmatch(r"\w+", name) else UNKNOWN
        if upper := re.fullmatch(r"\$\{(\w+)\^\^\}", text):
            return self.get(upper[1]).upper()
        if not (match := _EXPANSION.fullmatch(text)):
            return UNKNOWN
        name, operator = match[1] or match[4], (match[2] or "").lstrip(":")
        value = self.get(name)
        if not operator or operator == "?" or value == UNKNOWN:
            return value
        other = "".join(map(self.word, node.named_children[1:]))
        if operator == "+":
            return other if value else ""
        if operator in "-=":
            if operator == "=" and not value:
                self.set(name, other)
            return value or other
        if re.search(r"[*?[$\0]", other + value):
            return UNKNOWN
        return value.removeprefix(other) if "#" in operator else value.removesuffix(other)
