"""Every subcommand and its options."""

import argparse
from collections.abc import Mapping

from mountgate import __version__
from mountgate.gate import options
from mountgate.gate.options import Table

_EXIT_CODES = "exit status: 0 accepted, 1 rejected, 2 wrong usage or input, 3 inconclusive"


def _workers(text: str) -> str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number or `auto`, got {text!r}")
    return text


KEYWORD: Table = {
    "-k": {
        "dest": "keyword",
        "metavar": "EXPR",
        "default": "",
        "help": "only scenarios whose id or profile matches, as in 'nested and not busy'",
    }
}
SELECTION: Table = KEYWORD | {
    "-n": {"dest": "workers", "metavar": "N", "type": _workers, "help": "run N at once, or `auto`"}
}
REMOTE: Table = {
    "--tx": {"metavar": "SPEC", "action": "append", "default": [], "help": "an xdist remote worker"}
}
MATRIX: Table = {
    "rows": {
        "metavar": "ROW",
        "nargs": "*",
        "help": "default: every row, unless --kernel is given",
    },
    "--matrix": {"metavar": "FILE", "help": "your own rows, in place of vm/matrix.yaml"},
    "--kernel": {
        "dest": "kernels",
        "metavar": "BZIMAGE",
        "action": "append",
        "default": [],
        "help": "add a QEMU row with this kernel",
    },
    "--with": {
        "dest": "carried",
        "metavar": "PATH",
        "action": "append",
        "default": [],
        "help": "carry a file or a directory into the guests",
    },
    "--removal": {
        "choices": ("busy", "detaches"),
        "help": "what --kernel or --box-kernel is expected to do when a mount point is removed",
    },
    "--provider": {"choices": ("libvirt", "virtualbox"), "help": "for Vagrant rows"},
    "--box-url": {"metavar": "URL", "help": "another box for the one Vagrant row that is named"},
    "--box-kernel": {"metavar": "BZIMAGE", "help": "build that row's box here, around this kernel"},
    "--accel": {"choices": ("auto", "kvm", "tcg"), "default": "auto", "help": "tcg is emulation"},
    "--jobs": {"metavar": "N", "type": options.count, "help": "rows at once"},
    "--deadline": {
        "metavar": "SECONDS",
        "type": options.seconds,
        "default": 7200,
        "help": "for one row (default: 7200)",
    },
}
# An emulated guest is some twenty times slower than its host.
SLOW: Table = {
    "--timeout": options.SURROUNDINGS["--timeout"]
    | {"default": 300.0, "help": "for one operation (default: 300)"}
}
REPLAY: Table = {
    "files": {
        "metavar": "FILE",
        "nargs": "+",
        "help": "YAML or JSON, a directory, or - for standard input",
    },
    "--fail-on-warning": {"action": "store_true", "help": "exit 1 for warnings too"},
    "--github": {"action": "store_true", "help": "also print GitHub annotations"},
    "--cycles": options.SURROUNDINGS["--cycles"] | {"help": "syncs before the update (default: 3)"},
}
WHOLE_NODE: Table = {
    flag: spec
    for flag, spec in (options.WHO | options.SURROUNDINGS).items()
    if flag not in ("--teardown-cmd", "--writer-cmd", "--features", "--teardown-scope", "--cycles")
} | {"--sut": options.WHO["--sut"] | {"help": "kubernetes-1.34, kubelet-1.9 or reference"}}
JSON: Table = {"--json": options.REPORTS["--json"]}
WHO = {
    title: table
    for title, table in options.GROUPS.items()
    if table in (options.WHO, options.SURROUNDINGS)
}


def build() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mountgate",
        description="Reproduce Kubernetes volume bugs on real mounts, and judge implementations.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"mountgate {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(
        name: str, summary: str, own: Table, groups: Mapping[str, Table] = {}, epilog: str = ""
    ) -> None:
        child = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        for title, table in {"": own, **groups}.items():
            group = child.add_argument_group(title) if title else child
            for flag, spec in table.items():
                group.add_argument(flag, **spec)

    command(
        "reproduce",
        "show five reported bugs, each on its model beside the reference",
        JSON | {"--cycles": options.SURROUNDINGS["--cycles"]},
    )
    command("check", "judge an implementation", SELECTION | REMOTE, options.GROUPS, _EXIT_CODES)
    command(
        "matrix",
        "judge it on other kernels, under QEMU or Vagrant",
        MATRIX | SELECTION,
        {
            title: table | SLOW if "--timeout" in table else table
            for title, table in options.GROUPS.items()
        },
        _EXIT_CODES,
    )
    command(
        "replay",
        "mount the volumes of your own manifests, and say what will break",
        REPLAY | JSON,
        {"the node to replay on (default: the kubernetes-1.34 model)": WHOLE_NODE},
        "exit status: 0 nothing breaks, 1 something does, 2 wrong usage or input, 3 inconclusive",
    )
    command(
        "shell",
        "run one scenario to its failure or end, and open a shell in its node",
        {"scenario": {"metavar": "SCENARIO", "help": "an id from `mountgate list`"}},
        WHO,
    )
    command(
        "compare",
        "turn JSON reports into one scenario by implementation table",
        {
            "reports": {"metavar": "REPORT", "nargs": "+"},
            "--markdown": {"metavar": "FILE", "help": "write it as Markdown; - is standard output"},
            "--html": options.REPORTS["--html"],
            "--brief": {"action": "store_true", "help": "leave out what passed everywhere"},
        },
    )
    command(
        "list",
        "print the catalogue",
        KEYWORD | {"--flaws": {"action": "store_true", "help": "print the flaws instead"}},
    )
    command("selfcheck", "run each scenario against the flaws that it must catch", SELECTION | JSON)
    command("doctor", "say what this machine can run, and how to get the rest", {})
    parser.set_defaults(teardown_cmd=None, writer_cmd=None, features=None)  # replay has none.
    return parser
