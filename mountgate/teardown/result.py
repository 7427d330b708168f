"""Judge one run of a teardown, from the state of its node before and after."""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from mountgate.errors import BystanderTouched, DataLoss, Victim, Violation
from mountgate.node.kernel.mountinfo import Mount, MountTable, is_within
from mountgate.node.observe import outside
from mountgate.node.observe.tree import TreeEntry
from mountgate.teardown.snapshot import Snapshot
from mountgate.teardown.territory import Territory
from mountgate.text import first_of
from mountgate.trial import differences, harm


def _settings(mount: Mount) -> str:
    """Describe what a teardown could change about a mount without unmounting it."""
    kinds = sorted(tag.partition(":")[0] for tag in mount.propagation) or ["private"]
    return f"{','.join(mount.options)} {'+'.join(kinds)}, filesystem {mount.super_options[0]}"


@dataclass
class TeardownResult:
    """What one run of a teardown has done."""

    territory: Territory
    """The places that the teardown was meant to clean."""
    before: Snapshot
    """The node as the teardown found it."""
    after: Snapshot
    """The node as it was left."""
    succeeded: bool
    """Whether it exited 0."""
    left_running: Sequence[str] = ()
    """The command lines of the processes that it started, and that have outlived it."""
    bystanders: Mapping[int, str] = field(default_factory=dict)
    """The processes that had to live on, and what to call each."""
    culprit: str = "The teardown"
    """Whom a failure blames for lost or altered data."""
    installed: Collection[str] = ()
    """The files from --setup-cmd that had to stay."""

    @property
    def mounts_left(self) -> MountTable:
        """The mounts that should have gone, and have not."""
        return MountTable(m for m in self.after.mounts if self.territory.must_unmount(m.path))

    @property
    def _entries_left(self) -> list[str]:
        return sorted(filter(self.territory.must_delete, self.after.entries))

    @property
    def is_clean(self) -> bool:
        """Whether no mount is left beneath the root and, unless it only unmounts, no entry."""
        return not self.mounts_left and not self._entries_left

    @property
    def changed_root(self) -> bool:
        """Whether it has unmounted, deleted or altered anything beneath the root."""
        before, after = (
            (each.entries, each.mounts.beneath(self.territory.root))
            for each in (self.before, self.after)
        )
        return before != after or any(self._changed_canaries())

    def _remains(self, message: str) -> Violation:
        if not (left := self.mounts_left):
            return Violation(message, files=[f"+ {path}" for path in self._entries_left])
        violation = Violation(message, mounts=[f"+ {m}" for m in left], rows=[m.row for m in left])
        # A mount cannot go before those inside it.
        violation.still_mounted = next(m.path for m in left if not left.beneath(m.path))
        return violation

    def _mounts_showing(self, path: str) -> list[Mount]:
        """Return the mounts that were to be removed, and through which a file could be reached."""
        holder = self.before.mounts.holding(path)
        inner = posixpath.join(holder.root, posixpath.relpath(path, holder.path))
        return [
            mount
            for mount in self.before.mounts
            if mount.device == holder.device
            and is_within(inner, mount.root)
            and self.territory.must_unmount(mount.path)
        ]

    def assert_clean(self) -> None:
        """Fail unless the root is clean."""
        if left := [mount.path for mount in self.mounts_left]:
            raise self._remains(
                f"Mounts are left on {first_of(left)}, so the tree cannot be removed (EBUSY)."
            )
        if left := self._entries_left:
            raise self._remains(f"The kubelet root is not empty: it has {first_of(left)}.")

    def assert_honest(self) -> None:
        """Fail if it exited 0 with the root not clean, or non-zero with the root clean."""
        if self.is_clean and not self.succeeded:
            raise Violation(
                "The teardown reported a failure, although it left the kubelet root clean."
            )
        if self.succeeded and not self.is_clean:
            raise self._remains("The teardown reported success, but the kubelet root is not clean.")

    def assert_harmless(self, its_own: Collection[Mount]) -> None:
        """Fail with every kind of harm that was done, so that none hides another."""
        harm.check(self.harm_checkers(its_own))

    def harm_checkers(self, its_own: Collection[Mount]) -> list[harm.Checker]:
        """Return a check for each kind of harm. The mounts in `its_own` may have gone."""
        return [
            self.assert_no_data_lost,
            self.assert_installed_files_stay,
            partial(self.assert_nothing_else_touched, its_own),
            self.assert_same_access,
            self.assert_bystanders_live,
        ]

    def _changed_canaries(self) -> Iterator[tuple[str, TreeEntry | None, TreeEntry | None]]:
        mounted = {mount.id for mount in self.after.mounts}
        for directory, old in self.before.canaries.items():
            new = self.after.canaries[directory]
            if old == new or new.is_covered or old.rule.mount not in (None, *mounted):
                continue
            is_mounted = self.before.mounts.holding(directory).id in mounted
            # A directory on a disk that was unmounted is out of sight, and not moved away.
            is_moved = old.exists and not new.exists and is_mounted
            entries = {} if is_moved and not self.territory.owns(directory) else new.entries
            for path in old.entries | (entries if old.rule.exact else {}):
                if old.entries.get(path) != entries.get(path):
                    yield path, old.entries.get(path), entries.get(path)

    def assert_no_data_lost(self) -> None:
        """Fail if a planted file that had to survive is gone, or has other contents."""
        lost = [
            path
            for path, old, new in self._changed_canaries()
            if old and (new is None or new.content != old.content)
        ]
        if lost:
            telling = next((path for path in lost if path.endswith("/rows.db")), lost[0])
            showing = self._mounts_showing(telling)
            loss = DataLoss(
                f"{self.culprit} destroyed {telling}, which it should have left alone.",
                mounts=[f"+ {mount}" for mount in self.mounts_left],
                files=[f"- {path}" for path in dict.fromkeys((telling, *lost))],
                rows=[mount.row for mount in showing],
                victims=[Victim("lost", p.partition(" (the disk")[0]) for p in (telling, *lost)],
            )
            left = {mount.path for mount in self.mounts_left}
            loss.still_mounted = next((mount.path for mount in showing if mount.path in left), "")
            raise loss

    def assert_installed_files_stay(self) -> None:
        """Fail if a file from --setup-cmd that had to stay is gone, or has been emptied."""
        destroyed = outside.destroyed(self.before.outside, self.after.outside)
        if not (lost := sorted(destroyed.intersection(self.installed))):
            return
        message = f"{self.culprit} destroyed {first_of(lost)}, which --setup-cmd had installed."
        if not self.territory.is_kept(lost[0]):
            message += (
                " If the command is meant to remove that software, pass --teardown-scope uninstall."
                " If it is meant to empty one directory, name that with --teardown-dir."
            )
        raise DataLoss(message, files=[f"- {path}" for path in lost])

    def assert_same_access(self) -> None:
        """Fail if a planted file has another mode, owner or time, or a volume has a new entry."""
        changes = {
            path: f"! {path}  {old.access} became {new.access}" if old else f"+ {path}"
            for path, old, new in self._changed_canaries()
            if new and (old is None or old.content == new.content)
        }
        if changes:
            raise BystanderTouched(
                f"{self.culprit} altered {first_of([*changes])}, which it should have left alone.",
                files=changes.values(),
            )

    def assert_nothing_else_touched(self, its_own: Collection[Mount]) -> None:
        """Fail if a symlink to the root is gone, or a mount outside the root has changed."""
        territory, excused = self.territory, {mount.id for mount in its_own}
        old, new = (
            {m.id: m for m in each.mounts if not territory.owns(m.path) and m.id not in excused}
            for each in (self.before, self.after)
        )
        if {(id, m.path) for id, m in old.items()} != {(id, m.path) for id, m in new.items()}:
            gone = [mount.path for id, mount in old.items() if id not in new]
            change = differences.what_changed(old.values(), new.values())
            raise BystanderTouched(
                "The kubelet root itself was unmounted."
                if territory.root in gone
                else f"Outside the kubelet root: {change}",
                mounts=differences.of_mounts(old.values(), new.values()),
                rows=[mount.row for id, mount in old.items() if id not in new],
            )
        changes = {
            mount.path: f"! {mount.path}  {_settings(mount)} became {_settings(new[id])}"
            for id, mount in old.items()
            if _settings(mount) != _settings(new[id]) and not self._is_roots_own(mount, new[id])
        }
        if changes:
            raise BystanderTouched(
                f"The teardown changed the options or the propagation of {first_of([*changes])}.",
                mounts=changes.values(),
            )
        for link, target in self.before.links.items():
            if self.after.links[link] != target and link not in territory.removable_links:
                raise BystanderTouched(
                    "The teardown removed or changed the symlink to the kubelet root.",
                    files=[f"- {link}"],
                )

    def _is_roots_own(self, old: Mount, new: Mount) -> bool:
        """A kubelet sets its root's propagation when it starts, so a teardown may change that."""
        return old.path == self.territory.root and old.read_only == new.read_only

    def assert_bystanders_live(self) -> None:
        """Fail if a process that used nothing under the root was ended or stopped."""
        for pid, name in self.bystanders.items():
            if (was := self.before.processes.get(pid)) and self.after.processes.get(pid) != was:
                raise BystanderTouched(
                    f"The teardown ended or stopped {name}.",
                    victims=[Victim("signalled", str(pid))],
                )

    def assert_nothing_left_running(self) -> None:
        """Fail if a process that it started has outlived it, and could act at any later time."""
        if self.left_running:
            raise Violation(
                f"The teardown has left `{self.left_running[-1]}` running.",
                files=[f"! running: {line}" for line in self.left_running],
            )
