"""The real kubelet and our caller take one recording plugin through histories with errors."""

import itertools

import pytest

from tests.csi_calls import record, variant

pytestmark = pytest.mark.kubernetes

UP = ["start", "Stage OK", "Publish OK"]
DOWN = ["delete", "Unpublish OK", "Unstage OK"]
HISTORIES = {
    "stage-refused": ["start", "Stage INTERNAL", "delete"],
    "stage-open": ["start", "Stage UNAVAILABLE", "delete", "Unstage OK"],
    "stage-open-then-refused": ["start", "Stage ABORTED", "Stage NOT_FOUND", "delete"],
    "stage-recovers": ["start", "Stage INTERNAL", "Stage CANCELLED", *UP[1:], *DOWN],
    "publish-refused": [*UP[:2], "Publish FAILED_PRECONDITION", "delete", "Unstage OK"],
    "publish-open": [*UP[:2], "Publish RESOURCE_EXHAUSTED", *DOWN],
    "publish-open-then-refused": [
        *(*UP[:2], "Publish DEADLINE_EXCEEDED", "Publish UNKNOWN", "delete", "Unstage OK")
    ],
    "unpublish-fails": [*UP, "delete", "Unpublish NOT_FOUND", "Unpublish ABORTED", *DOWN[1:]],
    "unstage-fails": [*UP, *DOWN[:2], "Unstage INTERNAL", *UP, *DOWN],
    "other-mount": [*UP, *DOWN[:2], "log: still mounted by other references"],
    "one-pod": [*UP, "start", "log: uses the ReadWriteOncePod access mode", "delete", *DOWN],
    "read-only-volume": [*UP, *DOWN],
    "read-only-claim": [*UP, *DOWN],
    "fs-group": [*UP, *DOWN],
    "publish-times-out": [*UP[:2], "Publish silence", *DOWN],
}
"""What is done to pods, and the answers that follow. An error is repeated until the next step.

The kubelet waits two minutes for the silent call. That is ample time for any call that the other
histories should not have.
"""
VOLUMES = """
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: reference.mountgate.test}
spec: {podInfoOnMount: true, fsGroupPolicy: File}
---
apiVersion: v1
kind: PersistentVolume
spec:
  accessModes: [ReadWriteMany]
  csi: {driver: reference.mountgate.test, volumeHandle: plain}
"""
RECORDING = f"""
histories, position = {HISTORIES}, {{}}

def node_get_capabilities(self, request):
    return messages.Capabilities.of(messages.STAGES, messages.TELLS_WRITERS_APART)

def data_directory(self, volume_id):
    (DATA / volume_id).mkdir(parents=True, exist_ok=True)
    (DATA / volume_id / "file").touch(0o400)
    return DATA / volume_id

def code_for(self, name, call):
    answers = [step for step in self.histories[name] if step[0].isupper()]
    at = self.position.get(name, 0)
    if answers[at:] and answers[at].split()[0] == call:
        self.position[name] = at = at + 1
    last, code = answers[at - 1].split()
    return code if last == call else "OK"

def answer(self, request, method):
    import json, msgspec
    if (name := getattr(request, "volume_id", "")) not in self.histories or "stats" in method:
        return super().answer(request, method)
    code = self.code_for(name, call := type(request).__name__[4:-6])
    line = {{"history": name, "answer": f"{{call}} {{code}}"}} | msgspec.to_builtins(request)
    if call == "Unpublish":
        files = [DATA / name, DATA / name / "file"]
        line["files"] = [[each.stat().st_gid, oct(each.stat().st_mode)] for each in files]
    os.write(1, json.dumps(line).encode() + b"\\n")
    if code == "silence":
        time.sleep(200)
    if code != "OK":
        raise Refusal(code, "as the history has it")
    reply = super().answer(request, method)
    if (name, call) == ("other-mount", "Stage"):
        mounts.bind(request.staging_target_path, os.environ["KUBELET_ROOT"] + "/plugins/second")
    return reply

def log(self, request):
    pass
"""
SCENARIO = f"""
import contextlib, itertools, json, os
from pathlib import Path

from mountgate.csi import objects
from mountgate.errors import SubjectFailure, Unsupported
from mountgate.harness import scenario, variants
from mountgate.kube.control_plane import objects as api
from mountgate.kube.kubelet.daemons import log_of
from mountgate.node.sandbox import image
from mountgate.node.supervision.child import wait_for

HISTORIES = {HISTORIES}
VOLUMES = {{
    "one-pod": {{"access_mode": "ReadWriteOncePod"}},
    "read-only-volume": {{"access_mode": "ReadOnlyMany", "is_attached_read_only": True}},
}}
PODS = {{
    "read-only-claim": {{"read_only": True, "fs_group": 2000}},
    "fs-group": {{"fs_group": 2000}},
}}
DELETE = '''
from mountgate.kube.kubelet.api import Api
Api(30).call("DELETE", "/api/v1/namespaces/default/pods/%s?gracePeriodSeconds=0")
'''


def calls(csi, name):
    lines = csi.sandbox.call(Path.read_text, Path("/run/calls")).splitlines()
    own = (each for each in map(json.loads, lines) if each["history"] == name)
    return [each for each, _ in itertools.groupby(own)]


def by_the_kubelet(csi, name, uses):
    '''Yield for as long as it has to wait.'''
    running, answers = [], 0
    for step in HISTORIES[name]:
        if step == "start":
            running.append(use := uses.pop(0))
            csi._kubelet._provide(use)
            spec = {{"hostNetwork": True, "containers": [{{"name": "main", "image": image.NAME}}]}}
            pod = objects.pod({{"spec": spec}}, [use.requests])
            del pod["status"]
            csi.sandbox.call(api.apply, pod)
        elif step == "delete":
            csi.sandbox.call(exec, DELETE % running.pop().requests.pod.pod_name, {{}})
        elif step.startswith("log: "):
            while step[5:].encode() not in csi.sandbox.call(Path.read_bytes, log_of("kubelet")):
                yield name
        else:
            answers += 1
            while len(calls(csi, name)) < answers:
                yield name


def by_our_caller(csi, name, uses):
    running = []
    for step in HISTORIES[name]:
        with contextlib.suppress(SubjectFailure, Unsupported):
            if step == "start":
                running.append(uses.pop(0))
                running[-1].attempt_set_up()
            elif step == "delete":
                running.pop().tear_down()


@scenario(profile="csi", level="core", needs=["any-kubelet"])
@variants(lifecycle=["persistent"])
def test_histories_are_recorded(csi, lifecycle):
    '''Each history has its own volume.'''
    uses = {{}}
    for name in HISTORIES:
        volume = csi.volume(handle=name, **VOLUMES.get(name, {{}}))
        uses[name] = [csi.use(volume, **PODS.get(name, {{}})) for _ in range(2)]
    if csi.is_on_kubelet:
        runs = [by_the_kubelet(csi, *each) for each in uses.items()]
        wait_for(lambda: not any([next(run, None) for run in runs]), 200, pause=0.3)
    else:
        for each in uses.items():
            by_our_caller(csi, *each)
    lines = (json.dumps(call) + "\\n" for name in HISTORIES for call in calls(csi, name))
    Path(os.environ["RECORD"]).write_text("".join(lines))
"""
REGISTRATIONS = """
import json
from functools import partial

from mountgate.csi import registrar, registration
from mountgate.harness import scenario, variants

USUAL = {"name": "reference.mountgate.test", "id": "localhost", "topology": {}}
ACCEPTED = [{"name": "Upper.Case-1"}, {"id": "x" * 256}, {"topology": {"a.b/Zone_1": "West-1"}}]
REFUSED = [
    *({"name": "under_score"}, {"name": "x" * 64}, {"id": ""}, {"id": "x" * 257}),
    *({"topology": {"zone": "West Europe"}}, {"topology": {"a/b/c": "d"}}),
]


@scenario(profile="csi", level="core", needs=["any-kubelet"])
@variants(lifecycle=["persistent"])
def test_registrations_agree(csi, lifecycle):
    '''We object to a plugin just when the kubelet does.'''
    for changes in (*ACCEPTED, *REFUSED):
        csi.node.write("/run/identity", json.dumps(USUAL | changes).encode())
        csi.restart_plugin()
        entry = partial(registrar.main, csi.root.path, csi.plugin.name)

        theirs = csi.sandbox.spawn(entry).exchange(b"", 60)

        ours = [*registration.objections(csi.plugin.name, csi.plugin.node_info)]
        assert bool(theirs) == bool(ours) == (changes in REFUSED), f"{changes} {theirs} {ours}"
"""
CHANGING_IDENTITY = """
def identity(self):
    import json
    usual = {"name": "reference.mountgate.test", "id": "localhost", "topology": {}}
    return json.loads(path.read_text()) if (path := Path("/run/identity")).exists() else usual

def get_plugin_info(self, request):
    return messages.PluginInfo(self.identity()["name"], "1")

def node_get_info(self, request):
    now = self.identity()
    return messages.NodeInfo(now["id"], 0, messages.Topology(now["topology"]))
"""


