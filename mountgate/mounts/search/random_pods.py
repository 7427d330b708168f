"""Draw pods, and then what happens to them. Few names are used, so that they often meet."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from mountgate.kube.manifest.objects import Document
from mountgate.mounts.search import manifests
from mountgate.mounts.specification import host, pods
from mountgate.mounts.specification.history import LABEL, History
from mountgate.mounts.specification.pods import Undefined
from mountgate.node.planting.roots import Layout
from mountgate.teardown.hazards import Hazards
from mountgate.trial.dice import Dice
from mountgate.trial.examples import Example, Operation

KEYS = ("a", "b", "d")
_ODD_KEYS = ("more", ".hidden", "more-x", "k" * 253)
_BINARY, _LARGE = b"line\r\n\xff\x00 ", b"." * 70_000
_OBJECTS = ("alpha", "beta")
_ITEM_PATHS = ("a", "d/a", "d/b", "b", "d", "more", "d/e/a")
_TOPS = ("/data", "/app", "/etc/conf")
_BELOW = ("more", "a", "d", "d/more", "lib/more")
_LINKED = ("/var/run/app", "/run/app/more")
_MODES = (0o400, 0o440, 0o666, 0o755, 0o777)
_FIELDS = (f"metadata.labels['{LABEL}']", "metadata.labels", "metadata.name")
_KINDS = {"object": 9, "projected": 3, "emptyDir": 4, "hostPath": 3, "downwardAPI": 1}
_HOST_PATHS = {
    (host.DIRECTORY, "Directory"): 14,
    (host.DIRECTORY, ""): 1,
    (host.FILE, "File"): 1,
    (host.FILE, "FileOrCreate"): 2,
    (host.SOCKET, "Socket"): 2,
    ("/srv/new", "DirectoryOrCreate"): 2,
    ("/srv/new-file", "FileOrCreate"): 2,
    ("/srv/missing", "Directory"): 1,
    (host.FILE, "DirectoryOrCreate"): 1,
}
_ORPHANS = (
    ("subpath", "in-tree", "in-empty-dir"),
    ("same-disk", "own-filesystem", "dead-fuse"),
    ("twice", "holds-mount"),
    ("space",),
    ("busy", "open-file"),
    ("only-directories",),
)
_VERBS = {
    "update": 14,
    "restart": 7,
    "write": 4,
    "start": 2,
    "label": 2,
    "delete": 3,
    "idle": 2,
    "stop": 2,
    "reboot": 2,
    "orphan": 1,
    "mount_on_node": 2,
}
_THEMES = (
    (),
    ("subPath", "nested", "restart", "update", "then-restart", "optional", "object"),
    ("subPath", "items", "update", "optional"),
    ("nested", "items", "update", "optional", "object"),
    ("subPath", "nested", "update", "then-restart", "optional"),
    ("hostPath", "mount_on_node", "readOnly", "fsGroup"),
    ("hostPath", "mount_on_node", "mountPropagation"),
    ("emptyDir", "write", "runAsUser", "subPath", "reboot"),
    ("emptyDir", "write", "killed-set-up", "runAsUser", "fsGroup", "medium"),
    ("projected", "serviceAccountToken", "start", "label", "runAsUser"),
    ("delete", "orphan", "stop", "start", "root"),
    ("image-link", "absence", "downwardAPI", "label", "idle"),
    ("odd-value", "update", "object"),
    ("orphan", "emptyDir"),
    ("clash", "items", "update", "optional", "object"),
)
"""Each walk favours one theme, since a fault often needs several things that are rare."""
_FAVOURED_PERCENT, _FAVOURED_WEIGHT = 75, 12


def replayed(steps: Sequence[Operation]) -> History | None:
    """Return the history of these steps, or None if the specification does not cover them."""
    history = History()
    try:
        for step in steps:
            step.take(history)
    except Undefined:
        return None
    return history


class RandomWalk:
    """One walk, in which each step is drawn from the state that the others have led to."""

    def __init__(self, dice: Dice, withheld: Collection[str]) -> None:
        """`withheld` are the fields, kinds and verbs that the subject must not be sent."""
        self._dice, self._withheld = dice, withheld
        self._steps: list[Operation] = []
        self._history = History()
        self._serials = itertools.count(1)
        self._theme = dice.pick(_THEMES)
        self._kinds = {name: dice.pick(("ConfigMap", "Secret")) for name in _OBJECTS}

    def case(self) -> Example:
        dice = self._dice
        for name in _OBJECTS:
            if "absence" in self._withheld or not dice.chance(8):
                self._take(Operation("update", (self._kinds[name], name, self._content(name, {}))))
        self._start()
        for _ in range(2 + dice.below(7)):
            if not self._history.is_up and dice.chance(50):
                self._take(Operation("resume"))
            elif (verb := self._weighted(_VERBS)) == "start" or not self._history.pods:
                self._start()
            elif self._try(verb) and verb == "update" and self._may_restart():
                self._try("restart")
        self._take(Operation("resume"))
        variants = (("root", Layout.NEAR_LINK),) if self._may("root", 5) else ()
        return Example(tuple(self._steps), variants)

    def _may(self, name: str, percent: int) -> bool:
        percent = _FAVOURED_PERCENT if percent and name in self._theme else percent
        return name not in self._withheld and self._dice.chance(percent)

    def _may_restart(self) -> bool:
        """A new container meets what an update has left."""
        return "restart" not in self._withheld and self._may("then-restart", 30)

    def _weighted(self, weights: dict[str, int]) -> str:
        return self._dice.weighted(
            {
                name: weight + _FAVOURED_WEIGHT if name in self._theme else weight
                for name, weight in weights.items()
                if name not in self._withheld
            }
        )

    def _try(self, verb: str) -> bool:
        return any(self._take(Operation(verb, self._arguments(verb))) for _ in range(3))

    def _maybe(self, name: str, percent: int, value: Callable[[], object]) -> Document:
        return {name: value()} if self._may(name, percent) else {}

    def _perhaps(self, source: Document, name: str, percent: int) -> list[Document]:
        return [source] if self._may(name, percent) else []

    def _take(self, step: Operation) -> bool:
        if history := replayed([*self._steps, step]):
            self._steps.append(step)
            self._history = history
        return history is not None

    def _arguments(self, verb: str) -> tuple[Any, ...]:
        dice = self._dice
        name, pod = dice.pick([*self._history.pods.items()])
        container = dice.pick([*pod.containers.values()])
        match verb:
            case "update":
                sources = pods.sources_in(pod.document["spec"]["volumes"], "secret", "configMap")
                used = [pods.object_of(*source)[1] for source in sources]
                key = (self._kinds[chosen := dice.pick(used or _OBJECTS)], chosen)
                old = dict(self._history.objects.get(key, {}))
                return *key, None if self._may("absence", 12) else self._content(chosen, old)
            case "restart":
                return name, container.name
            case "write":
                return name, container.name, dice.pick(container.mounts).fields["mountPath"]
            case "label":
                return name, f"stage-{next(self._serials)}"
            case "orphan":
                hazards = Hazards(dice.pick(each) for each in _ORPHANS if dice.chance(35))
                return name, *(hazards if hazards.is_possible else ())
            case "stop":
                return (dice.chance(50),)
        return (name,) if verb == "delete" else ()

    def _content(self, name: str, old: dict[str, bytes]) -> dict[str, bytes]:
        dice, content = self._dice, {}
        odd_key = dice.pick(_ODD_KEYS)
        keys = (*KEYS, *old, odd_key) if dice.chance(15) else (*KEYS, *old)
        for key in dict.fromkeys(keys):
            fate, was = dice.weighted({"new": 3, "same": 1, "gone": 2 if old else 1}), old.get(key)
            if fate == "new":
                content[key] = self._value(name, was)
            elif fate == "same" and was is not None:
                content[key] = was
        return content

    def _value(self, name: str, was: bytes | None) -> bytes:
        value = f"value-{next(self._serials):03}-of-{name}".encode()
        if not self._may("odd-value", 4):
            return value
        # A large value changes only at its end, and the last of these only by a newline.
        return self._dice.pick((b"", _BINARY + value, _LARGE + value, (was or value) + b"\n"))

    def _start(self) -> None:
        """Start a pod with as many of the mounts that are drawn as the specification covers."""
        dice, name = self._dice, f"pod-{len(self._history.every_pod) + 1}"
        volumes = [self._volume(f"v{number}") for number in range(1, 2 + dice.below(3))]
        security = self._maybe("runAsUser", 25, lambda: 1000)
        security |= self._maybe("fsGroup", 25, lambda: 2000)
        mounts: dict[str, list[Document]] = {"main": [], "side": []}
        for _ in range(len(volumes) + dice.below(3) + ("nested" in self._theme)):
            own = mounts["side" if self._may("second-container", 15) else "main"]
            own.append(self._mount(volumes[sum(map(len, mounts.values())) % len(volumes)], own))
            pod = manifests.pod(name, mounts, volumes, security)
            if not replayed([*self._steps, Operation("start", ([pod],))]):
                own.pop()
        if any(mounts.values()):
            step = 1 + dice.below(20)
            kill = (step,) if self._may("killed-set-up", 8) else ()
            pod = manifests.pod(name, mounts, volumes, security)
            self._take(Operation("start", ([pod], *kill)))

    def _volume(self, name: str) -> Document:
        dice = self._dice
        kind = self._weighted(_KINDS)
        mode = self._maybe("defaultMode", 25, lambda: dice.pick(_MODES))
        match kind:
            case "emptyDir":
                source = self._maybe("medium", 35, lambda: "Memory")
                source |= self._maybe("sizeLimit", 50 if source else 0, lambda: "8Mi")
            case "hostPath":
                source = dict(zip(("path", "type"), dice.weighted(_HOST_PATHS), strict=True))
            case "downwardAPI":
                source = self._downward() | mode
            case "projected":
                sources = [dict([self._object_source()])]
                sources += self._perhaps(dict([self._object_source()]), "second-source", 30)
                sources += self._perhaps({"downwardAPI": self._downward()}, "downwardAPI", 25)
                token = {"serviceAccountToken": {"path": "token", "audience": "vault"}}
                sources += self._perhaps(token, "serviceAccountToken", 40)
                source = {"sources": sources} | mode
            case _:
                kind, source = self._object_source()
                source = manifests.as_volume_source(kind, source) | mode
        return {"name": name, kind: source}

    def _item(self, **fields: object) -> Document:
        mode = self._maybe("mode", 15, lambda: self._dice.pick(_MODES))
        path = self._dice.pick(("d", "d/a") if "clash" in self._theme else _ITEM_PATHS)
        return fields | {"path": path} | mode

    def _downward(self) -> Document:
        return {"items": [self._item(fieldRef={"fieldPath": self._dice.pick(_FIELDS)})]}

    def _object_source(self) -> tuple[str, Document]:
        dice = self._dice
        name, keys = dice.pick(_OBJECTS), KEYS[: 1 + dice.below(3)]
        items = [self._item(key=key) for key in keys] if self._may("items", 30) else []
        items = [*{item["path"]: item for item in items}.values()]
        # Without its keys, a required source would be absent.
        is_optional = self._may("optional", 80 if items else 50)
        is_optional = is_optional or bool(items and "absence" in self._withheld)
        source: Document = {"name": name}
        source |= {"optional": True} if is_optional else {}
        source |= {"items": items} if items else {}
        return "secret" if self._kinds[name] == "Secret" else "configMap", source

    def _mount(self, volume: Document, others: list[Document]) -> Document:
        dice, kind = self._dice, pods.kind_of(volume)
        if self._may("image-link", 5):
            path = dice.pick(_LINKED)
        elif others and self._may("nested", 45):
            path = f"{dice.pick(others)['mountPath']}/{dice.pick(_BELOW)}"
        else:
            path = dice.pick(_TOPS)
        mount = {"name": volume["name"], "mountPath": path}
        is_outermost = "nested" in self._theme and not others
        if not is_outermost and self._may("subPath", 30 if kind in pods.API_KINDS else 20):
            mount["subPath"] = dice.pick(manifests.likely_sub_paths(volume) or KEYS)
        elif kind not in pods.API_KINDS:
            mount |= self._maybe("subPathExpr", 10, lambda: f"logs/$({manifests.VARIABLE})")
        mount |= self._maybe("readOnly", 35 if kind == "hostPath" else 15, lambda: True)
        if kind == "hostPath":
            modes = ("HostToContainer", "Bidirectional")
            percent = 60 if "readOnly" in mount else 0
            recursive = self._maybe("recursiveReadOnly", percent, lambda: "Enabled")
            mount |= recursive or self._maybe("mountPropagation", 40, lambda: dice.pick(modes))
        return mount
