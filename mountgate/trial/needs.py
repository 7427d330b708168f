"""Hold a machine to what a scenario, or an example of a search, needs."""

from collections.abc import Collection

from mountgate.errors import Unavailable, Unsupported
from mountgate.node.kernel import probes
from mountgate.trial.machine import Machine

_MORE_IDS = (
    "Run it with sudo, or install newuidmap "
    "and give this user a range in /etc/subuid and /etc/subgid."
)


def admit(
    machine: Machine, needs: Collection[str], *, feature: str | None = None, patience: float = 1
) -> Machine:
    """Return the machine, set to wait `patience` times --timeout, unless it lacks something."""
    if feature and feature not in machine.greeting.features:
        raise Unsupported(f"It does not declare {feature}.", feature)
    if "second-id" in needs and not machine.sandbox.call(probes.has_other_ids):
        raise Unavailable("second-id", "a second user id", _MORE_IDS)
    machine.driver.seconds = machine.timeout * patience
    return machine
