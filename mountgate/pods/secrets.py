"""Remember the secrets that a node is given, and find their copies."""

import base64
import contextlib
import os
import posixpath
import time
from collections.abc import Callable, Collection, Iterable, Iterator

from mountgate.errors import SecretLeak, SetupError, Unsupported
from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel.mountinfo import is_beneath, is_within
from mountgate.node.observe import container, written
from mountgate.node.sandbox.process import Command
from mountgate.node.secrets.needles import Needles, Sieve, telltale
from mountgate.pods import manifests
from mountgate.pods.bare_node import BareNode
from mountgate.pods.pod import Pod
from mountgate.text import first_of
from mountgate.trial.driver import protocol
from mountgate.trial.harm import Checker

_MARK = {"mountgate.test/whole-object": "only-a-store-of-api-objects-holds-this"}
"""An annotation on each Secret. No payload has it, so it tells a store from a leak."""
_STORED = Needles(text.encode() for text in _MARK.values())
_DECOY = b"decoy-0-that-no-pod-mounts"
_MOST_REMEMBERED = 256
_MOST_PUBLIC = 1 << 16
_SHORTEST = 12
_CLOCK_SLACK_NS = 50_000_000
"""File times come from a coarser clock than ours."""


def _values(document: Document, exempt: Collection[str] = ()) -> Iterator[bytes]:
    is_secret = document["kind"] == "Secret"
    encoded, plain = ("data", "stringData") if is_secret else ("binaryData", "data")
    for field, decode in ((encoded, base64.b64decode), (plain, str.encode)):
        for key, text in (document.get(field) or {}).items():
            if isinstance(text, str) and key not in exempt:
                with contextlib.suppress(ValueError):
                    yield decode(text[:4096])
    if not is_secret:
        for text in (document["metadata"].get("annotations") or {}).values():
            yield str(text).encode()


def _remember(latest: dict[bytes, None], values: Iterable[bytes], most: int) -> None:
    latest.update(dict.fromkeys(values))
    while len(latest) > most:
        del latest[next(iter(latest))]


class Secrets:
    def __init__(self, node: BareNode, pods: Callable[[], list[Pod]]) -> None:
        self._node, self._pods = node, pods
        self._since = time.time_ns() - _CLOCK_SLACK_NS
        self._telltales: dict[bytes, None] = {}
        self.values: list[bytes] = []
        """Whole, for a report to mask."""
        machine = node.machine
        self._printed = machine.driver.process.sieve = Sieve()
        # The writes of somebody else's driver cannot be told from those to its store.
        self._stepping = None if isinstance(machine.subject.driver, Command) else machine.stepping

    def note(self, document: Document) -> None:
        """Take note of an object that is about to be applied, and mark it if it is a Secret."""
        machine = self._node.machine
        if document["kind"] != "Secret":
            _remember(machine.public_values, _values(document), _MOST_PUBLIC)
            return
        values = [*filter(telltale, _values(document, machine.surroundings.not_secret))]
        self.values = [*self.values, *values][-_MOST_REMEMBERED:]
        _remember(self._telltales, filter(None, map(telltale, values)), _MOST_REMEMBERED)
        metadata = document["metadata"]
        metadata["annotations"] = (metadata.get("annotations") or {}) | _MARK
        if values:
            self._printed.needles = Needles([*self._telltales, *_STORED.values])
        if values and self._stepping:
            self._stepping.look_for(Needles(self._telltales))

    def checkers(self) -> list[Checker]:
        return [self._assert_not_printed, self._assert_only_in_volumes]

    def _private(self, found: Collection[bytes]) -> set[bytes]:
        """Leave out what the node was also sent in a ConfigMap or a Pod, and may keep anywhere."""
        public = b"\0".join(self._node.machine.public_values) if found else b""
        return {value for value in found if value not in public}

    def _assert_not_printed(self) -> None:
        self._node.machine.driver.process.catch_up()
        # A driver that logs whole API objects is tracing the protocol, and only plays the server.
        if self._private(self._printed.seen) and not self._printed.seen & _STORED.values:
            raise SecretLeak("A secret was printed, so it would end up in the node's log.")

    def _assert_only_in_volumes(self) -> None:
        if copies := self._strays():
            message = f"A secret was copied out of its volume, to {first_of(copies)}."
            raise SecretLeak(message, files=[f"+ {path}" for path in copies])
        passing = self._stepping.secrets_written() if self._stepping and self._telltales else {}
        if copies := [path for path, values in passing.items() if self._private(values)]:
            message = f"A secret was on a disk for a while, in {first_of(copies)}."
            raise SecretLeak(message, files=[f"+ {path}" for path in copies])

    def _strays(self) -> list[str]:
        """Return the files outside any volume that hold one of the secrets so far."""
        if not (holders := self._holding(self._telltales)):
            return []
        mounted = [mount.path for mount in self._node.mounts() if mount.fstype == "tmpfs"]
        found = _outside(holders, (p for p in mounted if is_beneath(p, self._node.root.real)))
        private = self._private({value for path in found for value in holders[path]})
        found = [path for path in found if holders[path] & private]
        return self._unstored(found and _outside(found, self._volumes()))

    def copies_outside_root(self, values: Iterable[bytes]) -> list[str]:
        """Return such files as hold one of these values. A short one could be there by chance."""
        found = self._holding([value for value in values if len(value) >= _SHORTEST])
        return self._unstored(_outside(found, [self._node.root.real, self._node.root.origin]))

    def _holding(self, values: Collection[bytes]) -> dict[str, set[bytes]]:
        if not values:
            return {}
        holders = self._node.sandbox.call(written.holding, Needles(values), self._since, _STORED)
        found = _outside(holders, self._node.machine.pins)  # These only show a volume again.
        return {path: holders[path] for path in found if not self._node.is_inherited(path)}

    def _volumes(self) -> Iterator[str]:
        """A driver that has crashed or hung is asked nothing."""
        call, answers = self._node.sandbox.call, not self._node.machine.driver.broken
        for pod in self._pods():
            for each in pod.containers.values():
                if (not answers or each.is_running()) and each.is_alive():
                    for mount in each.mounts():
                        if mount.path != "/":
                            yield from call(container.on_node, each.pid, mount.path)
            for volume in pod.document["spec"].get("volumes", ()) if answers else ():
                with contextlib.suppress(Unsupported):
                    if path := pod.find_volume(volume["name"]).path:
                        yield call(os.path.realpath, path)

    def _unstored(self, found: list[str]) -> list[str]:
        """Leave out a driver's store that keeps bare values. It keeps an unused Secret too."""
        root = self._node.root.real
        if self._node.machine.subject.runs_in_reference or not _outside(found, [root]):
            return found
        if self._node.machine.driver.broken:
            raise SetupError(f"A secret is in {found[0]}, which may be the driver's own store.")
        decoy = self._node.prepared([manifests.secret("unused", {"key": _DECOY})])
        self._node.request(protocol.Apply(decoy))
        self._node.sync()
        stores = _outside(self._holding([_DECOY]), [root])
        return [path for path in found if not any(_are_twins(path, store) for store in stores)]


def _outside(paths: Iterable[str], directories: Iterable[str]) -> list[str]:
    inside = list(directories)
    return [path for path in paths if not any(is_within(path, each) for each in inside)]


def _are_twins(one: str, other: str) -> bool:
    """Tell whether two files lie equally deep in one directory, which is not at the top."""
    return one.count("/") == other.count("/") and posixpath.commonpath([one, other]).count("/") > 1
