"""The workloads in a user's input, and the objects that they may refer to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from mountgate.manifest import validate
from mountgate.manifest.located import Fields

_TEMPLATE = ("spec", "template", "spec")
POD_SPECS = {
    "Pod": ("spec",),
    "Deployment": _TEMPLATE,
    "StatefulSet": _TEMPLATE,
    "DaemonSet": _TEMPLATE,
    "ReplicaSet": _TEMPLATE,
    "Job": _TEMPLATE,
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
}
_READ = (*POD_SPECS, "Secret", "ConfigMap", "ServiceAccount")
_GROUPS = ("", "apps", "batch", "extensions")


class Workload(NamedTuple):
    title: str
    namespace: str | None
    spec: Fields
    claims: list[str]


class Source(NamedTuple):
    """A Secret or a ConfigMap without its values, so that no output can have them."""

    keys: list[str]
    immutable: bool = False


@dataclass
class Inventory:
    workloads: list[Workload] = field(default_factory=list)
    _objects: dict[tuple[str, str, str | None], dict[str | None, Source]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """By kind, name and file (None for any), and then by namespace."""
    _tokenless_accounts: set[str] = field(default_factory=set)

    def add(self, documents: Iterable[Fields]) -> None:
        for document in documents:
            kind = str(document.get("kind"))
            # A custom resource may well be called Job.
            if str(document.get("apiVersion", "v1")).rpartition("/")[0] not in _GROUPS:
                continue
            if kind in _READ:
                self._add(kind, document)
            elif meant := [known for known in _READ if known.lower() == kind.lower().strip(" .")]:
                raise document.at("kind").refusal(f"There is no kind {kind!r}. Write {meant[0]}.")
            elif "kind" not in document and {"apiVersion", "metadata"} <= document.keys():
                raise document.place.refusal("`kind` is missing.")

    def _add(self, kind: str, document: Fields) -> None:
        metadata = document.section("metadata")
        name = str(metadata.get("name") or metadata.get("generateName") or "(unnamed)")
        namespace = str(metadata.get("namespace", "")) or None
        if kind in POD_SPECS:
            templates = document.section("spec").entries("volumeClaimTemplates")
            claims = [validate.claim_name(template) for template in templates]
            validate.pod_spec(spec := document.section(*POD_SPECS[kind]), claims)
            self.workloads.append(Workload(f"{kind}/{name}", namespace, spec, claims))
        elif kind != "ServiceAccount":
            source = Source(validate.keys_of(document), document.get("immutable") is True)
            for file in (document.place.file, None):
                self._objects[kind, name, file][namespace] = source
        elif document.get("automountServiceAccountToken") is False:
            self._tokenless_accounts.add(name)

    def find(self, kind: str, name: str, workload: Workload) -> Source | None:
        """The workload's own file comes first, since directories often hold several variants.

        What has no namespace will get kubectl's, which could be any.
        """
        for file in (workload.spec.place.file, None):
            namesakes = self._objects.get((kind, name, file), {})
            choices = [workload.namespace, None]
            if workload.namespace is None:
                choices += [*namesakes] if len(namesakes) == 1 else ["default"]
            if found := next(filter(None, map(namesakes.get, choices)), None):
                return found
        return None

    def gets_token(self, workload: Workload) -> bool:
        account = str(workload.spec.get("serviceAccountName", "default"))
        return bool(
            workload.spec.get(
                "automountServiceAccountToken", account not in self._tokenless_accounts
            )
        )
