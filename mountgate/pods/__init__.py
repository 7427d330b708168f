"""A node whose agent is running, with its pods and containers. Three profiles build on it."""

IN_NODE = (
    "mountgate.node.observe.container",
    "mountgate.node.observe.processes",
    "mountgate.node.observe.written",
    "mountgate.node.planting.faults",
    "mountgate.node.sandbox.tripwire",
    "mountgate.node.stepping.stepper",
    "mountgate.pods.in_container",
)
"""The modules that its classes run inside a node."""
