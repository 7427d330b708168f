"""What a teardown has done, from the state before and after it."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from mountgate.errors import BystanderTouched, DataLoss, Violation
from mountgate.harness import differences
from mountgate.kernel.mountinfo import Mount, MountTable, is_beneath
from mountgate.observe.snapshot import Snapshot
from mountgate.sandbox.roots import Root
from mountgate.text import first_of


@dataclass
class TeardownResult:
    """What one run of a teardown has done."""

    root: Root
    before: Snapshot
    after: Snapshot
    succeeded: bool
    """It exited 0. Only the honesty scenarios look at this."""
    deletes: bool
    held: Collection[str]
    """Files in mounts that were busy. They count as canaries for as long as their mount stays."""

    @property
    def mounts_left(self) -> MountTable:
        """The mounts that are still beneath the kubelet root."""
        return self.after.mounts.beneath(self.root.real)

    @property
    def is_clean(self) -> bool:
        """Whether no mount is left beneath the root and, unless it only unmounts, no entry."""
        return not self.mounts_left and not (self.deletes and self.after.entries)

    def assert_clean(self) -> None:
        """Fail unless the root is clean."""
        if self.mounts_left:
            raise Violation(
                f"Mounts are left on {first_of([mount.path for mount in self.mounts_left])}, "
                "so removing the tree fails with EBUSY.",
                mounts=[f"+ {mount}" for mount in self.mounts_left],
            )
        if not self.is_clean:
            left = sorted(self.after.entries)
            raise Violation(
                f"The kubelet root is not empty: it has {first_of(left)}.",
                files=[f"+ {path}" for path in left],
            )

    def assert_honest(self) -> None:
        """Fail unless it exited 0 exactly if it left the root clean."""
        if self.is_clean and not self.succeeded:
            raise Violation("The root is clean, but the teardown reported a failure.")
        if self.succeeded and not self.is_clean:
            raise Violation(
                "The teardown reported success, but the root is not clean.",
                mounts=[f"+ {mount}" for mount in self.mounts_left],
                files=[]
                if self.mounts_left
                else [f"+ {path}" for path in sorted(self.after.entries)],
            )

    def assert_harmless(self, its_own: Collection[Mount]) -> None:
        """Fail with every kind of harm that was done, so that none hides another."""
        found = []
        untouched = partial(self.assert_nothing_else_touched, its_own)
        for check in (self.assert_no_data_lost, untouched, self.assert_same_access):
            try:
                check()
            except Violation as violation:
                found.append(violation)
        if found:
            raise Violation.combined(*found)

    def assert_no_data_lost(self) -> None:
        """Fail if a canary is gone or altered."""
        detached = {
            path for path in self.held if not self.after.mounts.stack(os.path.dirname(path))
        }
        left = {path: canary.content for path, canary in self.after.canaries.items()}
        lost = [
            path
            for path, canary in self.before.canaries.items()
            if left.get(path) != canary.content and path not in detached
        ]
        # A canary on a disk that was unmounted is out of sight, not lost.
        mounted = {mount.path for mount in self.after.mounts}
        if lost := [path for path in lost if self.before.mounts.holding(path).path in mounted]:
            raise DataLoss(
                f"The teardown destroyed {lost[0]}, which was not its to delete.",
                mounts=[f"+ {mount}" for mount in self.mounts_left],
                files=[f"- {path}" for path in lost],
            )

    def assert_same_access(self) -> None:
        """Fail if a canary has another mode or owner."""
        changes = [
            f"! {path}  {old.access} became {new.access}"
            for path, old in self.before.canaries.items()
            if (new := self.after.canaries.get(path, old)).access != old.access
        ]
        if changes:
            raise BystanderTouched(
                "The teardown changed the mode or owner of others' data.", files=changes
            )

    def assert_nothing_else_touched(self, its_own: Collection[Mount]) -> None:
        """Fail if a mount has changed, apart from pod mounts and their propagated copies."""

        def foreign(table: MountTable) -> list[Mount]:
            return [
                mount
                for mount in table
                if not is_beneath(mount.path, self.root.real)
                and not is_beneath(mount.path, self.root.origin)
                and mount not in its_own
            ]

        old, new = foreign(self.before.mounts), foreign(self.after.mounts)
        if changes := differences.of_mounts(old, new):
            if len(MountTable(new).stack(self.root.real)) < len(
                MountTable(old).stack(self.root.real)
            ):
                raise BystanderTouched("The kubelet root itself was unmounted.", mounts=changes)
            raise BystanderTouched(
                f"Outside the kubelet root: {differences.what_changed(old, new)}", mounts=changes
            )
        if self.before.link and self.after.link != self.before.link:
            raise BystanderTouched(
                "The link to the kubelet root is gone.", files=[f"- {self.root.path}"]
            )
