"""Describe the updates of a volume as a set of hazards, at most one from each dimension.

With no hazard, a secret has three keys at its top, of mode 0644, and one of them changes.
"""

import posixpath
from itertools import product

from mountgate.node.observe.files import RegularFile
from mountgate.pods.payloads import Payload
from mountgate.trial.combinations import Combination, Hazard
from mountgate.writer.evidence import FEWEST_OF_MANY_UPDATES

_INJECTED = "mountgate provokes this fault, and a healthy node does not have it"
_FIXED_MODES = "a pod's modes cannot change, and the kubelet compares only bytes"
_FILE_MOUNT = "the kubelet makes the mount point a directory, and the container cannot start"
_NOT_LINKED = "the mount point makes the key's directory exist, so the kubelet never links the key"

_DIMENSIONS = {
    "interruption": {
        "killed": Hazard(
            "a writer that is killed in mid-update", strict=_INJECTED, flaw="trusts-its-lock-file"
        ),
        "superseded": Hazard(
            "a writer that is killed in mid-update, and then gets other files to write",
            "killed",
            _INJECTED,
            flaw="reuses-staging-directory",
        ),
        "no-space": Hazard(
            "a system call that fails with ENOSPC", strict=_INJECTED, flaw="makes-room-when-full"
        ),
        "io-error": Hazard(
            "a system call that fails with EIO", strict=_INJECTED, flaw="expects-only-a-full-disk"
        ),
    },
    "change": {
        "all-keys": Hazard("a change of every key", flaw="renames-key-by-key"),
        "same-length": Hazard("a new value of the same length", flaw="compares-sizes"),
        "not-text": Hazard(
            "a change only in bytes that are not text", "same-length", flaw="compares-as-text"
        ),
        "appended": Hazard(
            "a value that has bytes appended or cut off", flaw="compares-shorter-length"
        ),
        "added": Hazard("a key that is added", flaw="links-only-at-first"),
        "removed": Hazard("a key that is removed", "added", flaw="prunes-only-later-links"),
        "filled": Hazard("a volume that is empty at first", flaw="skips-empty-payload"),
        "renamed": Hazard("a key that gets a new name", flaw="compares-values-without-names"),
        "reshuffled": Hazard(
            "keys that change, come and go at once", "all-keys", flaw="updates-or-prunes"
        ),
        "mode-only": Hazard(
            "a change of mode alone", strict=_FIXED_MODES, flaw="ignores-mode-changes"
        ),
        "mode-and-keys": Hazard(
            "a change of one key's mode and the others' values",
            strict=_FIXED_MODES,
            flaw="changes-mode-in-place",
        ),
        "to-directory": Hazard(
            "a file that becomes a directory",
            strict="the refresh fails, and the volume is torn down",
            flaw="trips-over-type-change",
        ),
    },
    "kind": {"config-map": Hazard("a configMap", flaw="caches-config-maps")},
    "depth": {
        "nested": Hazard("a key in a directory", flaw="flattens-paths"),
        "deep": Hazard("a key three directories down", "nested", flaw="makes-one-directory"),
    },
    "size": {
        "empty": Hazard("an empty value", flaw="skips-empty-values"),
        "large": Hazard("a value of 70 kB", flaw="writes-one-buffer"),
        "huge": Hazard("a value of 530 kB", "large", flaw="caps-value-size"),
    },
    "mode": {
        "private": Hazard("files that are to have mode 0400", flaw="stages-secret-openly"),
        "group-mode": Hazard("mode 0640", "private", flaw="drops-group-bits"),
        "no-access": Hazard("mode 0000", "private", flaw="takes-mode-zero-for-unset"),
        "all-access": Hazard("mode 0777", flaw="applies-umask"),
        "one-private": Hazard(
            "one key of mode 0400 among others of 0644", "private", flaw="gives-all-one-mode"
        ),
    },
    "group": {
        "fs-group": Hazard("an fsGroup", flaw="applies-fs-group-once"),
        "root-group": Hazard("fsGroup 0", "fs-group", flaw="takes-group-zero-for-unset"),
        "high-group": Hazard("fsGroup 2147483647", "fs-group", flaw="ignores-high-groups"),
        "root-stranger": Hazard(
            "an fsGroup, and an unrelated user in group 0 who tries to read",
            "fs-group",
            "the kubelet writes a file with its mode, and gives it the group afterwards",
            flaw="applies-fs-group-after-staging",
        ),
    },
    "mount": {
        "directory-beside": Hazard(
            "a directory mounted beside the key", flaw="prunes-foreign-paths"
        ),
        "directory-apart": Hazard(
            "a directory mounted deep in the volume",
            "directory-beside",
            flaw="spares-only-top-mount-points",
        ),
        "file-beside": Hazard(
            "a file mounted beside the key",
            "directory-beside",
            _FILE_MOUNT,
            flaw="removes-file-mount-points",
        ),
        "file-apart": Hazard(
            "a file mounted deep in the volume",
            "file-beside",
            _FILE_MOUNT,
            flaw="removes-files-from-subdirectories",
        ),
    },
    "count": {
        "many-keys": Hazard("260 more keys", flaw="compares-first-batch"),
        "many-updates": Hazard("a long run of updates", flaw="sorts-generations-as-text"),
    },
}

_MORE_KEYS = 260
_UPDATES = 3
"""A writer with two or three slots has come back to the first by then."""
_UPDATES_FOR_A_CYCLE = 11
_DIRECTORIES = {"": "", "nested": "tls", "deep": "etc/app/tls"}
_SIZES = {"large": 70_000, "huge": 530_000}
_MODES = {"private": 0o400, "group-mode": 0o640, "no-access": 0, "all-access": 0o777}
_GROUPS = {"fs-group": 2000, "root-group": 0, "high-group": 2**31 - 1, "root-stranger": 2000}


