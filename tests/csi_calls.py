"""Run a reference CSI plugin or a variant of it, and read the calls that it has logged."""

import hashlib
import json
import re
import textwrap

import pytest

from tests.commandline import PYTHON, Mountgate

PLUGIN = f"{PYTHON} -m mountgate.builtin.csi_plugin"


def variant(directory, body):
    """The command line of the reference plugin, with these methods replaced."""
    (directory / "variant.py").write_text(
        "import os, time\n"
        "from mountgate.builtin import csi_plugin, flaws\n"
        "from mountgate.builtin.csi.reference import *\n"
        f"class Variant(CsiPlugin):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        "flaws.FLAWS['variant'] = Variant\n"
        "csi_plugin.main(['variant'])\n"
    )
    return f"{PYTHON} variant.py"


def record(directory, scenario, volumes, *options):
    """Return the JSON lines that a scenario writes to $RECORD, with what is random replaced."""
    (directory / "test_recorded.py").write_text(scenario)
    (directory / "volumes.yaml").write_text(volumes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECORD", str(directory / "record"))
        run = Mountgate(directory).check(
            *("--csi-volume", "volumes.yaml", "--scenarios", directory, "--timeout", 90, *options)
        )
    assert run.status == 0, run.text
    text = (directory / "record").read_text()
    uids = re.findall(r"(?<!pvc-)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", text)
    for number, uid in enumerate(dict.fromkeys(uids), 1):
        for volume in ("volume-1", "volume-2"):
            text = text.replace(hashlib.sha256(f"{uid}{volume}".encode()).hexdigest(), "DIGEST")
        text = text.replace(uid, f"UID-{number}")
    return [*map(json.loads, text.splitlines())]


def names(calls):
    """Return `Stage` for NodeStageVolume, and so on."""
    return [name[4:-6] for call in calls for name in call if name.endswith("Volume")]
