"""The `mountgate` command. Each subcommand is a module, imported only when it is named.

A larger one is a package, with a module `command`. Such a module has `add_options(parser)`, and
`main(parsed)`, which returns the exit status.
"""

import argparse
import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence

from mountgate import __version__, interrupts
from mountgate.errors import SetupError, UsageError
from mountgate.text import printable

EXIT_STATUS = "exit status: 0 accepted, 1 rejected, 2 wrong usage or input, 3 inconclusive"

_COMMANDS = {
    "reproduce": "show five reported bugs on real mounts, each beside a correct implementation",
    "check": "run the scenarios against a teardown, volume writer, CSI plugin or kubelet",
    "explore": "try random cases, to find failures that the scenarios miss",
    "matrix": "run `check` on other kernels, under QEMU or Vagrant",
    "replay": "mount the volumes of your own manifests, and say what will break",
    "shell": "run one scenario until it fails or ends, then open a shell on its test node",
    "compare": "show several JSON reports side by side, with a row for each scenario",
    "list": "list the scenarios: id, profile, level and what each expects",
    "selfcheck": "test mountgate: check that each scenario catches the deliberate bugs it names",
    "doctor": "say what this machine can run, and how to get the rest",
}
_PORTABLE = ("compare",)
_REPORTS = {"json", "junit", "html", "sarif", "markdown"}


def _give_away_standard_output(parsed: argparse.Namespace) -> None:
    """Give standard output to a report named -. The summary then goes to standard error."""
    dashes = {name for name, value in vars(parsed).items() if value == "-"}
    for name in sorted(dashes & {"baseline", "save"}):
        raise UsageError(f"--{name} cannot be standard output. For a file named -, write ./-")
    if len(reports := sorted(dashes & _REPORTS)) > 1:
        raise UsageError(f"--{reports[0]} and --{reports[1]} cannot both be standard output.")
    for name in reports:
        setattr(parsed, name, f"/dev/fd/{os.dup(1)}")
        os.dup2(2, 1)


def _dispatch(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="mountgate",
        description="Reproduce Kubernetes volume bugs on real mounts, and test your code for them.",
        epilog=EXIT_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"mountgate {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    if not arguments or (name := arguments[0]) not in _COMMANDS:
        parser.parse_args(arguments)
        parser.print_help(sys.stderr)
        return 2
    if name not in _PORTABLE and not {"-h", "--help"} & {*arguments}:
        from mountgate.node.sandbox.privileges import require_linux

        require_linux()
    try:
        os.getcwd()
    except FileNotFoundError:
        raise UsageError("The working directory is gone. Change to one that exists.") from None
    module = importlib.import_module(f"{__package__}.{name}")
    if hasattr(module, "__path__"):
        module = importlib.import_module(f"{module.__name__}.command")
    module.add_options(commands.choices[name])
    parsed = parser.parse_args(arguments)
    _give_away_standard_output(parsed)
    return int(module.main(parsed))


def _complain(message: str, status: int) -> int:
    with contextlib.suppress(OSError):
        print(f"mountgate: {printable(message).rstrip()}", file=sys.stderr, flush=True)
    return status


def _discard_unwritable_output() -> None:
    """Otherwise Python's own last flush would fail as well, and change the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Exit 1 means "rejected", so no trouble of our own may end in it."""
    restore_interrupts = interrupts.allow_only_one()
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return _dispatch(sys.argv[1:] if arguments is None else arguments)
        finally:
            print(end="", flush=True)
    except (UsageError, SetupError) as error:
        message = "\n".join((str(error), *getattr(error, "__notes__", ())))
        return _complain(message, 2 if isinstance(error, UsageError) else 3)
    except KeyboardInterrupt:
        return _complain("interrupted.", 130)
    except BrokenPipeError:
        return 141
    except OSError as error:
        return _complain(f"could not finish: {error}", 3)
    except Exception as error:
        if os.environ.get("MOUNTGATE_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        return _complain(f"internal error: {error!r}. MOUNTGATE_TRACEBACK=1 shows where.", 3)
    finally:
        _discard_unwritable_output()
        restore_interrupts()
