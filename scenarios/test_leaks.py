"""A node that runs for months holds no more than it did at first."""

from mountgate.harness import KINDS, Volume, scenario, variants

PASSWORD = b'password-%d-end, it\'s "quoted"'


@scenario(profile="writer", level="core", catches=["logs-inside-volume"])
@variants(kind=KINDS)
def test_syncs_leave_nothing(node, cycles, kind):
    """Syncs do not go on adding entries, bytes or mounts under the kubelet root."""
    pod = node.run(Volume(kind, {"key": b"value"}).at("/data"))

    for _ in cycles.leaving_nothing():
        node.sync()
        assert pod.files("/data") == {"key": b"value"}


@scenario(profile="writer", level="core", catches=["keeps-old-generations"])
@variants(kind=KINDS)
def test_updates_leave_nothing(node, cycles, kind):
    """Updates do not go on adding entries, bytes or mounts under the kubelet root."""
    data = Volume(kind, {"key": b"start"})
    pod = node.run(data.at("/data"))
    pod.update(data, {"key": b"00000"})

    for cycle in cycles.leaving_nothing():
        pod.update(data, {"key": b"%05d" % cycle})
        assert pod.files("/data") == data.content


@scenario(profile="writer", level="core", catches=["remembers-every-path"])
def test_passing_names_leave_nothing(node, cycles):
    """Keys that are added and removed, each in a new directory, leave nothing behind."""
    paths = {f"key-{n}": f"dir-{n:05}/key-{n:05}" for n in range(cycles.most + 2)}
    data = Volume("secret", {"key-0": b"value"}, items=paths, optional=True)
    pod = node.run(data.at("/data"))
    pod.update(data, {"key-1": b"value"})

    for cycle in cycles.leaving_nothing():
        pod.update(data, {f"key-{cycle + 1}": b"value"})
        assert pod.files("/data") == {paths[f"key-{cycle + 1}"]: b"value"}


@scenario(
    profile="writer", level="core", catches=["keeps-previous-generation", "leaves-payload-in-tmp"]
)
@variants(kind=["secret", "projected"])
def test_replaced_secret_is_gone(node, cycles, kind):
    """Once a secret is changed or its key removed, the old value is nowhere in the node."""
    data = Volume(kind, {"password": PASSWORD % 0, "token-0": b"token-0-end"})
    pod = node.run(data.at("/data"))

    for cycle in cycles:
        revoked = data.content.values()
        pod.update(
            data,
            {"password": PASSWORD % cycle, f"token-{cycle}": b"token-%d-end" % cycle},
        )
        assert pod.files("/data") == data.content
        node.assert_secret_is_nowhere(*revoked)
