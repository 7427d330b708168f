"""Scenarios of your own, as docs/guide/own-scenarios.md builds them."""

from mountgate.harness import manifest, scenario, secret


@scenario(profile="writer", level="core", catches=["leaves-dangling-links"])
def test_retired_certificate_goes(node, cycles):
    """After a rotation, a server that loads every certificate finds only the current one."""
    pod = node.start(manifest("gateway"))

    for cycle in cycles:
        current = {f"{cycle}.crt": b"certificate %d" % cycle}
        node.apply(secret("certificates", current))
        node.sync()
        assert pod.files("/etc/gateway/tls") == current
