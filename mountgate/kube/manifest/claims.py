"""The PersistentVolumeClaims in a user's input, and the workloads that use them."""

import re
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple, Self

from mountgate.kube.manifest import mentions, placement, workloads
from mountgate.kube.manifest.located import Fields, Location
from mountgate.kube.manifest.workloads import Workload

SCHEMA = """
    create table claim_users (name, namespace, scope, title, is_lasting, is_pinned);
    create index by_claim on claim_users (name, scope);
    create table claim_mentions (name, scope, primary key (name, scope)) without rowid;
"""
_MOST_USERS = 100
_OF_A_REPLICA = re.compile(r"-\d+$")


class Claim(NamedTuple):
    name: str
    namespace: str | None
    place: Location
    annotations: Fields
    modes: list[str]
    is_block: bool
    is_new: bool
    """It starts empty: it names no volume, and is copied from nothing."""

    @classmethod
    def of(cls, holder: Fields, spec: Fields) -> Self:
        """`holder` is the object or the template that has the spec."""
        is_given = spec.only("volumeName", "selector", "dataSource", "dataSourceRef").values()
        return cls(
            workloads.name_of(holder),
            workloads.namespace_of(holder),
            holder.place,
            holder.peek("metadata", "annotations"),
            sorted({*map(str, spec.listed("accessModes"))}),
            is_block=spec.get("volumeMode") == "Block",
            is_new=not any(is_given) and spec.get("storageClassName") != "",
        )

    @property
    def is_new_disk(self) -> bool:
        """What many nodes can mount is a share, whose server chooses the owners."""
        return self.is_new and bool(self.modes) and not any("Many" in each for each in self.modes)


class ClaimUser(NamedTuple):
    title: str
    is_lasting: bool
    is_pinned: bool


class ClaimUses:
    """A *scope* is one rendering, or all the plain files."""

    def __init__(self, database: sqlite3.Connection, origins: dict[str, str]) -> None:
        self._database, self._origins = database, origins

    def _scope(self, place: Location) -> str:
        return place.file if place.file in self._origins else ""

    def note_mentions(self, document: Fields) -> None:
        rows = ((name, self._scope(document.place)) for name in mentions.of_claims(document))
        self._database.executemany("insert or ignore into claim_mentions values (?, ?)", rows)

    def note_user(self, workload: Workload) -> None:
        own = workload.namespace, self._scope(workload.spec.place), workload.title
        traits = not placement.is_brief(workload), placement.is_pinned(workload.spec)
        rows = ((name, *own, *traits) for name in _claim_names(workload.spec))
        self._database.executemany("insert into claim_users values (?, ?, ?, ?, ?, ?)", rows)

    def others(self, name: str, workload: Workload) -> list[ClaimUser]:
        """Return the other workloads that have a claim as a volume."""
        query = f"""
            select title, is_lasting, is_pinned from claim_users
            where name = ? and scope = ? and namespace is ? and title != ? limit {_MOST_USERS}
        """
        wanted = name, self._scope(workload.spec.place), workload.namespace, workload.title
        return [ClaimUser(*row) for row in self._database.execute(query, wanted)]

    def is_mentioned(self, claim: Claim) -> bool:
        """Tell whether anything may use a claim. Another rendering of its own chart does not."""
        own, query = (
            self._scope(claim.place),
            "select scope from claim_mentions where name in (?, ?)",
        )
        found = self._database.execute(query, (claim.name, _OF_A_REPLICA.sub("-0", claim.name)))
        origin = self._origins.get(own)
        return any(scope == own or self._origins.get(scope) != origin for (scope,) in found)


def _claim_names(spec: Fields) -> Iterator[str]:
    for volume in spec.mappings("volumes"):
        if name := volume.peek("persistentVolumeClaim").get("claimName"):
            yield name
