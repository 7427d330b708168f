"""The `mountgate` command. Each subcommand's module is imported only when it runs."""

import importlib
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from mountgate.cli.parser import build
from mountgate.errors import SetupError, UsageError

_PORTABLE = ("compare",)


def _give_away_standard_output(options: Namespace) -> None:
    """A report named - gets standard output to itself. The summary then goes to standard error."""
    for name in ("json", "junit", "html"):
        if getattr(options, name, None) == "-":
            setattr(options, name, f"/dev/fd/{os.dup(1)}")
            os.dup2(2, 1)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    _give_away_standard_output(options)
    try:
        if options.command not in _PORTABLE:
            from mountgate.sandbox.privileges import require_linux

            require_linux()
        status: int = importlib.import_module(f"mountgate.cli.{options.command}").main(options)
        sys.stdout.flush()
    except (UsageError, SetupError) as error:
        from mountgate.gate.reports.text import printable

        message = "\n".join((str(error), *getattr(error, "__notes__", ())))
        print(f"mountgate: {printable(message).rstrip()}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3
    except KeyboardInterrupt:
        print("mountgate: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python's last flush would fail as well.
        return 141
    return status
