"""Work out from the objects alone which files a container has been promised."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence

from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.observe.files import RegularFile
from mountgate.pods import payloads
from mountgate.pods.payloads import Payload
from mountgate.pods.reproducers import steps
from mountgate.pods.reproducers.steps import Place, Step

Objects = Mapping[tuple[str, str], Document]

_KINDS = {"secret": "Secret", "configMap": "ConfigMap"}


def values_of(document: Document) -> dict[str, bytes]:
    """Return those of a Secret or a ConfigMap."""
    is_secret = document["kind"] == "Secret"
    encoded, plain = ("data", "stringData") if is_secret else ("binaryData", "data")
    found = {key: base64.b64decode(text) for key, text in (document.get(encoded) or {}).items()}
    return found | {key: text.encode() for key, text in (document.get(plain) or {}).items()}


def _own_field(pod: Document, item: Document) -> bytes | None:
    field = item.get("fieldRef", {}).get("fieldPath", "")
    if match := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", field):
        return str((pod["metadata"].get(match[1]) or {}).get(match[2], "")).encode()
    return pod["metadata"]["name"].encode() if field == "metadata.name" else None


def _payload(pod: Document, volume: Document, objects: Objects) -> Payload | None:
    """Return None if the volume cannot be refreshed, for lack of an object or a key."""
    found = {}
    for holder in volume["projected"].get("sources", ()) if "projected" in volume else [volume]:
        for field in holder.keys() & {*_KINDS, "downwardAPI"}:
            source = holder[field]
            mode = volume.get("projected", source).get("defaultMode", 0o644)
            name = source.get("secretName") or source.get("name", "")
            document = objects.get((_KINDS.get(field, ""), name))
            values = values_of(document) if document else {}
            is_required = field in _KINDS and not source.get("optional")
            if is_required and not document:
                return None
            for item in source.get("items") or [{"key": key, "path": key} for key in values]:
                data = values.get(item["key"]) if "key" in item else _own_field(pod, item)
                if data is not None:
                    found[item["path"]] = RegularFile(data, item.get("mode", mode))
                elif is_required:
                    return None
    return payloads.granted(found, (pod["spec"].get("securityContext") or {}).get("fsGroup"))


class Promises:
    """What one container should find after these steps."""

    def __init__(self, taken: Sequence[Step], place: Place) -> None:
        self._history: dict[str, list[Payload]] = {}
        """Of each volume."""
        self._at_start: dict[str, int] = {}
        """How long each history was when the container started."""
        self.mounts: list[Document] = []
        objects: dict[tuple[str, str], Document] = {}
        for step in taken:
            pod = objects.get(("Pod", place.pod))
            if isinstance(step, steps.Apply):
                objects[steps.key_of(step.document)] = step.document
            elif isinstance(step, steps.Delete):
                if objects.pop(steps.key_of(step.document), None) is pod:
                    self._history, self._at_start = {}, {}
            elif pod and isinstance(step, steps.Sync | steps.Restart):
                self._refresh(pod, objects, place)
                is_restart = isinstance(step, steps.Restart) and step.place == place
                is_running = isinstance(step, steps.Sync) and place.pod in step.running
                if is_restart or (is_running and not self._at_start):
                    self._at_start = {name: len(each) for name, each in self._history.items()}
            elif isinstance(step, steps.KillContainers):
                self._at_start = {}

    def _refresh(self, pod: Document, objects: Objects, place: Place) -> None:
        for volume in pod["spec"].get("volumes", ()):
            if (payload := _payload(pod, volume, objects)) is not None:
                self._history.setdefault(volume["name"], []).append(payload)
        for container in pod["spec"]["containers"]:
            if container["name"] == place.container:
                self.mounts = container.get("volumeMounts", [])

    def files(self) -> Iterator[tuple[str, str, list[RegularFile | None]]]:
        """Yield a mount point, a path in it, and each thing that may be there.

        A subPath may show any version since the container has started.
        """
        points = [mount["mountPath"].rstrip("/") for mount in self.mounts]
        for point, mount in zip(points, self.mounts, strict=True):
            history, inner = self._history.get(mount["name"], []), mount.get("subPath", "")
            first = self._at_start.get(mount["name"], 0) if inner else len(history)
            for name in sorted({name for payload in history for name in payload}):
                if "subPathExpr" in mount or (inner and not is_within(f"/{name}", f"/{inner}")):
                    continue
                path = point + f"/{name}".removeprefix(f"/{inner}" if inner else "")
                allowed = [payload.get(name) for payload in history[max(0, first - 1) :]]
                is_covered = any(is_within(path, p) and len(p) > len(point) for p in points)
                is_directory = any(each.startswith(f"{name}/") for each in history[-1]) or any(
                    is_within(each, path) and each != point for each in points
                )
                if not (is_covered or is_directory or (inner and None in allowed)):
                    yield point, path, [*dict.fromkeys(allowed)]
