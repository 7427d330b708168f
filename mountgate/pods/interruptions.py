"""Syncs that are held at each step or cut short. `Node` has the method for each."""

from collections.abc import Sequence
from functools import partial

from mountgate.errors import Crash, SetupError, Unsupported
from mountgate.node.sandbox import tripwire
from mountgate.node.sandbox.tripwire import Kill
from mountgate.node.stepping.plan import Interruption, Look, Plan, Trace
from mountgate.pods.bare_node import BareNode


def sync_in_steps(
    node: BareNode, directories: Sequence[str], look: Look | None, interruption: Interruption | None
) -> Trace:
    if (stepping := node.machine.stepping) is None:
        node.sync()
        node.note_method("before-and-after")
        seen = node.sandbox.call(look, ()) if look else {}
        return Trace(anomalies={kind: (0, words) for kind, words in seen.items()})
    agent, driver = node.machine.agent, node.machine.driver.process.pid
    is_kill = interruption is not None and interruption.fault == "kill"
    stepping.begin(Plan(directories, look, interruption, [agent or driver], driver))
    try:
        node.sync()
    except Crash:
        if not ((trace := stepping.end()).interruption and is_kill):
            raise
    else:
        trace = stepping.end()
    if trace.steps:
        node.note_method("stepping")
    if is_kill and trace.interruption:
        node.machine.stop_agent(kill=True)
        node.machine.start_agent()
    return trace


def sync_until_killed(node: BareNode, directory: str, at_change: int, pause: float) -> Kill:
    if (group := node.machine.agent) is None:
        raise Unsupported("The driver gave no `pid` for start-node, so the agent cannot be killed.")
    killer = partial(tripwire.kill_at_change, group, directory, at_change, pause)
    process = node.sandbox.spawn(killer)
    if process.exchange(b"", node.machine.seconds) is None:
        raise SetupError(f"Could not watch process group {group}: {process.stderr!r}")
    crash = None
    try:
        node.sync()
    except Crash as error:
        crash = error
    kill = Kill(int(process.exchange(b"", node.machine.seconds) or 0))
    if crash and not kill:
        raise crash
    return kill
