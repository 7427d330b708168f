"""Expand `$(NAME)` from a container's `env`, as the kubelet does."""

import re

from mountgate.kube.manifest.inventory import Inventory
from mountgate.kube.manifest.located import Fields
from mountgate.kube.manifest.workloads import Workload

REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")

_MOST_EXPANDED = 1 << 20
"""Characters, in all of a container's variables. Beyond that they count as unknown."""
_OF_A_SERVICE = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT|PORT)(_\w+)?")


class Variables:
    def __init__(
        self, container: Fields, workload: Workload, pod_name: str | None, inventory: Inventory
    ) -> None:
        self._container, self._workload, self._inventory = container, workload, inventory
        fields = {"metadata.name": pod_name, "metadata.namespace": workload.namespace}
        for section in ("labels", "annotations"):
            pairs = workload.metadata.peek(section).items()
            fields |= {f"metadata.{section}['{key}']": str(value) for key, value in pairs}
        self._expanded = 0
        self._values: dict[str, str | None] = {}
        """None for a value that only the cluster knows."""
        for variable in container.mappings("env"):
            if "valueFrom" in variable:
                value = fields.get(str(variable.peek("valueFrom", "fieldRef").get("fieldPath")))
            else:
                value = self.expand(str(variable.get("value", "")))
            self._values[str(variable.get("name"))] = value

    def _may_come_unlisted(self, name: str) -> bool:
        for entry in self._container.mappings("envFrom"):
            kind, key = (
                ("Secret", "secretRef") if "secretRef" in entry else ("ConfigMap", "configMapRef")
            )
            source = self._inventory.find(kind, str(entry.peek(key).get("name")), self._workload)
            if name.startswith(prefix := str(entry.get("prefix", ""))) and (
                not source or source.is_open or name.removeprefix(prefix) in source.keys
            ):
                return True
        return self._workload.is_custom or bool(_OF_A_SERVICE.fullmatch(name))

    def lacking(self, text: str) -> list[str]:
        """Return the variables in a text that are certain to be undefined or empty."""
        names = filter(None, REFERENCE.findall(text))
        return [
            name
            for name in names
            if self._values.get(name) == ""
            or not (name in self._values or self._may_come_unlisted(name))
        ]

    def expand(self, text: str) -> str | None:
        """Return None unless the input gives every value."""
        values = [self._values.get(name) for name in REFERENCE.findall(text) if name]
        self._expanded += sum(len(value or "") for value in values)
        if None in values or (values and self._expanded > _MOST_EXPANDED):
            return None
        return REFERENCE.sub(lambda found: self._values[found[1]] or "" if found[1] else "$", text)
