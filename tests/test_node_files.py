"""A command can write wherever a real node's root can, and what it writes there is searched."""

import os
import sys

import pytest

from mountgate.node.observe import files
from mountgate.node.planting import faults, roots
from mountgate.node.sandbox.layout import DISKS
from tests.commandline import CONTROL, TEARDOWN, Mountgate, after, needs_root

PLACES = (
    "/ /etc /etc/systemd/system /home /mnt /opt /root /srv /usr/local/bin /var/cache /var/lib "
    "/var/log /var/tmp"
)
WRITE_AND_SEARCH = """
import sys
from mountgate.node.observe import written
from mountgate.node.sandbox.client import Sandboxes
from mountgate.node.sandbox.layout import Blueprint
from mountgate.node.secrets.needles import Needles
from mountgate.trial.surroundings import Surroundings

secret, given = "a0b1c2d3e4f5a6b7c8d9", Surroundings()
script = f'for f in {sys.argv[1]}; do mkdir -p "${{f%/*}}/." && echo {secret} >>$f; done'
with Sandboxes() as sandboxes, sandboxes.create(Blueprint(carried=given.carried)) as sandbox:
    process = sandbox.spawn(given.command(script), talks=False)
    process.wait(30)
    sys.stderr.buffer.write(process.log)
    print(*sandbox.call(written.holding, Needles([secret.encode()])))
"""
OTHERS_VAR = """
    mount -t tmpfs -o mode=755 none /var
    mkdir -p /var/log/pods /var/log/audit /var/lib/other/state /var/cache
    echo old >/var/log/syslog
    chmod 640 /var/log/syslog
    chmod 700 /var/log/audit
    chown -R 1234:1234 /var
"""
THRICE_STACKED = """
    mkdir empty
    for _ in 1 2; do mount -t overlay -o lowerdir=empty:/var none /var; done
"""
LOGS = ["/var/log/syslog", "/var/log/pods/new", "/var/log/audit/new"]


def assert_written_and_found(directory, paths, *wrapper):
    """Append to these files and to new ones in the usual places, from inside a node."""
    new = [f"{place.rstrip('/')}/{name}" for place in PLACES.split() for name in ("a", "b/c")]
    python = Mountgate(directory, (*wrapper, sys.executable, "-c", WRITE_AND_SEARCH))

    run = python(" ".join([*paths, *new]))

    assert (run.stderr, run.stdout.split()) == ("", sorted([*paths, *new]))


@needs_root
@pytest.mark.parametrize(
    ("script", "paths"),
    [
        (f'{OTHERS_VAR} exec unshare -Ur "$@"', [*LOGS, "/var/lib/other/state/new"]),
        (f'{OTHERS_VAR} {THRICE_STACKED} exec "$@"', LOGS),
    ],
    ids=["where another user owns all", "where the kernel refuses an overlay"],
)
def test_writes_succeed_and_are_found(tmp_path, script, paths):
    assert_written_and_found(tmp_path, paths, "unshare", "--mount", "sh", "-ec", script, "sh")


@needs_root
def test_node_has_what_a_bare_host_lacks(tmp_path):
    bare = after('mount -t tmpfs none /var; exec "$@"', tmp_path)
    script = f"[ -k /var/tmp ] && [ /var/run -ef /run ] && grep -q /proc /etc/mtab && {TEARDOWN}"

    assert bare.check("--teardown-cmd", script, "-k", CONTROL).status == 0


@pytest.mark.parametrize("root", ["/opt/kubelet", "/srv/kubelet", "/var/run/agent/kubelet"])
def test_any_directory_above_the_root_can_become_a_link(sandbox, root):
    parent = os.path.dirname(root)
    sandbox.call(faults.write_files, {f"{parent}/neighbour": b"kept"})

    sandbox.call(roots.link_parent, root, roots.RootDisk())

    assert sandbox.call(os.path.realpath, parent).startswith(DISKS)
    assert sandbox.call(files.content, f"{parent}/neighbour") == b"kept"
