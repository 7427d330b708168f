"""Read a program's output for what it lacks, in the words of shells, Python, Go and Ansible."""

import re
from collections.abc import Iterator

_PROGRAM = r"[\w./+@-]+"
_MISSING = [
    # It may follow a prompt that has no newline.
    rf"(?:: line \d+|: \d+)(?:: (?:exec|eval|\S+\.sh))?: ({_PROGRAM}): (?:command )?not found",
    rf"\b(?:sudo|nohup|bash|sh): ({_PROGRAM}): (?:command )?not found",
    rf"command not found: ({_PROGRAM})",
    rf": line \d+: (/(?:\S+/)?s?bin/{_PROGRAM}): No such file or directory",
    r"^(?:\S*/)?(?:env|xargs|timeout|nohup|nice|find): (?:failed to run command )?"
    r"['\u2018]?([\w.+@-]+)['\u2019]?: No such file or directory",
    rf'exec: \\?"({_PROGRAM})\\?": executable file not found',
    r"in _execute_child\n(?:.*\n){0,4}?FileNotFoundError: .* directory: '([^']+)'",
    rf"Failed to find required executable \\?\"?({_PROGRAM})",
    rf"which: no ({_PROGRAM}) in ",
]
_DEMANDED = [
    r"\b([a-z][\w.+-]+)['\"`]? (?:is )?(?:required|not installed|not found in \$?PATH)",
    r"\b([a-z][\w.+-]+)['\"`]? (?:command |binary |executable )?(?:is missing|not found)",
    r"(?:[Cc]ould not|[Cc]annot|[Uu]nable to) find ['\"`]?([a-z][\w.+-]+)",
    r"(?:[Pp]lease install|[Rr]equires) ['\"`]?([a-z][\w.+-]+)",
]
_QUESTION = re.compile(
    r"[\[(]\s*y(es)?\s*[/|]\s*no?\s*[\])]|are you sure|do you (really )?(want|wish)"
    r"|(continue|proceed)\s*\?|press (enter|return|any key)|type ['\"]?yes|EOFError: EOF when"
    r"|waiting for (user )?input|not waiting for response to prompt",
    re.IGNORECASE,
)
_SYNTAX = re.compile(
    r"syntax ?error|IndentationError|TabError|bad substitution|illegal option -o \w"
    r"|\[\[: not found|\b(source|declare|function|shopt|pushd|mapfile): not found"
    r"|unexpected (EOF|end of file) while|ERROR! (We were unable to read|conflicting action)"
    r"|YAML parsing failed|is not a valid attribute for a|couldn't resolve module",
    re.IGNORECASE,
)
_UNSET = re.compile(
    r"\b([A-Za-z_]\w*): (?:unbound variable|parameter (?:null or )?not set)"
    r"|^KeyError: '([A-Z][A-Z0-9_]+)'"
    r"|\b([A-Z][A-Z0-9_]{2,})\b (?:environment variable )?(?:is not set|must be set|is unset)",
    re.MULTILINE,
)
_SHELL_WORDS = {"source", "declare", "function", "shopt", "pushd", "popd", "mapfile", "readarray"}

_OTHERS = {
    r"(\\r|\r|\^M)['\u2019]?: .*(not found|No such file|bad interp)|Illegal option -\r?$": (
        "It seems to have Windows line ends. Remove them: sed -i 's/\\r$//' FILE"
    ),
    r"/dev/tty\b|not a (tty|terminal)|a terminal is required": (
        "It wants a terminal, and the node has none. Pass its own flag for unattended runs."
    ),
    r"network is unreachable|could not resolve|name resolution|no such host"
    r"|connection to the server .* was refused|UNREACHABLE!": (
        "It calls a server, and the node has only loopback. Name the program that calls it in "
        "--stub, or start a stand-in with --setup-cmd. Ansible needs `--connection local`."
    ),
    r"cannot connect to the docker daemon"
    r"|(connect|dial)\b.*(containerd|crio|docker)\.sock"
    r"|failed to connect to bus|cannot communicate with server": (
        "It calls a daemon, and none runs in the node. Name the program that calls it in --stub."
    ),
    r"ModuleNotFoundError|error while loading shared libraries|Can't locate \S+ in @INC": (
        "A library is missing. Install it here, or pass the variable that leads to it with --env."
    ),
    r"^\S+: (line )?\d+: \S+: Permission denied|exec format error|bad interpreter"
    r"|required file not found": (
        "A file cannot be run. Check its first line and its mode (chmod +x), or name its "
        "interpreter in the command."
    ),
    r"^\s*usage:|unknown (flag|option|command)|unrecognized (option|argument)": (
        "It does not accept its arguments. Give it the ones that you would on a real node."
    ),
    r"(can't|cannot) open [^\n]*No such file|: line \d+: \S+: No such file"
    r"|could not be found|is not installed|nothing to (do|uninstall)": (
        "It misses something that an installation would have left. Put that in place with "
        "--setup-cmd."
    ),
}


def line_with(pattern: re.Pattern[str], output: str) -> str:
    """Return the first line that matches, or the part of it around the match."""
    if not (match := pattern.search(output)):
        return ""
    start = max(output.rfind("\n", 0, match.start()) + 1, match.start() - 120)
    return output[start : match.end() + 80].partition("\n")[0].strip()


def _names(patterns: list[str], output: str) -> list[str]:
    found = (match for each in patterns for match in re.finditer(each, output, re.MULTILINE))
    names = (match[1] for match in sorted(found, key=re.Match.start))
    return [name for name in dict.fromkeys(names) if name not in _SHELL_WORDS]


def missing_programs(output: str) -> list[str]:
    """Return those that could not be started, by name or by path."""
    return _names(_MISSING, output)


def demanded_programs(output: str) -> list[str]:
    """Return what may be programs that it has looked for by itself. These are only guesses."""
    return _names(_DEMANDED, output)


def question(output: str) -> str:
    return line_with(_QUESTION, output)


def syntax_error(output: str) -> str:
    return line_with(_SYNTAX, output)


def other_advice(output: str) -> Iterator[str]:
    """Yield advice that cannot be tried out, each with the line that has led to it."""
    if unset := _UNSET.search(output):
        name = next(filter(None, unset.groups()))
        yield (
            f"It needs ${name}, and gets only $PATH, $HOME and $KUBELET_ROOT of your variables. "
            f"Pass --env {name}=VALUE."
        )
    for pattern, advice in _OTHERS.items():
        if line := line_with(re.compile(pattern, re.IGNORECASE | re.MULTILINE), output):
            yield f"It printed `{line}`. {advice}"
