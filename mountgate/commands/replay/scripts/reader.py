"""Follow a command through its wrappers, scripts, functions and branches, to what it starts."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, zip_longest
from typing import NamedTuple, Protocol

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from mountgate.commands.replay.scripts import conditions
from mountgate.commands.replay.scripts.conditions import FILE_TESTS, Found
from mountgate.commands.replay.scripts.invocation import (
    LONGEST_SCRIPT,
    SHELL,
    SHELL_SCRIPT,
    UNKNOWN,
    Invocation,
)
from mountgate.commands.replay.scripts.words import Scope, text_of

_MOST_STEPS = 100_000
"""Statements and words that are read for one container."""
_DEEPEST_CALL = 8
_SIMPLE = ("command", "pipeline", "redirected_statement", "variable_assignment", "comment")
_EXPANDED = ("command", "test_command", "variable_assignment")
_ENDING_CERTAINTY = ("exit", "exec", "trap", "cd", "set", "eval", "return")


class ScriptContext(Protocol):
    """What a container's scripts would find."""

    def variable(self, name: str) -> str: ...

    def look(self, path: str) -> Found: ...

    def script(self, word: str, directory: str) -> tuple[str, str] | None:
        """Return the path and the text of the file that a command's word names."""


class _Leave(Exception):
    """`exit`, `return`, `break` or `continue`."""


class _Reach(NamedTuple):
    is_vital: bool = False
    is_tolerated: bool = False
    """The script tests whether it fails."""
    is_sure: bool = True
    redirections: tuple[str, ...] = ()

    @property
    def inner(self) -> "_Reach":
        return _Reach(False, self.is_tolerated, self.is_sure)

    @property
    def tested(self) -> "_Reach":
        return _Reach(False, True, self.is_sure)


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> Node:
    parser = Parser(Language(tree_sitter_bash.language()))
    return parser.parse(text.encode(errors="replace")[:LONGEST_SCRIPT]).root_node


class Reader:
    def __init__(self, context: ScriptContext) -> None:
        self.context = context
        self.runs: list[Invocation] = []
        self.texts: dict[str, str] = {}
        """The script files that were read."""
        self.tested: set[str] = set()
        """The paths that a script looks at before it uses them."""
        self.steps = self.depth = 0

    def read(self, run: Invocation) -> None:
        with contextlib.suppress(RecursionError):  # What was found until then still holds.
            self.start(run, self.context.variable)

    def may_read(self, steps: int) -> bool:
        self.steps += steps
        return self.steps <= _MOST_STEPS

    def start(self, run: Invocation, variable: Callable[[str], str]) -> None:
        if not self.may_read(len(run.words)):
            return
        self.runs.append(run)
        scripts = [word for word in run.operands if word not in ("pipefail", "errexit")]
        is_shell = SHELL.fullmatch(run.name)
        if inner := run.wrapped():
            self.start(inner, variable)
        elif is_shell and "c" in run.options and scripts:
            arguments = run.words[run.words.index(scripts[0]) + 1 :] or [run.name]
            _Shell(self, run, Scope(variable, arguments)).run(scripts[0])
        elif (word := run.script if is_shell else run.words[0]) and (file := self.file(word, run)):
            path, text = file
            if is_shell or SHELL_SCRIPT.match(text):
                self.texts[path] = text
                arguments = [path, *run.words[run.words.index(word) + 1 :]]
                own = run._replace(role=f"script {path}", is_vital=False)
                _Shell(self, own, Scope(variable, arguments)).run(text)

    def file(self, word: str, run: Invocation) -> tuple[str, str] | None:
        return self.context.script(word, run.directory) if self.depth < _DEEPEST_CALL else None

    @contextlib.contextmanager
    def deeper(self, left_by: Sequence[str]) -> Iterator[None]:
        self.depth += 1
        try:
            yield
        except _Leave as leaving:
            if leaving.args[0] not in left_by:
                raise
        finally:
            self.depth -= 1


