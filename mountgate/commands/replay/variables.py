"""A container's environment, and `$(NAME)` as the kubelet expands it."""

import re
from collections.abc import Iterator

from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Fields
from mountgate.kube.manifest.sources import SourceObject
from mountgate.kube.manifest.workloads import Workload

REFERENCE = re.compile(r"\$\$|\$\(([^)]{0,253})\)")

_MOST_EXPANDED = 1 << 20
"""Characters, in all of a container's variables. Beyond that they count as unknown."""
_OF_A_SERVICE = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT|PORT)(_\w+)?")


class Variables:
    def __init__(
        self, container: Fields, workload: Workload, pod_name: str | None, inventory: Inventory
    ) -> None:
        self._workload, self._inventory = workload, inventory
        self._fields = {"metadata.name": pod_name, "metadata.namespace": workload.namespace}
        for section in ("labels", "annotations"):
            pairs = workload.metadata.peek(section).items()
            self._fields |= {f"metadata.{section}['{key}']": str(value) for key, value in pairs}
        self._expanded = 0
        self._open_prefixes: list[str] = []
        """Those of each `envFrom` whose object may have any key."""
        self.values = dict(self._from_objects(container))
        """None for a Secret's value, and for one that only the cluster knows."""
        for variable in container.mappings("env"):
            self.values[str(variable.get("name"))] = self._value(variable)

    def _object(self, kind: str, reference: Fields) -> SourceObject | None:
        return self._inventory.find(kind, str(reference.get("name")), self._workload)

    def _from_objects(self, container: Fields) -> Iterator[tuple[str, str | None]]:
        for entry in container.mappings("envFrom"):
            kind, key = (
                ("Secret", "secretRef") if "secretRef" in entry else ("ConfigMap", "configMapRef")
            )
            source, prefix = self._object(kind, entry.peek(key)), str(entry.get("prefix", ""))
            if not source or source.is_open:
                self._open_prefixes.append(prefix)
            if source:
                yield from ((prefix + name, source.texts.get(name)) for name in source.keys)

    def _value(self, variable: Fields) -> str | None:
        if "valueFrom" not in variable:
            return self.expand(str(variable.get("value", "")))
        if reference := variable.peek("valueFrom", "configMapKeyRef"):
            source = self._object("ConfigMap", reference)
            return source.texts.get(str(reference.get("key"))) if source else None
        return self._fields.get(str(variable.peek("valueFrom", "fieldRef").get("fieldPath")))

    def known(self) -> dict[str, str]:
        return {name: value for name, value in self.values.items() if value is not None}

    def may_come_unlisted(self, name: str) -> bool:
        is_open = self._workload.is_custom or name.startswith(tuple(self._open_prefixes))
        return is_open or bool(_OF_A_SERVICE.fullmatch(name))

    def lacking(self, text: str) -> list[str]:
        """Return the variables in a text that are certain to be undefined or empty."""
        names = filter(None, REFERENCE.findall(text))
        return [
            name
            for name in names
            if self.values.get(name) == ""
            or not (name in self.values or self.may_come_unlisted(name))
        ]

    def expand(self, text: str) -> str | None:
        """Return None unless the input gives every value."""
        values = [self.values.get(name) for name in REFERENCE.findall(text) if name]
        self._expanded += sum(len(value or "") for value in values)
        if None in values or (values and self._expanded > _MOST_EXPANDED):
            return None
        return REFERENCE.sub(lambda found: self.values[found[1]] or "" if found[1] else "$", text)

    def expand_known(self, text: str) -> str:
        """Leave each reference as it is unless the input gives its value."""
        return REFERENCE.sub(
            lambda found: found[0] if (value := self.expand(found[0])) is None else value, text
        )