class Update(Combination):
    """A sequence of payloads. Going from an even version to the next is the change that it names,
    and going on from there is the reverse."""

    dimensions = _DIMENSIONS
    clashes = ()
    strict_pairs = dict.fromkeys(product(_DIMENSIONS["depth"], ["directory-beside"]), _NOT_LINKED)

    @property
    def suspects(self) -> list[str]:
        return sorted(self, key=lambda name: not self.hazards[name].strict)

    @property
    def awkwardness(self) -> tuple[int, ...]:
        return bool(self.of("count")), bool(self.of("interruption")), *super().awkwardness

    def with_witnesses(self) -> "Update":
        """Add the mode that gives a stranger in group 0 something to find, if there is room."""
        is_idle = "root-stranger" in self and not self.of("mode")
        return self.plus(["group-mode"]) if is_idle else self

    def length(self, cycles: int) -> int:
        """Return how many updates to make, for a subject whose other scenarios have `cycles`."""
        if "many-updates" in self:
            return max(FEWEST_OF_MANY_UPDATES, _UPDATES_FOR_A_CYCLE * cycles)
        return _UPDATES - 1 if "many-keys" in self else _UPDATES

    @property
    def kind(self) -> str:
        return "configMap" if "config-map" in self else "secret"

    @property
    def fs_group(self) -> int | None:
        return _GROUPS.get(self.of("group"))

    @property
    def distrusts_root_group(self) -> bool:
        """Whether a member of group 0 counts as a stranger."""
        return self.fs_group is None or "root-stranger" in self

    @property
    def needs(self) -> list[str]:
        """The `needs` of a scenario that makes this update."""
        is_killed = not self.isdisjoint({"killed", "superseded"})
        return ["second-id", "stepping", "own-node"] if is_killed else ["second-id", "stepping"]

    @property
    def is_own_reverse(self) -> bool:
        """Whether every version takes the same steps from the one before."""
        return self.isdisjoint({"added", "removed", "appended", "filled", "to-directory", "empty"})

    @property
    def mount_point(self) -> str | None:
        """Where another volume is mounted in this one."""
        if not (mount := self.of("mount")):
            return None
        return self._path("more") if mount.endswith("beside") else "var/lib/more"

    @property
    def mounts_file(self) -> bool:
        return self.of("mount").startswith("file")

    def asked(self, version: int) -> Payload:
        """Return the files that the manifest asks for. fsGroup has not been applied to them."""
        change, is_odd = self.of("change"), version % 2 == 1
        usual = _MODES.get(self.of("mode"), 0o644)
        mode = 0o400 if "one-private" in self else usual
        others = version if change in ("all-keys", "reshuffled", "filled", "mode-and-keys") else 0
        files = self._more_keys(is_odd, others, usual) if "many-keys" in self else {}
        files[self._path("z-key")] = RegularFile(_text("last", others), usual)
        if "empty" in self and change in ("same-length", "not-text"):
            files[self._path("empty-key")] = RegularFile(b"", usual)
        if not self.of("interruption"):  # Its time would grow with the square of the keys.
            files["a-key"] = RegularFile(_text("first", others), usual)
        name, value = self._path("key"), self._value(version)
        match change:
            case "filled" if not is_odd:
                return {}
            case "added" | "removed" if is_odd == (change == "removed"):
                return files
            case "renamed" if is_odd:
                name += "-renamed"
            case "to-directory" if is_odd:
                name += "/inside"
            case "mode-only" | "mode-and-keys" if is_odd:
                mode ^= 0o111
            case "reshuffled":
                passing = "odd/key" if is_odd else "even/key"
                files[passing] = RegularFile(_text("passing", version), usual)
        return files | {name: RegularFile(value, mode)}

    def _more_keys(self, is_odd: bool, version: int, mode: int) -> Payload:
        """They come, go and are renamed with the key. They sort before it, so it is not early."""
        change = self.of("change")
        if change == ("removed" if is_odd else "added"):
            return {}
        first = _MORE_KEYS // 2 if change == "reshuffled" and is_odd else 0
        suffix = "-renamed" if change == "renamed" and is_odd else ""
        value = _text("further", version)
        return {
            self._path(f"further-{number:03}{suffix}"): RegularFile(b"%s%d" % (value, number), mode)
            for number in range(first, first + _MORE_KEYS)
        }

    def _path(self, name: str) -> str:
        return posixpath.join(_DIRECTORIES[self.of("depth")], name)

    def _value(self, version: int) -> bytes:
        change, is_odd = self.of("change"), version % 2 == 1
        keeps_value = change in ("renamed", "mode-only", "mode-and-keys")
        if "empty" in self and change not in ("same-length", "not-text"):
            is_always = keeps_value or change in ("added", "removed")
            if is_always or is_odd != (change == "appended"):
                return b""
        keeps_start = keeps_value or change in ("not-text", "appended")
        value = _text("middle", 0 if keeps_start else version)
        value = value.ljust(_SIZES.get(self.of("size"), 0), b".")
        if change == "not-text":
            return value + bytes([0xFF - is_odd])
        if is_odd and not keeps_value and change != "same-length":
            return value + b"more\n"
        return value


def _text(name: str, version: int) -> bytes:
    """Return a value that no other file on a node would hold, and that tells its version.

    Its commas, quotes and spaces are what makes programs escape a value, or pass it in a file.
    """
    return b"%s-value-%06d-of-mountgate, \"quoted\", and 'spaced'\n" % (name.encode(), version)
