"""Our own CSI calls beside those of the real kubelet, as the reference plugin logs them."""

import hashlib
import itertools
import json
import re

import pytest

from tests.commandline import PYTHON, TOP, Mountgate

pytestmark = pytest.mark.kubernetes

PLUGIN = f"{PYTHON} -m mountgate.builtin.csi_plugin"
SCENARIO = """
import os
from pathlib import Path

from mountgate.harness import scenario, variants


@scenario(profile="csi", level="core", needs=["any-kubelet"])
@variants(lifecycle=["inline"])
def test_calls_are_logged(csi, lifecycle):
    '''One pod of each kind comes and goes.'''
    persistent = vars(csi.plugin.volumes.sources["persistent"])
    inline = csi.use(csi.volume(), read_only=True)
    claimed = csi.use(csi.volume(**persistent | {"mount_flags": ("noexec",)}), fs_group=2000)
    csi.example.files.clear()
    for use in (inline, claimed):
        pod = csi.run(use)
        csi.delete(pod)
    Path(os.environ["CALLS"]).write_text(csi.plugin.log())
"""


def calls(directory, *options):
    """The node's calls, with what is random in them replaced."""
    (directory / "test_logged.py").write_text(SCENARIO)
    volumes = (TOP / "fixtures/manifests/csi-volumes.yaml").read_text()
    tokens = "podInfoOnMount: true\n  tokenRequests: [{audience: vault}]"
    (directory / "volumes.yaml").write_text(volumes.replace("podInfoOnMount: true", tokens))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALLS", str(directory / "calls"))
        run = Mountgate(directory).check(
            *("--csi-cmd", PLUGIN, "--csi-volume", "volumes.yaml", "--scenarios", directory),
            *("-k", "calls-are-logged", "--timeout", 90, *options),
        )
    assert run.status == 0, run.text
    log = (directory / "calls").read_text()
    for number, uid in enumerate(dict.fromkeys(re.findall(r"/pods/([^/]+)/", log)), 1):
        inline_id = hashlib.sha256(f"{uid}volume-{number}".encode()).hexdigest()
        log = (
            log.replace(inline_id, "DIGEST")
            .replace(f"/{uid}/", "/UID/")
            .replace(f'"{uid}"', '"UID"')
        )
    logged = [call for call in map(json.loads, log.splitlines()) if min(call).startswith("Node")]
    # The kubelet asks for the capabilities up to three times in a row.
    return [call for call, _ in itertools.groupby(c for c in logged if "NodeGetInfo" not in c)]


def test_our_calls_are_the_kubelets(tmp_path):
    real = calls(tmp_path, "--kubernetes", "1.34.3")

    assert calls(tmp_path) == real
    assert [name[4:-6] for call in real for name in call if name.endswith("Volume")] == [
        *("Publish", "Unpublish"),
        *("Stage", "Publish", "Unpublish", "Unstage"),
    ]


def test_real_kubelet_republishes(mountgate):
    run = mountgate.check(
        *("--csi-cmd", f"{PLUGIN} stacks-mounts", "--kubernetes", "1.34.3", "--timeout", 90),
        *("-k", "republish-keeps-the-containers-view/persistent"),
    )

    (result,) = run.results.values()
    assert (run.status, run.report["profiles"]) == (1, ["csi"])
    assert "has stacked another mount on the target" in result["message"]
    assert "--- kubelet.log" in result["output"]
