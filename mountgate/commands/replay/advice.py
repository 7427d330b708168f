"""For each cause, a change that avoids it, and the public report that describes it."""

from typing import NamedTuple

_DOCUMENTATION = "https://kubernetes.io/docs/concepts/storage/volumes/"


class Advice(NamedTuple):
    suggestion: str
    issue: int = 0
    doubt: str = ""
    """What the outcome depends on besides the input. That makes a break a warning."""

    @property
    def report(self) -> str:
        """Where no bug is involved, the documentation."""
        return f"kubernetes/kubernetes#{self.issue}" if self.issue else _DOCUMENTATION

    def on(self, **names: str) -> "Advice":
        return self._replace(suggestion=self.suggestion.format(**names))

    def unless(self, doubt: str) -> "Advice":
        return self._replace(doubt=doubt)


_PROJECT = "Mount one projected volume on {outer} in place of both, with {inner} among its `items`."

NESTED = Advice(_PROJECT, 57421)
FILE_IN_VOLUME = Advice(_PROJECT, 61545)
NESTED_OTHER = Advice("Mount {inner} outside {outer}.", 57421)
INSIDE_FILE = Advice("{outer} is a file. Drop its `subPath`, or mount {inner} elsewhere.")
COVERED = Advice("Give the key another path with `items`, or move the mount on {inner}.", 57421)
COLLIDING = Advice("Two keys have this path. Give one of them another path, with `items`.")
UNDER_READ_ONLY = Advice(
    "Remove `readOnly: true` from {outer}, or mount {inner} outside it.", 121294
)
MAKE_MOUNT_POINT = Advice(
    "Have an init container create {name} in the volume, or mount {inner} outside {outer}.", 121294
)
THROUGH_LINK = Advice(
    "A link in the image puts {inner} inside {outer}. Spell both paths without the link.", 65835
)
OVER_IMPLICIT = Advice(
    "Kubernetes itself mounts {inner}. Mount your volume on a directory below {outer}.", 65835
)
SAME_PATH = Advice("Give one of them another path, or join their sources in a projected volume.")
OTHER_PATH = Advice("Mount the volume on another path.")
MISSING_KEY = Advice("Add the key to its object, or set `optional: true` on the volume's source.")
MISSING_OBJECT = Advice("Correct the name, or add the object.")
ITEM_PATH = Advice("Give the item a path that names a file, with at most 255 bytes in a part.")
MEDIUM = Advice("Write `medium: Memory`, or leave it out.")
VOLUME_MODE = Advice("Use a Block claim in `volumeDevices`, and any other in `volumeMounts`.")
DEFINE_VARIABLE = Advice(
    "Give the variable a relative path as its value, in this container's `env`."
)
USE_EXPRESSION = Advice("Write `subPathExpr` in place of `subPath`.")
ABSENT_SUBPATH = Advice(
    "Make `subPath` name a key or an item's path, or add that key to the object.", 54514
)
SUBPATH_DIRECTORY = Advice(
    "Drop `subPath`, and mount a volume whose `items` have the paths that you want.", 126112
)
SUBPATH_FILE = Advice(
    "Mount the volume as a directory, without `subPath`. Or have a checksum annotation replace "
    "the pods, or give the object `immutable: true`.",
    50345,
)
SUBPATH_RENEWED = Advice("Mount the volume as a directory, without `subPath`.", 50345)
ADD_SUBPATH = Advice("Add `subPath: {key}` to the mount, or mount the volume on {parent}.")
WRITE_FIRST = Advice("Have an init container write the file, or mount the directory around it.")
NAME_THE_FILE = Advice("End `mountPath` with the file's name, or drop `subPath`.")
SINGLE_FILES = Advice("Mount the volume on a path of its own, or each file with a `subPath`.")
CORRECT_PATH = Advice("Name a file that the volume has, or add that key to its object.")
AGREE_ON_PATH = Advice("Make the argument and `mountPath` agree.")
EXECUTABLE_MODE = Advice("Set `defaultMode: 0555` on the volume, or run the script with `sh`.")
FIRST_LINE = Advice("Start the script with a line such as `#!/bin/sh`, and end its lines with LF.")
COPY_FIRST = Advice(
    "Set modes with `defaultMode` and the group with `fsGroup`, or copy the files to an emptyDir.",
    62099,
)
ALLOW_WRITES = Advice("Make the mount writable, or write elsewhere.")
ONE_VOLUME = Advice("Name the claim in one volume, and mount that twice.", 127004)
SEPARATE = Advice("Put a line with `---` before the second one's `apiVersion`.")
ONE_KEY = Advice("Merge the two into one.")
ALWAYS_READ_ONLY = Advice(
    "Remove `readOnly: false`. If the container must write here, mount an emptyDir.", 58719
)
NO_ACCESS = Advice(
    "Set `fsGroup` in the pod's securityContext, or a mode that others can read, such as 0444.",
    57923,
)
MOUNT_DIRECTORY = Advice("Mount the directory around the file, and not the file itself.")
MOUNT_SCRATCH = Advice("Mount an emptyDir on the directory that it writes to.")
OWN_BY_GROUP = Advice("Set `fsGroup` in place of this command, or run it with `runAsUser: 0`.")
FS_GROUP = Advice("Set `fsGroup` in the pod's securityContext.")
CHOWN_FIRST = Advice("Have an init container, as root, give the directory to this user.")
COPY_IN = Advice(
    "Have an init container copy the files into the volume, or mount it on another directory."
)
COVER_DECLARED = Advice("Mount an emptyDir on {path}, or mount single files with a `subPath`.")
USE_CLAIM = Advice(
    "Name it in a pod's `volumes`, and mount that on the directory with the data. Or remove it."
)
MOUNT_CLAIM = Advice(
    "Add {name} to the `volumeMounts` of the container that has the data. Or remove the claim."
)
ON_DATA = Advice("Mount the claim on {path}, or tell the program to write to the claim.")
BELOW_THE_ROOT = Advice("Add a `subPath` to the mount, or put the data one directory further down.")
CLAIM_EACH = Advice(
    "Give each pod a claim, with a StatefulSet's `volumeClaimTemplates`. Or use ReadWriteMany."
)
SAME_NODE = Advice("Use ReadWriteMany, or keep the pods on one node with a `podAffinity`.")
RECREATE = Advice("Set `strategy: {type: Recreate}` on the Deployment.")
CLONE_FIRST = Advice("Have an init container clone the repository into an emptyDir.")
USE_CSI = Advice("Use a claim, with the CSI driver for this storage.")
NODE_FAULT = Advice("The node is at fault, not the manifest. Test the node with `mountgate check`.")
