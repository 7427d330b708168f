"""The driver of every built-in. It plays the API server, and runs the agent as a child."""

import os
import shlex
import signal
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from mountgate.builtin.flaws import with_flaws
from mountgate.builtin.mounts.agent import Agent
from mountgate.builtin.mounts.backing import Backing
from mountgate.builtin.mounts.mounter import Mounter
from mountgate.builtin.mounts.runtime import Runtime
from mountgate.builtin.payload import Cluster, OperationError
from mountgate.builtin.teardown.reference import Cleaner
from mountgate.builtin.writer.command import CommandWriter
from mountgate.builtin.writer.projector import Projector
from mountgate.builtin.writer.reference import Writer
from mountgate.errors import Crash
from mountgate.kube.manifest import objects
from mountgate.kube.manifest.objects import Key, Object, PodObject
from mountgate.node.kernel import forks
from mountgate.node.sandbox.channel import Channel
from mountgate.node.sandbox.process import Command
from mountgate.text import printable
from mountgate.trial.driver import protocol
from mountgate.trial.driver.protocol import OK, Greeting, Reply
from mountgate.trial.driver.serve import Driver

Events = dict[Key, Object | None]
"""What an agent's watch would deliver: None for an object that is deleted."""


def _sync_in_agent(
    node: Agent, cluster: Cluster, events: Events, restarted: tuple[str, str] | None
) -> list[str]:
    for key, new in events.items():
        if new is None:
            cluster.pop(key, None)
        else:
            cluster[key] = new
    if restarted:
        node.runtime.stop(*restarted)
    return node.sync(cluster)


@dataclass
class Builtin(Driver):
    name: str = "reference"
    profiles: Sequence[str] = protocol.PROFILES
    flaws: Sequence[str] = ()
    writer_command: Command | None = None
    writer_features: Sequence[str] = ("data-symlink",)
    fixed_root: str | None = None
    teardown_dirs: Sequence[str] = ()
    own_root: str | None = None
    """Where it keeps its pods, if the kubelet root is not its own to manage."""

    def teardown_line(self) -> str:
        """Return a shell command that does what `teardown` does."""
        words = [sys.executable, "-m", "mountgate.builtin.as_command", "teardown", *self.flaws]
        words += [f"--root={self.fixed_root}"] if self.fixed_root else []
        return shlex.join([*words, *(f"--dir={each}" for each in self.teardown_dirs)])

    def hello(self, request: protocol.Hello) -> Greeting:
        outside = self.writer_command and CommandWriter(self.writer_command)
        self._cluster: Cluster = {}
        self._events: Events = {}
        self._errors: list[str] = []
        self._node = with_flaws(Agent, self.flaws)(
            Path(self.own_root or request.kubelet_root),
            Runtime(request.images),
            with_flaws(Projector, self.flaws)(),
            with_flaws(Backing, self.flaws)(),
            outside or with_flaws(Writer, self.flaws)(),
            with_flaws(Mounter, self.flaws)(),
        )
        live = ["live-subpath"] if not outside and self._node.mounter.has_live_subpath() else []
        features = [*self.writer_features, *live, *(() if outside else protocol.FIELD_FEATURES)]
        return Greeting(protocol.VERSION, self.name, list(self.profiles), features)

    def start_node(self, request: protocol.StartNode) -> Reply:
        self._agent, theirs = Channel.pair()

        def agent() -> None:
            os.setsid()
            forks.close_all_but([theirs.fileno()])
            theirs.send(forks.attempt(self._node.start))
            theirs.serve(self._node, self._cluster)

        self._agent_pid = forks.fork(agent)
        theirs.close()
        self._agent.result()
        return Reply(ok=True, pid=self._agent_pid)

    def stop_node(self, request: protocol.StopNode) -> Reply:
        if request.kill:
            os.killpg(self._agent_pid, signal.SIGKILL)
        self._agent.close()
        forks.reap(self._agent_pid)
        return OK

    def apply(self, request: protocol.Apply) -> Reply:
        for new in map(objects.parse, request.objects):
            old = self._cluster.get(new.key)
            uid = old.metadata.uid if old else str(uuid.uuid4())
            stored = replace(new, metadata=replace(new.metadata, uid=uid))
            self._cluster[new.key] = self._events[new.key] = stored
        return OK

    def delete(self, request: protocol.Delete) -> Reply:
        for gone in map(objects.parse, request.objects):
            del self._cluster[gone.key]
            self._events[gone.key] = None
        return OK

    def sync(self, request: protocol.Sync) -> Reply:
        return self._cycle()

    def restart_container(self, request: protocol.RestartContainer) -> Reply:
        pod = self._pod(request.namespace, request.pod)
        return self._cycle(restarted=(pod.metadata.uid, request.container))

    def container(self, request: protocol.FindContainer) -> Reply:
        uid = self._pod(request.namespace, request.pod).metadata.uid
        if pid := self._node.runtime.pid(uid, request.container):
            return Reply(ok=True, pid=pid)
        own = [
            error for error in self._errors if error.startswith(f"container {request.container}:")
        ]
        return Reply(ok=False, error="; ".join(own or self._errors))

    def volume(self, request: protocol.FindVolume) -> Reply:
        pod = self._pod(request.namespace, request.pod)
        (volume,) = (volume for volume in pod.spec.volumes if volume.name == request.volume)
        return Reply(ok=True, path=str(self._node.volume_directory(pod, volume)))

    def teardown(self, request: protocol.Teardown) -> Reply:
        try:
            for root in (self.fixed_root or self._node.root, *self.teardown_dirs):
                with_flaws(Cleaner, self.flaws)().run(Path(root))
        except (OSError, OperationError) as error:
            return Reply(ok=False, error=printable(str(error)))
        return OK

    def _pod(self, namespace: str, name: str) -> PodObject:
        pod = self._cluster["Pod", namespace, name]
        assert isinstance(pod, PodObject)
        return pod

    def _cycle(self, restarted: tuple[str, str] | None = None) -> Reply:
        """Sync, after stopping the `restarted` container: its pod's uid and its name."""
        events, self._events = self._events, {}
        try:
            errors = self._agent.call(partial(_sync_in_agent, events=events, restarted=restarted))
        except (EOFError, ConnectionError):
            raise Crash("The node agent died.") from None
        self._errors = [printable(error) for error in errors]  # A path need not be UTF-8.
        return Reply(ok=not self._errors, error="; ".join(self._errors))


if __name__ == "__main__":
    Builtin()()
