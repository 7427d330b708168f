"""What a pod must have once the plugin has said OK to publishing a disk."""

import os
import stat

from mountgate.csi import signs
from mountgate.csi.cloud import contents
from mountgate.csi.publication import Publication
from mountgate.errors import Violation
from mountgate.node.disks.filesystems import OWNER

FLAGS = ("noatime", "noexec")
"""The mountOptions that are asked for, and looked for."""
GROUP = 2000


def assert_as_asked(use: Publication) -> None:
    use.assert_published()
    if not (asked := use.requests.publish().volume_capability.mount):
        return
    mount, options = use.assert_mounted(), use.options()
    if asked.fs_type not in ("", mount.fstype):
        problem = f"is {mount.fstype}, and {asked.fs_type} was asked for"
        sign = signs.other_type(use.real_target, asked.fs_type)
    elif lacking := [flag for flag in FLAGS if flag in asked.mount_flags and flag not in options]:
        problem = f"is mounted without {' and '.join(lacking)}, which its mountOptions have"
        sign = signs.lacks_option(use.real_target, lacking[0])
    elif asked.volume_mount_group and not _is_open_to_group(use):
        problem = f"cannot be written by group {GROUP}, which was its `volume_mount_group`"
        sign = signs.closed_to_group(use.real_target, GROUP)
    elif changed := _with_other_access(use):
        problem = f"has {changed}, which was private to user {OWNER} and no longer is"
        sign = signs.not_private(f"{use.real_target}/{changed}", OWNER)
    else:
        return
    failure = Violation(f"The plugin said OK, but the volume {problem}.", mounts=[f"! {mount}"])
    raise use.csi.journal.shown(sign, failure)


def _with_other_access(use: Publication) -> str | None:
    """Return a planted file that has another owner, or is open to all. Its group may change."""
    for name in (name for name in contents.FILES if name in use.data):
        status = use.csi.sandbox.call(os.stat, f"{use.real_target}/{name}")
        if status.st_uid != OWNER or status.st_mode & stat.S_IRWXO:
            return name
    return None


def _is_open_to_group(use: Publication) -> bool:
    status = use.csi.sandbox.call(os.stat, use.real_target)
    wanted = stat.S_IRWXG if status.st_gid == GROUP else stat.S_IRWXO
    return status.st_mode & wanted == wanted
