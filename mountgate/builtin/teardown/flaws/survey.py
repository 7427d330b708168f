"""What several flaws ask of the mount table."""

from pathlib import Path

from mountgate.node.kernel.mountinfo import Mount, MountTable, is_beneath


def unrelated(table: MountTable, root: Path) -> list[Mount]:
    """Return the mounts that have nothing to do with the root."""
    ours = {mount.device for mount in table.beneath(root)}
    return [mount for mount in table if mount.device not in ours]


def outer_type(table: MountTable, mount: Mount, root: Path) -> str:
    """Return the type of the mount beneath the root that this one lies inside, if any."""
    parents = (each for each in table if each.id == mount.parent and each.path != mount.path)
    return next((each.fstype for each in parents if is_beneath(each.path, str(root))), "")
