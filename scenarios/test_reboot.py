"""The node loses its memory: in a reboot, or when it is killed in a pod's first set-up."""

import itertools

from mountgate.errors import Unsupported
from mountgate.harness import KINDS, DataLoss, SecretLeak, Volume, case, objects, scenario, variants

REBOOT = {"profile": "mounts", "level": "core", "needs": ["own-node"], "patience": 4}
MINE = {"mine": b"written by the container"}


def assert_in_memory(pod, path):
    if (fstype := pod.mounts().holding(path).fstype) != "tmpfs":
        raise SecretLeak(f"After a reboot, {path} is on {fstype}, not on a tmpfs.")


@scenario(**REBOOT, report="kubernetes/kubernetes#7958", catches=["trusts-ready-marker"])
def test_volumes_return(node, cycles):
    """After a reboot every secret, configMap and the like is filled again, on a tmpfs if it was
    before, and gets updates. So is every subPath."""
    volumes = [Volume(kind, {"key": b"before-the-reboot"}, name=kind.lower()) for kind in KINDS]
    uses = [volume.at(f"/data/{volume.name}") for volume in volumes]
    pod = node.run(*uses, volumes[0].at("/app/key", sub_path="key"))

    node.reboot()

    assert_in_memory(pod, "/data/secret")
    assert_in_memory(pod, "/data/projected")
    assert pod.files("/app") == volumes[0].content
    for cycle in cycles:
        assert pod.files("/data") == {f"{each.name}/key": each.content["key"] for each in volumes}
        for volume in volumes:
            pod.stage(volume, {"key": b"after-the-reboot-%d" % cycle})
        node.sync()


@scenario(**REBOOT, catches=["keeps-empty-dir-in-memory"])
def test_empty_dir_stays(node):
    """What a container has written to an emptyDir on the disk outlasts a reboot."""
    pod = node.run(Volume("emptyDir").at("/data"))
    assert pod.try_creating("/data/mine") == "accepted", "The emptyDir is not writable."

    node.reboot()

    if pod.files("/data") != MINE:
        raise DataLoss("After a reboot, /data/mine is gone.", files=["- /data/mine"])


@scenario(**REBOOT, feature="memory-empty-dir", catches=["trusts-ready-marker"])
def test_memory_is_a_tmpfs_again(node):
    """An emptyDir in memory comes back from a reboot as an empty tmpfs."""
    pod = node.run(Volume("emptyDir", fields={"medium": "Memory"}).at("/data"))
    pod.try_creating("/data/mine")

    node.reboot()

    assert pod.files("/data") == {}
    assert pod.mounts().holding("/data").fstype == "tmpfs", (
        "After a reboot, the emptyDir is on the disk and not on a tmpfs."
    )


@scenario(
    profile="mounts",
    level="strict",
    needs=["own-node", "stepping", "second-id"],
    evidence="mountgate causes this fault on purpose.",
    patience=4,
)
@variants(
    kind=[
        case(
            "secret",
            report="kubernetes-sigs/secrets-store-csi-driver#2025",
            catches=["takes-mounted-for-filled"],
        ),
        case("emptyDir", catches=["sets-mode-after-creating"]),
    ]
)
def test_killed_set_up_is_finished(node, kind):
    """If the node is killed at any point in a pod's set-up, the pod still gets a whole volume."""
    data = Volume(kind, {"key": b"value"} if kind == "secret" else {})

    for step in itertools.count(1):
        manifest = objects(data.at("/data"), user=1000, name=f"app-{step}")
        pod, kill = node.submit_until_killed(manifest, step)
        moment = f"After {kill}" if kill else "With no kill"
        assert pod.is_running(), f"{moment}, the container does not start: {pod.refusal}"
        assert pod.files("/data") == data.content, f"{moment}, /data has wrong or missing files."
        if kind == "emptyDir":
            assert pod.try_creating("/data/mine") == "accepted", f"{moment}, /data is not writable."
        if not kill:
            break
        pod.delete()
        node.sync()
    if step == 1 and node.method == "stepping":
        raise Unsupported(
            "The node agent could not be killed at any system call under the kubelet root.",
            "an agent that can be killed",
        )
