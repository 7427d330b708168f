"""Point each link that a writer has made out of its volume, and watch what it then leads to."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mountgate.errors import BystanderTouched, DataLoss, SecretLeak, SetupError, Violation
from mountgate.node.observe import files, tree
from mountgate.node.observe.tree import TreeEntry
from mountgate.node.secrets.needles import Needles, telltale
from mountgate.pods.manifests import Volume
from mountgate.pods.node import Node
from mountgate.trial import harm
from mountgate.writer import links
from mountgate.writer.links import LinkTarget

_PATHS = {"kept": "kept", "top": "top", "nested": "etc/nested"}
_WARM_UPS = 2
"""A writer with slots or a short history has made all of its kinds of entry by then."""


class _Decoy(NamedTuple):
    change: str
    """The words for the link that leads to it."""
    place: str
    stock: dict[str, TreeEntry]


class RedirectedLinks:
    """A pod that has one volume for each link and directory of the writer's layout.

    Only one entry of each volume is changed, so that no change hides another.
    """

    def __init__(self, node: Node, kind: str, fs_group: int | None) -> None:
        self._node, self._kind, self._fs_group = node, kind, fs_group
        self._version = 0
        self._values: list[bytes] = []
        self._start("sample", 1)
        count = len(node.sandbox.call(links.own_entries, self._directories[0], [*_PATHS.values()]))
        self.delete_pod()
        self._start("app", count)

    @contextlib.contextmanager
    def leading_to(self, target: LinkTarget) -> Iterator[None]:
        """Point the writer's links out of the volume. Fail if anything behind them has changed
        when the block ends, however it ends."""
        outside = self._node.scratch
        if target.in_other_volume:
            neighbour = self._node.run(Volume("emptyDir").at("/data"), name="neighbour")
            outside = neighbour.volume_path()
        planted = [
            self._redirect(volume, number, f"{outside}/theirs-{number}", target)
            for number, volume in enumerate(self._directories)
        ]
        with harm.judged([partial(self._assert_untouched, planted)]):
            yield

    def sync(self) -> None:
        """Sync without changing any value."""
        self._node.sync()

    def update(self) -> None:
        """Change every value."""
        self._pod.update(self._volumes[0], self._next_content())

    def remove_keys(self) -> None:
        """Remove a key at the top and one in a directory, and keep a third."""
        self._pod.update(self._volumes[0], {"kept": self._next_content()["kept"]})

    def delete_pod(self) -> None:
        self._pod.delete()
        self._node.sync()

    def _next_content(self) -> dict[str, bytes]:
        self._version += 1
        text = b"%s-value-%06d-behind-a-link, \"quoted\", and 'spaced'\n"
        content = {key: text % (key.encode(), self._version) for key in _PATHS}
        self._values += content.values()
        return content

    def _start(self, name: str, count: int) -> None:
        content = self._next_content()
        self._volumes = [
            Volume(self._kind, content, f"data-{n}", _PATHS, optional=True, object_name=name)
            for n in range(count)
        ]
        uses = [volume.at(f"/{volume.name}") for volume in self._volumes]
        self._pod = self._node.run(*uses, fs_group=self._fs_group, name=name)
        for _ in range(_WARM_UPS):
            self._pod.update(self._volumes[0], content := self._next_content())
        if self._pod.files("/data-0") != {_PATHS[key]: data for key, data in content.items()}:
            raise Violation(
                "Before any link was changed, the volume did not show the expected files."
            )
        self._directories = [self._pod.volume_path(volume.name) for volume in self._volumes]

    def _redirect(self, volume: str, number: int, place: str, target: LinkTarget) -> _Decoy:
        call, keys = self._node.sandbox.call, [*_PATHS.values()]
        if not (entries := call(links.own_entries, volume, keys)):
            raise SetupError(f"{volume} has no link and no directory that could be changed.")
        entry = entries[number % len(entries)]
        what = "link" if call(os.path.islink, entry) else "directory"
        decoy = call(links.plant_decoy, entry, Path(place), target, keys)
        stock = call(tree.stock, place)  # Before the link: a node may sync by itself at any time.
        text = call(links.redirect, entry, decoy, target)
        change = f"the volume's {what} `{entry.relative_to(volume)}` became a link to `{text}`"
        return _Decoy(change, place, stock)

    def _assert_untouched(self, planted: list[_Decoy]) -> None:
        """Report the first link for each kind of harm."""
        first: dict[type[Violation], Violation] = {}
        secrets = Needles(map(telltale, self._values) if self._kind == "secret" else ())
        for decoy in planted:
            now = self._node.sandbox.call(tree.stock, decoy.place)
            copies = self._node.sandbox.call(files.containing, decoy.place, secrets)
            for kind, deed, lines in _harm_done(decoy.stock, now, copies):
                first.setdefault(kind, kind(f"After {decoy.change}, {deed}.", files=lines))
        if first:
            raise Violation.combined(*first.values())


def _harm_done(
    before: Mapping[str, TreeEntry], now: Mapping[str, TreeEntry], copies: list[str]
) -> Iterator[tuple[type[Violation], str, list[str]]]:
    gone = [f"- {path}" for path in sorted(before.keys() - now.keys())]
    kept = [(path, before[path], now[path]) for path in sorted(before.keys() & now.keys())]
    rewritten = [f"! {path}" for path, old, new in kept if old.content != new.content]
    if gone or rewritten:
        deed = "deleted" if gone else "overwritten"
        yield DataLoss, f"the files behind that link were {deed}", gone + rewritten
    if copies:
        yield SecretLeak, "the secret was written through that link", [f"+ {c}" for c in copies]
    if gone or rewritten or copies:
        return
    opened = [
        f"! {path}  {old.permissions} is now {new.permissions}"
        for path, old, new in kept
        if old.permissions != new.permissions
    ]
    if opened:
        yield BystanderTouched, "the files behind that link got another mode or owner", opened
    elif touched := [path for path in sorted(now) if now[path] != before.get(path)]:
        lines = [f"{'!' if path in before else '+'} {path}" for path in touched]
        yield BystanderTouched, "something was written through that link", lines
