"""Run the reference's teardown or writer, with any flaws, as a user's command is run."""

import argparse
import base64
import json
import os
import sys
from pathlib import Path

from mountgate.builtin.flaws import FLAWS, with_flaws
from mountgate.builtin.payload import FileSet, OperationError, PayloadFile
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.builtin.writer.reference import Writer


def _write(flaws: list[str]) -> None:
    request = json.load(sys.stdin)
    files = {
        path: PayloadFile(base64.b64decode(file["data"]), file["mode"])
        for path, file in request["files"].items()
    }
    volume, payload = Path(os.environ["VOLUME_DIR"]), FileSet(files, request["fsGroup"])
    with_flaws(Writer, flaws)().write(volume, payload, request["mountPoints"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", choices=("teardown", "writer"))
    parser.add_argument("flaws", nargs="*", metavar="FLAW")
    parser.add_argument("--root", help="clean this, and not $KUBELET_ROOT")
    parser.add_argument("--dir", action="append", default=[], help="clean this too")
    parsed = parser.parse_args()
    if unknown := [name for name in parsed.flaws if name not in FLAWS]:
        parser.error(f"there is no flaw {unknown[0]}")
    try:
        if parsed.profile == "writer":
            _write(parsed.flaws)
        else:
            for root in (parsed.root or os.environ["KUBELET_ROOT"], *parsed.dir):
                with_flaws(Cleaner, parsed.flaws)().run(Path(root))
    except (OSError, OperationError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
