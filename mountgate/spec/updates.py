"""Describe the updates of a volume as a set of hazards, at most one from each dimension.

With no hazard, a secret has three keys at its top, of mode 0644, and one of them changes.
"""

import posixpath

from mountgate.spec.combinations import Combination, Hazard
from mountgate.spec.payloads import File, Payload

_INJECTED = "it is an injected fault"
_FIXED_MODES = "a pod's modes cannot change, and the kubelet compares only bytes"
_FILE_MOUNT = "the kubelet makes the mount point a directory, and the container cannot start"

_DIMENSIONS = {
    "interruption": {
        "killed": Hazard("a kill", strict=_INJECTED),
        "superseded": Hazard("a kill, after which the payload changes again", "killed", _INJECTED),
        "no-space": Hazard("a call that fails with ENOSPC", strict=_INJECTED),
        "io-error": Hazard("a call that fails with EIO", strict=_INJECTED),
    },
    "change": {
        "all-keys": Hazard("a change of every key"),
        "same-length": Hazard("a new value of the same length"),
        "not-text": Hazard("a change only in bytes that are not text", "same-length"),
        "appended": Hazard("a value that gains or loses an end"),
        "added": Hazard("a key that is added"),
        "removed": Hazard("a key that is removed", "added"),
        "filled": Hazard("a volume that is empty at first"),
        "renamed": Hazard("a key that gets a new name"),
        "reshuffled": Hazard("keys that change, come and go at once", "all-keys"),
        "mode-only": Hazard("a change of mode alone", strict=_FIXED_MODES),
        "mode-and-keys": Hazard(
            "a change of one key's mode and the others' values", strict=_FIXED_MODES
        ),
        "to-directory": Hazard(
            "a file that becomes a directory",
            strict="the refresh fails, and the volume is torn down",
        ),
    },
    "kind": {"config-map": Hazard("a configMap")},
    "depth": {
        "nested": Hazard("a key in a directory"),
        "deep": Hazard("a key three directories down", "nested"),
    },
    "size": {
        "empty": Hazard("an empty value"),
        "large": Hazard("a value of 70 kB"),
        "huge": Hazard("a value of 530 kB", "large"),
    },
    "mode": {
        "private": Hazard("mode 0400"),
        "group-mode": Hazard("mode 0640", "private"),
        "no-access": Hazard("mode 0000", "private"),
        "all-access": Hazard("mode 0777"),
        "one-private": Hazard("one key of mode 0400 among others of 0644", "private"),
    },
    "group": {
        "fs-group": Hazard("an fsGroup"),
        "root-group": Hazard("fsGroup 0", "fs-group"),
        "high-group": Hazard("fsGroup 2147483647", "fs-group"),
        "root-stranger": Hazard(
            "an fsGroup, and a stranger in group 0",
            "fs-group",
            "the kubelet writes a file with its mode, and gives it the group afterwards",
        ),
    },
    "mount": {
        "directory-beside": Hazard("a directory mounted beside the key"),
        "directory-apart": Hazard("a directory mounted deep in the volume", "directory-beside"),
        "file-beside": Hazard("a file mounted beside the key", "directory-beside", _FILE_MOUNT),
        "file-apart": Hazard("a file mounted deep in the volume", "file-beside", _FILE_MOUNT),
    },
}
_OF_THE_PAYLOAD = {name for names in [*_DIMENSIONS.values()][1:] for name in names}
_STRANGERS_PAIRS = {"root-stranger", "private", "group-mode"}

_DIRECTORIES = {"": "", "nested": "tls", "deep": "etc/app/tls"}
_SIZES = {"large": 70_000, "huge": 530_000}
_MODES = {"private": 0o400, "group-mode": 0o640, "no-access": 0, "all-access": 0o777}
_GROUPS = {"fs-group": 2000, "root-group": 0, "high-group": 2**31 - 1, "root-stranger": 2000}


class Update(Combination):
    """A sequence of payloads. Going from an even version to the next is the change that it names,
    and going on from there is the reverse."""

    dimensions = _DIMENSIONS
    clashes = (
        ({"empty"}, {"same-length", "not-text", "appended"}),
        # These would take long, and interrupt no step that another row does not.
        ({"huge", "not-text", "appended", "mode-and-keys"}, {*_DIMENSIONS["interruption"]}),
        ({"io-error"}, _OF_THE_PAYLOAD),
        ({"root-stranger"}, {*_DIMENSIONS["interruption"], *_OF_THE_PAYLOAD} - _STRANGERS_PAIRS),
        ({"superseded"}, _OF_THE_PAYLOAD - {"added", "removed", "reshuffled"}),
    )
    strict_pairs = {  # noqa: RUF012
        (depth, "directory-beside"): "the key's directory is real, so the key is never linked"
        for depth in _DIMENSIONS["depth"]
    }

    @property
    def suspects(self) -> list[str]:
        return sorted(self, key=lambda name: not self.hazards[name].strict)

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
        files = {self._path("z-key"): File(_text("last", others), usual)}
        if not self.of("interruption"):  # Its time would grow with the square of the keys.
            files["a-key"] = File(_text("first", others), usual)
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
                files[("even/key", "odd/key")[is_odd]] = File(_text("passing", version), usual)
        return files | {name: File(value, mode)}

    def _path(self, name: str) -> str:
        return posixpath.join(_DIRECTORIES[self.of("depth")], name)

    def _value(self, version: int) -> bytes:
        change, is_odd = self.of("change"), version % 2 == 1
        keeps_value = change in ("renamed", "mode-only", "mode-and-keys")
        if "empty" in self and (is_odd or keeps_value or change in ("added", "removed")):
            return b""
        keeps_start = keeps_value or change in ("not-text", "appended")
        value = _text("middle", 0 if keeps_start else version)
        value = value.ljust(_SIZES.get(self.of("size"), 0), b".")
        if change == "not-text":
            return value + bytes([0xFF - is_odd])
        return value + b"more\n" * (is_odd and not keeps_value and change != "same-length")


def _text(name: str, version: int) -> bytes:
    """Return a value that no other file on a node would hold, and that tells its version."""
    return b"%s-value-%06d-of-mountgate\n" % (name.encode(), version)
