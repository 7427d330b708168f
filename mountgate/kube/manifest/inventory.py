"""The workloads in a user's input, and the objects that they may refer to.

They are kept in a temporary database, so that no size of input fills the memory.
"""

import contextlib
import functools
import pickle
import re
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mountgate.kube.manifest import claims, mentions, sources, workloads
from mountgate.kube.manifest.claims import Claim, ClaimUses
from mountgate.kube.manifest.located import Fields, Location, Unusable
from mountgate.kube.manifest.shapes import likest
from mountgate.kube.manifest.sources import SourceObject
from mountgate.kube.manifest.workloads import POD_SPECS, PassedOver, Workload

CLAIM = "PersistentVolumeClaim"

_SCALER = "HorizontalPodAutoscaler"
_KNOWN = (*POD_SPECS, "Secret", "ConfigMap", "ServiceAccount", CLAIM)
_IN_EVERY_NAMESPACE = {"kube-root-ca.crt": "ca.crt", "openshift-service-ca.crt": "service-ca.crt"}
_MOST_NAMESAKES = 100
_MOST_KINDS = 200
_MOST_MERGED = 200
_SCHEMA = """
    create table workloads (file, content);
    create table objects (kind, name, namespace, file, content);
    create index by_name on objects (name, kind, file);
    create table mentions (name, role, primary key (name, role)) without rowid;
"""


class Merged(NamedTuple):
    """An object that has replaced the one before it, for lack of a `---` between them."""

    title: str
    place: Location