class _Shell:
    def __init__(self, reader: Reader, started_as: Invocation, scope: Scope) -> None:
        self._reader, self._own, self._scope = reader, started_as, scope
        self._functions: dict[str, Node] = {}
        scope.is_root = started_as.is_root

    def run(self, text: str) -> None:
        """Only a command in the straight line at the top can be vital."""
        top, own = _parsed(text), self._own
        is_understood = not top.has_error and len(text) < LONGEST_SCRIPT
        parts = [each for each in top.children if each.type not in ("comment", ";")]
        is_straight, stops_at_errors = own.is_vital and is_understood, "e" in own.options
        with self._reader.deeper(("exit", "return", "break", "continue")):
            for node, after in zip_longest(parts, parts[1:]):
                start = " ".join(text_of(node).split(maxsplit=2)[:2])
                first, is_awaited = start.partition(" ")[0], not (after and after.type == "&")
                is_simple = node.type in _SIMPLE and is_awaited
                decides = not after or first == "exec" or (is_simple and stops_at_errors)
                is_vital = is_straight and is_awaited and decides
                self._statement(node, _Reach(is_vital, is_sure=own.is_sure and is_understood))
                if re.match(r"set -\w*e", start):
                    stops_at_errors = True
                elif not is_simple or first in (*_ENDING_CERTAINTY, *self._functions):
                    is_straight = False

    def _all(self, nodes: Sequence[Node], reach: _Reach) -> bool | None:
        statuses = [self._statement(node, reach) for node in nodes if node.type != "comment"]
        return statuses[-1] if statuses else True

    def _if(self, truth: bool | None, nodes: Sequence[Node], reach: _Reach) -> bool | None:
        """Read a branch. If it may not be taken, what it has changed is unknown afterwards."""
        if truth is not None:
            return self._all(nodes, reach) if truth else None
        scope, status = self._scope, None
        before, arguments = dict(scope.variables), scope.arguments
        try:
            status = self._all(nodes, reach._replace(is_sure=False))
        except _Leave:
            scope.variables, scope.arguments = before, arguments
        for name, value in scope.variables.items():
            scope.variables[name] = value if before.get(name) == value else UNKNOWN
        if scope.arguments != arguments:
            scope.arguments = [arguments[0], UNKNOWN]
        return status

    def _statement(self, node: Node, reach: _Reach) -> bool | None:
        """Return whether it succeeds."""
        length = node.end_byte - node.start_byte if node.type in _EXPANDED else 0
        if not self._reader.may_read(1 + node.child_count + length // 100):
            raise _Leave("exit")
        if not (children := node.named_children):
            return None
        match node.type:
            case "command":
                return self._command(node, reach)
            case "redirected_statement":
                return self._redirected(node, reach)
            case "list":
                return self._list(node, reach)
            case "pipeline":
                self._if(None, children[:-1], reach.inner)
                self._statement(children[-1], reach)
            case "test_command":
                return self._test([*conditions.tokens(node, self._scope)])
            case "negated_command":
                return conditions.negated(self._all(children, reach.tested))
            case "compound_statement" | "do_group":
                return self._all(children, reach.inner)
            case "subshell":
                self._if(None, children, reach.inner)
            case "if_statement":
                self._branches(node.children, reach.inner)
            case "case_statement":
                self._case(self._scope.word(children[0]), children[1:], reach.inner)
            case "for_statement" | "while_statement":
                self._loop(node, reach.inner)
            case "function_definition":
                self._functions[text_of(children[0])] = node.child_by_field_name("body") or node
            case "variable_assignment":
                is_plain = children[1:] and node.children[1].type == "="
                value = self._scope.word(children[1]) if is_plain else UNKNOWN
                self._scope.set(text_of(children[0]), value if children[1:] else "")
            case "declaration_command" | "variable_assignments":
                self._all(children, reach.inner)
            case "unset_command":
                self._scope.variables |= dict.fromkeys(map(text_of, children), "")
        return None

    def _test(self, words: list[str]) -> bool | None:
        self._reader.tested.update(path for test, path in pairwise(words) if test in FILE_TESTS)
        return conditions.holds(words, self._reader.context.look)

    def _list(self, node: Node, reach: _Reach) -> bool | None:
        left, right = node.named_children[0], node.named_children[-1]
        if "||" in (child.type for child in node.children):
            first = self._statement(left, reach.tested)
            second = self._if(conditions.negated(first), [right], reach._replace(is_vital=False))
            return conditions.either((first, second))
        first = self._statement(left, reach._replace(redirections=()))
        # After a test, the right side is a branch. After a command, it is what comes next.
        is_next = first is None and not re.search(r"^(!|\[|test |grep )|&& *\[", text_of(left))
        second = self._if(
            is_next or first, [right], reach if is_next else reach._replace(is_vital=False)
        )
        return conditions.both((first, second))

    def _branches(self, parts: list[Node], reach: _Reach) -> None:
        """Read the parts of an `if`, with its `elif` and `else` clauses."""
        clauses = [parts, *(each.children for each in parts if each.type.endswith("_clause"))]
        is_taken: bool | None = False
        for clause in clauses:
            then = next((n for n, each in enumerate(clause) if each.type == "then"), 0)
            truth = self._all([each for each in clause[:then] if each.is_named], reach.tested)
            body = [each for each in clause[then:] if each.is_named]
            body = [each for each in body if not each.type.endswith("_clause")]
            self._if(conditions.both((conditions.negated(is_taken), truth)), body, reach)
            if is_taken := conditions.either((is_taken, truth)):
                return

    def _case(self, value: str, items: list[Node], reach: _Reach) -> None:
        is_taken: bool | None = False
        for item in items:
            patterns = {*item.children_by_field_name("value")}
            found = (conditions.matches(value, self._scope.word(each)) for each in patterns)
            truth = conditions.either(found)
            body = [each for each in item.named_children if each not in patterns]
            self._if(conditions.both((conditions.negated(is_taken), truth)), body, reach)
            is_taken = conditions.either((is_taken, truth))

    def _loop(self, node: Node, reach: _Reach) -> None:
        body, variable = node.children_by_field_name("body"), node.child_by_field_name("variable")
        self._all(node.children_by_field_name("condition"), reach.tested)
        values = self._scope.words(node.children_by_field_name("value"))
        with self._reader.deeper(("break",)):
            for value in values or [UNKNOWN]:
                if variable:
                    self._scope.set(text_of(variable), value)
                with self._reader.deeper(("continue",)):
                    self._if(UNKNOWN not in value or None, body, reach)

    def _targets(self, node: Node) -> Iterator[str]:
        for redirect in node.children_by_field_name("redirect"):
            yield from self._targets(redirect)
            if {">", ">>", ">|", "&>", "&>>"} & {each.type for each in redirect.children}:
                yield from map(self._scope.word, redirect.children_by_field_name("destination")[:1])

    def _redirected(self, node: Node, reach: _Reach) -> bool | None:
        targets, body = (
            (*self._targets(node), *reach.redirections),
            node.child_by_field_name("body"),
        )
        if body and body.type in ("command", "list", "pipeline"):
            is_literal = not any("$" in text_of(each) for each in node.named_children[1:])
            is_vital = reach.is_vital and is_literal
            return self._statement(body, reach._replace(is_vital=is_vital, redirections=targets))
        self._start([":"], reach.inner._replace(redirections=targets))
        return body and self._statement(body, reach.inner)

    def _command(self, node: Node, reach: _Reach) -> bool | None:
        scope, written = self._scope, node.children_by_field_name("name")
        written = [*(each.named_children[0] for each in written if each.named_children)]
        words = scope.words([*written, *node.children_by_field_name("argument")])
        is_literal = "$" not in text_of(node)
        reach = reach._replace(is_vital=reach.is_vital and is_literal)
        match words:
            case []:
                return None
            case ["exit" | "return" | "break" | "continue" as how, *_]:
                raise _Leave(how)
            case ["true" | "false" as truth]:
                return truth == "true"
            case ["test", *rest] | ["[", *rest, "]"]:
                return self._test(rest)
            case ["set", "--", *rest]:
                scope.arguments = [scope.arguments[0], *rest]
            case ["shift", *count]:
                is_known = not count and scope.arguments[1:] != [UNKNOWN]
                scope.arguments = [
                    scope.arguments[0],
                    *(scope.arguments[2:] if is_known else UNKNOWN),
                ]
            case ["read" | "getopts" | "mapfile", *names] | ["printf", "-v", *names]:
                scope.variables |= dict.fromkeys(names, UNKNOWN)
            case ["cd" | "pushd" | "popd", *_]:
                self._own = self._own._replace(directory="")
            case ["eval", *_]:
                scope.is_complete = False
            case [name, *arguments] if name in self._functions:
                self._call(partial(self._statement, self._functions[name], reach.inner), arguments)
            case _:
                self._start(words, reach)
        return None

    def _call(self, body: Callable[[], object], arguments: list[str]) -> None:
        outer = self._scope.arguments
        self._scope.arguments = [outer[0], *arguments]
        try:
            with self._reader.deeper(("return",)):
                if self._reader.depth < 2 * _DEEPEST_CALL:
                    body()
        finally:
            self._scope.arguments = outer

    def _start(self, words: list[str], reach: _Reach) -> None:
        run = self._own._replace(
            words=words,
            is_vital=reach.is_vital,
            is_direct=False,
            redirections=reach.redirections,
            is_sure=reach.is_sure,
        )
        if not reach.is_tolerated:
            self._reader.start(run, self._scope.get)
        if words[0] in (".", "source") and words[1:]:
            self._source(words[1], reach.inner)
        elif words[0] == "exec" and words[1:]:
            raise _Leave("exit")

    def _source(self, word: str, reach: _Reach) -> None:
        if file := self._reader.file(word, self._own):
            self._reader.texts[file[0]] = file[1]
            statements = _parsed(file[1]).named_children
            self._call(partial(self._all, statements, reach), self._scope.arguments[1:])
        else:
            self._scope.is_complete = False
