"""Name the option that supplies what a plugin says it lacks."""

import re
from collections.abc import Collection
from typing import NamedTuple


class _Sign(NamedTuple):
    pattern: str
    advice: str
    unless: str = ""
    """The option that would supply it."""
    only_with: str = ""


_SIGNS = (
    _Sign(
        r"KUBERNETES_(SERVICE_HOST|MASTER)|in.?cluster ?config|no configuration has been provided"
        r"|serviceaccount/(token|namespace)|kubeconfig|kube.?client|service host/port is not set"
        r"|(localhost|127\.0\.0\.1):8080/apis?\b",
        "It seems to need Kubernetes' API server. Pass --csi-api-server.",
        unless="--csi-api-server",
    ),
    _Sign(
        r"no matches for kind|could not find the requested resource|\" not found"
        r"|unable to retrieve the complete list of server APIs",
        "It seems to miss an object in the API server. Add that, and its CustomResourceDefinition "
        "if it has one, to the file of --csi-volume.",
        only_with="--csi-api-server",
    ),
    _Sign(
        r"mount\.nfs|-t nfs|type '?nfs",
        "It seems to mount an NFS share. Pass --csi-file-server nfs.",
        unless="--csi-file-server nfs",
    ),
    _Sign(
        r"mount\.(cifs|smb3)|-t (cifs|smb3)|type '?(cifs|smb3)",
        "It seems to mount an SMB share. Pass --csi-file-server cifs.",
        unless="--csi-file-server cifs",
    ),
    _Sign(
        r"/dev/(disk/|(sd|vd|xvd)[a-z]|nvme\d)|\bblkid\b|device.?path|publish.?context\b(?!\"?:)",
        "It seems to look for a disk. Pass --csi-disk, with the path at which it looks.",
        unless="--csi-disk",
    ),
    _Sign(
        r"sidecar|kubernetes\.io~empty-dir|FUSE mounts? on [^\n]* hangs",
        "It seems to wait for a sidecar in the pod. Start that with --csi-sidecar-cmd.",
        unless="--csi-sidecar-cmd",
    ),
    _Sign(
        r"169\.254\.169\.254|metadata\.google\.internal|network is unreachable|no such host"
        r"|failure in name resolution",
        "It seems to call a service on the network, and the node has only loopback. Start a stub "
        "there with --setup-cmd, and point the plugin at it.",
    ),
    _Sign(
        r"executable file not found|command not found|sh: \d+: \S+: not found",
        "It seems to run a program that is not on its PATH. Install that, or provide it with "
        "--setup-cmd.",
    ),
    _Sign(
        r"env(ironment)? ?var\w*[^\n]{0,60}(not set|missing|empty|required|must be)"
        r"|(missing|required)[^\n]{0,40}env(ironment)? ?var",
        "It seems to need an environment variable. Pass it with --env.",
    ),
    _Sign(
        r"read.?only[^\n]{0,30}(must be|is not|required)|must be[^\n]{0,30}read.?only",
        "It seems to serve only read-only volumes. In the file of --csi-volume, give a pod the "
        "volume or its claim with `readOnly: true`.",
    ),
    _Sign(
        r"(no|missing) service ?account.?tokens?"
        r"|service ?account.?tokens?[^\n]{0,30}not (found|provided)",
        "It seems to need a token. Give its CSIDriver `tokenRequests` in the file of --csi-volume.",
    ),
)


_SILENT_EXIT = (
    "If it needs Kubernetes' API server, pass --csi-api-server: many plugins exit without a word "
    "when they find none."
)


def advice(said: str, supplied: Collection[str], *, has_started: bool = True) -> list[str]:
    """Return advice on a plugin's errors and log. `supplied` has the options that were given."""
    found = [
        sign.advice
        for sign in _SIGNS
        if sign.unless not in supplied and sign.only_with in ("", *supplied)
        if re.search(sign.pattern, said, re.IGNORECASE)
    ]
    is_explained = found or has_started or "--csi-api-server" in supplied
    return found if is_explained else [_SILENT_EXIT]
