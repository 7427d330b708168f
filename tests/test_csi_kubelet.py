"""Our own CSI calls beside those of the real kubelet, as the reference plugin logs them."""

import itertools

import pytest

from tests.commandline import PYTHON, TOP
from tests.csi_calls import PLUGIN, names, record

pytestmark = pytest.mark.kubernetes

ATTACHING = """
from mountgate.builtin import csi_plugin, flaws
from mountgate.csi import messages


class Attaching(csi_plugin.CsiPlugin):
    def controller_get_capabilities(self, request):
        return messages.Capabilities.of(messages.CREATES_VOLUMES, messages.ATTACHES_VOLUMES)

    def controller_publish_volume(self, request):
        return messages.Attached({"lun": "7"})

    def node_stage_volume(self, request):
        assert request.publish_context == {"lun": "7"}
        super().node_stage_volume(request)


flaws.FLAWS["attaching"] = Attaching
csi_plugin.main(["attaching", "stacks-mounts"])
"""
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
    Path(os.environ["RECORD"]).write_text(csi.plugin.log())
"""


def calls(directory, *options):
    volumes = (TOP / "fixtures/manifests/csi-volumes.yaml").read_text()
    tokens = "podInfoOnMount: true\n  tokenRequests: [{audience: vault}]"
    volumes = volumes.replace("podInfoOnMount: true", tokens)
    log = record(
        directory, SCENARIO, volumes, "--csi-cmd", PLUGIN, "-k", "calls-are-logged", *options
    )
    logged = [call for call in log if min(call).startswith("Node")]
    # The kubelet asks for the capabilities up to three times in a row.
    return [call for call, _ in itertools.groupby(c for c in logged if "NodeGetInfo" not in c)]


def test_our_calls_are_the_kubelets(tmp_path):
    real = calls(tmp_path, "--kubernetes", "1.34.3")

    assert calls(tmp_path) == real
    assert names(real) == [
        *("Publish", "Unpublish"),
        *("Stage", "Publish", "Unpublish", "Unstage"),
    ]


def test_real_kubelet_republishes_an_attached_volume(mountgate, tmp_path):
    (tmp_path / "attaching.py").write_text(ATTACHING)
    plugin = f"{PYTHON} {tmp_path}/attaching.py"

    run = mountgate.check(
        *("--csi-cmd", plugin, "--kubernetes", "1.34.3", "--timeout", 90),
        *("-k", "republish-keeps-the-containers-view/persistent"),
    )

    (result,) = run.results.values()
    assert (run.status, run.report["profiles"]) == (1, ["csi"])
    assert "has stacked another mount on the target" in result["message"]
    assert "--- kubelet.log" in result["output"]
