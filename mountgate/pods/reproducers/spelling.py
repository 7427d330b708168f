"""Spell the paths, the values and the objects of a node in a script that runs on another."""

import base64
import copy
import posixpath
import re
import uuid
from collections.abc import Collection, Iterator, Sequence

import yaml

from mountgate.kube.manifest.objects import Document
from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation
from mountgate.node.sandbox.layout import DISKS
from mountgate.node.secrets.needles import telltale
from mountgate.pods.reproducers import steps
from mountgate.pods.reproducers.promises import values_of
from mountgate.pods.reproducers.steps import Step
from mountgate.trial.reproducers import shell
from mountgate.trial.reproducers.planting import Printer

IMAGES = ("alpine:3.20", "alpine:3.21", "alpine:3.22", "alpine:3.19")
"""Like the stand-in, it is busybox with a link from /var/run. Each restart takes the next."""

_LONGEST_VALUE = 120
_GENERATION = re.compile(r"(.*)/\.\.\d{4}_\d\d_[\d_.]+(/.*)?", re.DOTALL)


class Paths(Printer):
    """Prints paths, and operations on the node, with the script's variables."""

    def __init__(
        self, taken: Sequence[Step], root: str, scratch: str, files: Collection[str]
    ) -> None:
        super().__init__(files)
        self.pods: dict[str, str] = {}
        """The variable for each pod's directory."""
        for sync in (step for step in taken if isinstance(step, steps.Sync)):
            for name, directory in sync.directories.items():
                variable = "pod_" + re.sub(r"\W", "_", name, flags=re.ASCII)
                number = f"_{len(self.pods)}" if variable in self.pods.values() else ""
                self.pods.setdefault(directory, variable + number)
        self._root = root
        self._tops = {**self.pods, root: "root", scratch: "dir", DISKS: "dir"}
        for top, variable in self._tops.items():
            self.name(top, variable)

    def split(self, path: str) -> tuple[str, str]:
        """Return the variable that a path starts with, if any, and the rest."""
        for top, variable in self._tops.items():
            if is_within(path, top):
                return variable, path.removeprefix(top)
        return "", path

    def word(self, path: str) -> str:
        variable, _ = self.split(path)
        if variable in self.pods.values() and (match := _GENERATION.fullmatch(path)):
            current = f'"$(readlink {self.word(f"{match[1]}/..data")})"'
            return f"{self.word(match[1])}/{current}{shell.quoted(match[2]) if match[2] else ''}"
        word = super().word(path)
        if not word.startswith('"$') and is_within(path, posixpath.dirname(self._root)):
            # Scenarios use such a place to be on the same disk as the kubelet's directory.
            return self.word(
                f"{self._root}/other{path.removeprefix(posixpath.dirname(self._root))}"
            )
        return word

    def _printed(self, operation: Operation) -> Iterator[str]:
        if isinstance(operation, op.MakeLink) and not posixpath.isabs(operation.target):
            end = steps.source_of(operation)
            if self.split(end)[0] != self.split(operation.path)[0]:
                yield f"ln -s --relative {self.word(end)} {self.word(operation.path)}"
                return
        yield from super()._printed(operation)


class Values:
    """Replaces each secret that could be somebody's own, and each value that is too long to read,
    with one of the same length."""

    def __init__(self, taken: Sequence[Step], *, shortens: bool) -> None:
        self._labels: dict[bytes, str] = {}
        for step in taken:
            if isinstance(step, steps.Apply) and step.document["kind"] in ("Secret", "ConfigMap"):
                for value in values_of(step.document).values():
                    is_secret = step.document["kind"] == "Secret" and telltale(value)
                    if is_secret or (shortens and len(value) > _LONGEST_VALUE):
                        self._labels.setdefault(value, f"v{len(self._labels) + 1}-")

    def literal(self, value: bytes) -> bytes | None:
        """Return what a script has in its place, or None if a command must make that."""
        if not (label := self._labels.get(value)):
            return value
        return label.ljust(len(value), "x").encode() if len(value) <= _LONGEST_VALUE else None

    def command(self, value: bytes) -> str:
        if (literal := self.literal(value)) is not None:
            return shell.printf(literal)
        return f"printf {self._labels[value]}%0{len(value) - len(self._labels[value])}d 0"


def _text(data: bytes) -> str | None:
    text = data.decode(errors="surrogateescape")
    return text if text.replace("\n", "").isprintable() else None


class Manifests:
    def __init__(self, paths: Paths, values: Values) -> None:
        self._paths, self._values = paths, values
        self._expansions: dict[str, str] = {}

    def _expanded(self, expression: str) -> str:
        self._expansions[mark := f"x{uuid.uuid4().hex[:12]}"] = expression
        return mark

    def _fill(self, document: Document) -> None:
        values, is_secret = values_of(document), document["kind"] == "Secret"
        encoded, plain = ("data", "stringData") if is_secret else ("binaryData", "data")
        document[plain], document[encoded] = {}, {}
        for key, value in values.items():
            if (literal := self._values.literal(value)) is None:
                document[plain][key] = self._expanded(f"$({self._values.command(value)})")
            elif (text := _text(literal)) is not None:
                document[plain][key] = text
            else:
                document[encoded][key] = base64.b64encode(literal).decode()
        document["metadata"].pop("annotations", None)  # No volume shows them.

    def _adapt(self, spec: Document) -> None:
        for container in spec.get("initContainers", ()):
            container["image"] = IMAGES[0]
        for container in spec["containers"]:
            container.update(image=IMAGES[0], command=["sleep", "86400"])
            container.pop("args", None)
        for source in (each["hostPath"] for each in spec.get("volumes", ()) if "hostPath" in each):
            variable, rest = self._paths.split(source["path"])
            source["path"] = (self._expanded(f"${variable}") if variable else "") + rest
        # It then needs no pod network, and has no volumes but its own.
        spec.update(hostNetwork=True, automountServiceAccountToken=False)
        spec["terminationGracePeriodSeconds"] = 1

    def _portable(self, original: Document) -> Document:
        document = copy.deepcopy(original)
        del document["metadata"]["namespace"]
        if document["kind"] == "Pod":
            self._adapt(document["spec"])
        elif document["kind"] in ("Secret", "ConfigMap"):
            self._fill(document)
        for holder in (document, document["metadata"], document.get("spec", {})):
            for name in [name for name, value in holder.items() if value == {}]:
                del holder[name]
        return document

    def given_to(self, command: str, documents: Sequence[Document]) -> str:
        self._expansions.clear()
        portable = [self._portable(document) for document in documents]
        text = yaml.safe_dump_all(portable, sort_keys=False, default_flow_style=None, width=100)
        if not self._expansions:
            return shell.here_document(command, text)
        text = re.sub(r"[\\$`]", r"\\\g<0>", text)
        for mark, expression in self._expansions.items():
            text = text.replace(mark, expression)
        return f"{command} <<EOF\n{text}EOF"
