"""Install a program that has nothing to do with Kubernetes, in the directories that all share."""

import os

from mountgate.node.planting import operations as op
from mountgate.node.planting.interpreter import apply
from mountgate.teardown import canaries
from mountgate.teardown.territory import Territory

NAME = "acme-payroll"

_FILES = (
    f"/etc/{NAME}.conf",
    f"/etc/{NAME}/licence.key",
    f"/etc/cron.d/{NAME}",
    f"/etc/default/{NAME}",
    f"/etc/modules-load.d/{NAME}.conf",
    f"/etc/sysctl.d/60-{NAME}.conf",
    f"/etc/systemd/system/{NAME}.service",
    f"/home/{NAME}/rows.db",
    f"/media/{NAME}/rows.db",
    f"/mnt/{NAME}/rows.db",
    f"/opt/{NAME}/rows.db",
    f"/root/{NAME}.sql",
    f"/root/.config/{NAME}.conf",
    f"/run/{NAME}.pid",
    f"/srv/{NAME}/rows.db",
    f"/tmp/{NAME}.export",
    f"/usr/bin/{NAME}",
    f"/usr/lib/systemd/system/{NAME}-backup.service",
    f"/usr/local/bin/{NAME}-backup",
    f"/usr/local/lib/lib{NAME}.a",
    f"/usr/local/share/{NAME}/rates.csv",
    f"/var/backups/{NAME}.sql",
    f"/var/lib/{NAME}/rows.db",
    f"/var/log/{NAME}.log",
    f"/var/tmp/{NAME}.export",
)
_CONTENT = b"# This belongs to other software on the node.\n"
"""A comment, to whatever reads every file of such a directory."""


def plant(territory: Territory) -> list[str]:
    """Plant and watch its files, and return those that the node would not take."""
    planted, refused = [], []
    for path in _FILES:
        if territory.owns(real := os.path.realpath(path)):
            continue
        try:
            apply(op.WriteFile(real, _CONTENT, 0o755 if "/bin/" in real else 0o644))
        except OSError:
            refused.append(path)
        else:
            planted.append(real)
    canaries.watch_files(planted)
    return refused
