"""The kinds of finding, the worst first."""

from typing import NamedTuple


class FindingKind(NamedTuple):
    summary: str
    help: str
    """What follows from it, and what is usually done about it."""


BREAKS = {
    "cannot-start": FindingKind(
        "A container does not start, or not again after an update.",
        "The kubelet or the runtime cannot make one of its mounts. Correct or move that mount.",
    ),
    "object-missing": FindingKind(
        "A Secret, a ConfigMap or a claim that a volume names is not there.",
        "The pod waits for it for ever. Correct the name, or add the object.",
    ),
    "command-missing": FindingKind(
        "A mount covers the container's command, or lacks the script that it runs.",
        "The command fails. Mount the volume on a path of its own, or name a file that it has.",
    ),
    "not-executable": FindingKind(
        "A mounted script cannot be run.",
        "The command fails. Give the script the mode 0555, a `#!` line and LF line ends.",
    ),
    "write-refused": FindingKind(
        "A command or a script writes where it cannot.",
        "The write fails, and often the container with it. Copy the files to an emptyDir first.",
    ),
    "mount-covered": FindingKind(
        "One mount covers another.",
        "The container never sees the covered volume. Give it another path.",
    ),
    "key-hidden": FindingKind(
        "Another file or mount hides a key.",
        "The container reads something else there. Give the key another path, with `items`.",
    ),
    "key-missing": FindingKind(
        "A key or an item is not there.",
        "The container does not find the file. Join nested volumes in one projected volume.",
    ),
    "subpath-absent": FindingKind(
        "A subPath names a key that the volume lacks.",
        "The container finds an empty directory. Correct `subPath`, or add the key.",
    ),
    "subpath-emptied": FindingKind(
        "An update empties a subPath directory.",
        "A running container loses the files. Use `items` in place of `subPath`.",
    ),
    "mount-vanishes": FindingKind(
        "A sync or an update removes a mount.",
        "A running container loses the volume. Do not mount it inside another.",
    ),
    "update-lost": FindingKind(
        "An update never arrives.",
        "The container keeps the old content. Test the node with `mountgate check`.",
    ),
    "left-behind": FindingKind(
        "Deleting the pod leaves files or mounts on the node.",
        "They pile up, and may hold secrets. Test the node with `mountgate check`.",
    ),
}
"""Each of these is a warning instead, where it depends on more than the input."""
WARNINGS = {
    "claim-unused": FindingKind(
        "A claim is made, and no container mounts it.",
        "What was meant for the claim is lost with the pod. Mount it, or stop making it.",
    ),
    "data-outside-claim": FindingKind(
        "A claim is mounted above or beside the directory that the program writes to.",
        "The data is lost with the pod. Mount the claim on exactly that directory.",
    ),
    "claim-shared": FindingKind(
        "Several pods share a claim that only one node or one pod can use.",
        "The others never start. Use a StatefulSet's `volumeClaimTemplates`, or ReadWriteMany.",
    ),
    "rollout-blocked": FindingKind(
        "A rolling update waits for a claim that the old pod still holds.",
        "The update hangs until somebody deletes the old pod. Use the strategy Recreate.",
    ),
    "volume-removed": FindingKind(
        "Kubernetes has dropped this kind of volume.",
        "The pod does not start on a current node. Use a CSI driver, or an init container.",
    ),
    "unwritable": FindingKind(
        "The container's user cannot write to a new volume.",
        "The program fails with `Permission denied`. Set `fsGroup` in the pod's securityContext.",
    ),
    "claim-not-empty": FindingKind(
        "A program needs an empty directory, and a new disk has lost+found.",
        "The program refuses to start. Mount the claim with a `subPath`.",
    ),
    "file-is-directory": FindingKind(
        "What is meant to be a file is a directory.",
        "The program cannot read it, or the container does not start. Add `subPath`.",
    ),
    "directory-is-file": FindingKind(
        "What is meant to be a directory is a file.",
        "The container may not start. End `mountPath` with the file's name, or drop `subPath`.",
    ),
    "path-missing": FindingKind(
        "An argument or a variable names a file that its volume lacks.",
        "The program does not find it. Correct the path, or add the key.",
    ),
    "mount-point-needed": FindingKind(
        "A mount needs a mount point in a read-only volume.",
        "Without one the container does not start. Make it first, or mount it elsewhere.",
    ),
    "directory-hidden": FindingKind(
        "A volume hides files of the image.",
        "Kubernetes never copies them into the volume. Mount single files, or copy them in first.",
    ),
    "claim-twice": FindingKind(
        "Two volumes of a pod use the same claim.",
        "Before Kubernetes 1.35 the pod may never start. Mount one volume twice.",
    ),
    "repeated-key": FindingKind(
        "A field is given twice, so that a value is lost.",
        "Only the last value counts. Merge the two.",
    ),
    "subpath-literal": FindingKind(
        "A variable in `subPath` is not expanded.",
        "All pods share one directory with that literal name. Use `subPathExpr`.",
    ),
    "unreadable": FindingKind(
        "The container's user cannot read a file.",
        "The program fails with `Permission denied`. Set `fsGroup`, or a wider mode.",
    ),
    "stale-subpath": FindingKind(
        "A subPath file gets no updates.",
        "It changes only when the container restarts. Mount a directory, or replace the pods.",
    ),
    "read-only-ignored": FindingKind(
        "`readOnly: false` has no effect.",
        "Secrets and ConfigMaps are always read-only. Write to an emptyDir.",
    ),
}
KINDS = BREAKS | WARNINGS
