"""mountgate check"""

from argparse import Namespace

from mountgate.errors import SetupError
from mountgate.gate import options as gate_options
from mountgate.gate import runner
from mountgate.gate.reports import terminal
from mountgate.gate.reports.progress import LiveProgress


def main(options: Namespace) -> int:
    arguments = gate_options.as_arguments(options, gate_options.GROUPS.values())
    arguments += runner.selection(options.keyword, options.workers, options.tx)
    status, _, judge = runner.run(arguments, [LiveProgress()])
    if judge is None or judge.report is None:
        raise SetupError("The run ended without a verdict.")
    terminal.show(terminal.console(), judge.report)
    if judge.failure:
        raise judge.failure
    return status