class Inventory(contextlib.AbstractContextManager["Inventory"]):
    def __init__(self, origins: dict[str, str] | None = None) -> None:
        """`origins` gives each rendering's directory. Those of one directory are alternatives."""
        self._origins = origins or {}
        self.others: dict[str, int] = {}
        """How many objects of each kind have no pod, and fill no volume."""
        self.merged: list[Merged] = []
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA + claims.SCHEMA)
        self.claims = ClaimUses(self._database, self._origins)

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def add(
        self, readings: Iterable[Fields | Unusable | PassedOver]
    ) -> Iterator[Unusable | PassedOver]:
        """Take in what can be used, and yield what cannot."""
        for reading in readings:
            try:
                yield from self._add(reading) if isinstance(reading, Fields) else [reading]
            except Unusable as refusal:
                yield Unusable(refusal.place, refusal.cause)
            del reading  # Two of the largest would not fit in memory.

    def _add(self, document: Fields) -> Iterator[PassedOver]:
        if not isinstance(kind := document.get("kind"), str):
            if {"apiVersion", "metadata"} <= document.keys():
                raise document.place.refusal("`kind` is missing.")
            self._count_other("not a Kubernetes object")
            return
        is_builtin = workloads.is_builtin(document)
        if is_builtin and kind not in _KNOWN and (meant := likest(kind[:99], _KNOWN, 0.9)):
            raise document.at("kind").refusal(f"There is no kind {kind!r:.80}. Write {meant}.")
        self.claims.note_mentions(document)
        if "metadata" in document.overridden and len(self.merged) < _MOST_MERGED:
            self.merged.append(Merged(workloads.title_of(document), document.at("metadata")))
        if is_builtin and kind in ("Secret", "ConfigMap"):
            self._add_source(document)
            return
        if is_builtin and kind == "ServiceAccount":
            self._store(document, document.get("automountServiceAccountToken") is not False)
        elif is_builtin and kind == CLAIM:
            self._store(document, Claim.of(document, document.peek("spec")))
        elif kind == _SCALER:
            target = (spec := document.peek("spec")).peek("scaleTargetRef")
            title = f"{target.get('kind')}/{target.get('name')}"
            self._store(document, spec.get("maxReplicas"), title)
        named = (pair for pair in mentions.of(document) if len(pair[0]) <= 253)
        self._database.executemany("insert or ignore into mentions values (?, ?)", named)
        found = None
        for found in workloads.find(document):
            if isinstance(found, PassedOver):
                yield found
            else:
                row = document.place.file, pickle.dumps(found)
                self._database.execute("insert into workloads values (?, ?)", row)
                self.claims.note_user(found)
        if not found:
            self._count_other(kind[:63])

    def _count_other(self, kind: str) -> None:
        kind = kind if kind in self.others or len(self.others) < _MOST_KINDS else "other"
        self.others[kind] = self.others.get(kind, 0) + 1

    def _add_source(self, document: Fields) -> None:
        try:
            self._store(document, sources.read(document))
        except Unusable:
            self._store(document, SourceObject([], is_open=True))  # One error is enough.
            raise

    def _store(self, document: Fields, content: object, name: str = "") -> None:
        name, namespace = name or workloads.name_of(document), workloads.namespace_of(document)
        row = document["kind"], name, namespace, document.place.file, pickle.dumps(content)
        self._database.execute("insert into objects values (?, ?, ?, ?, ?)", row)

    def _has(self, query: str, *arguments: object) -> bool:
        return self._database.execute(query, arguments).fetchone() is not None

    def count(self) -> int:
        return int(self._database.execute("select count(*) from workloads").fetchone()[0])

    def workloads(self) -> Iterator[Workload]:
        for (content,) in self._database.execute("select content from workloads"):
            yield pickle.loads(content)

    def _variants(self, kind: str, name: str, workload: Workload) -> list[object]:
        """The workload's own file comes first, since directories often hold several variants.

        What has no namespace will get kubectl's, which could be any.
        """
        query = f"""
            select file, content from objects
            where name = :name and kind = :kind and (:file is null or file = :file)
            and (:namespace is null or namespace is null or namespace = :namespace)
            order by namespace is not :namespace, rowid desc limit {_MOST_NAMESAKES}
        """
        wanted = {"name": name, "kind": kind, "namespace": workload.namespace}
        origin = self._origins.get(workload.spec.place.file, object())
        for file in (workload.spec.place.file, None):
            last: dict[str, bytes] = {}
            for own, content in self._database.execute(query, wanted | {"file": file}):
                if file or self._origins.get(own) != origin:
                    last.setdefault(own, content)
            if last:
                return [*map(pickle.loads, last.values())]
        return []

    def find(self, kind: str, name: str, workload: Workload) -> SourceObject | None:
        if variants := self._variants(kind, name, workload):
            return SourceObject.any_of(each for each in variants if isinstance(each, SourceObject))
        if kind == "ConfigMap" and name in _IN_EVERY_NAMESPACE:
            return SourceObject([_IN_EVERY_NAMESPACE[name]])
        return None

    def claim(self, name: str, workload: Workload) -> Claim | None:
        """Of several with one name, return one that is for a filesystem and is easiest to share."""
        found = [each for each in self._variants(CLAIM, name, workload) if isinstance(each, Claim)]
        return min(found, key=lambda each: (each.is_block, each.is_new_disk), default=None)

    def unused_claims(self) -> Iterator[Claim]:
        query = "select content from objects where kind = ?"
        claims = (pickle.loads(content) for (content,) in self._database.execute(query, [CLAIM]))
        return (claim for claim in claims if not self.claims.is_mentioned(claim))

    def most_replicas(self, workload: Workload) -> int:
        """Return how far an autoscaler may scale a workload."""
        found = self._variants(_SCALER, workload.title, workload)
        return min((each for each in found if isinstance(each, int)), default=0)

    def gets_token(self, workload: Workload) -> bool:
        spec = workload.spec
        if (wish := spec.get("automountServiceAccountToken")) is not None:
            return bool(wish)
        account = str(spec.get("serviceAccountName") or spec.get("serviceAccount") or "default")
        return all(self._variants("ServiceAccount", account, workload))

    def may_be_made(self, name: str) -> bool:
        """Tell whether something in the input may make an object of this name."""
        return self._has("select 1 from mentions where name = ? and role = 'made'", name)

    def meant_by(self, kind: str, name: str) -> str | None:
        """Return an object that nothing uses, and that a name which is lacking may be meant for."""
        namesakes = "select kind, namespace from objects where name = ? limit 9"
        found = self._database.execute(namesakes, [name]).fetchall()
        for namespace in (namespace for other, namespace in found if other == kind):
            return f"{kind}/{name} in the namespace {namespace}"
        for other, candidate in self._unused:
            if candidate == name or (other == kind and _is_like(name, candidate)):
                return f"{other}/{candidate}"
        return None

    @functools.cached_property
    def _unused(self) -> list[tuple[str, str]]:
        query = f"""
            select kind, name from objects where kind in ('Secret', 'ConfigMap')
            and (kind, name) not in (select role, name from mentions)
            and name not in (select name from mentions where role in ('made', 'named'))
            limit {_MOST_NAMESAKES}
        """
        return self._database.execute(query).fetchall()


def _is_like(name: str, other: str) -> bool:
    """They differ by a slip of the keys, or one has a word more at one end."""
    short, long = sorted((name, other), key=len)
    if re.fullmatch(rf"\w+-{re.escape(short)}|{re.escape(short)}-\w+", long):
        return True
    # A release's name makes all of its objects alike, so only the words that differ count.
    ours, theirs = name.split("-"), other.split("-")
    only_ours = "".join(word for word in ours if word not in theirs)
    only_theirs = "".join(word for word in theirs if word not in ours)
    return bool(likest(only_ours, (only_theirs,), 0.75))