def histories(directory, *options):
    plugin = f"{variant(directory, RECORDING)} >>/run/calls"
    selection = ("-k", "histories-are-recorded")
    lines = record(directory, SCENARIO, VOLUMES, "--csi-cmd", plugin, *selection, *options)
    return {name: [*calls] for name, calls in itertools.groupby(lines, lambda c: c["history"])}


def test_both_make_the_same_calls_with_the_same_fields(tmp_path):
    real = histories(tmp_path, "--kubernetes", "1.34.3")
    ours = histories(tmp_path, "--timeout", 10)

    for name, steps in HISTORIES.items():
        expected = [step for step in steps if step[0].isupper()]
        assert [call["answer"] for call in real[name]] == expected, name
        assert ours[name] == real[name], name
    assert "readonly" not in real["read-only-volume"][1]
    assert real["read-only-claim"][1]["readonly"]
    assert real["fs-group"][2]["files"] == [[2000, "0o42775"], [2000, "0o100660"]]


def test_both_refuse_to_register_the_same_plugins(mountgate, tmp_path):
    (tmp_path / "test_own.py").write_text(REGISTRATIONS)

    run = mountgate.check(
        *("--csi-cmd", variant(tmp_path, CHANGING_IDENTITY), "--kubernetes", "1.34.3"),
        *("--scenarios", ".", "-k", "registrations-agree", "--timeout", 90),
    )

    assert (run.status, len(run.ids("passed"))) == (0, 1), run.text
