"""What the scripts for teardowns and writers share: they make their own node, on any machine."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import msgspec

from mountgate.node.sandbox.process import Command
from mountgate.trial.driver import protocol
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import losetup, running
from mountgate.trial.reproducers.planting import HOME
from mountgate.trial.reproducers.script import NoReproducer
from mountgate.trial.reproducers.shell import quoted, words
from mountgate.trial.subject import Subject

OWN_MOUNTS = (
    '[ -n "$UNSHARED" ] || { unshare -m test -f "$0"; UNSHARED=yes exec unshare -m sh "$0"; }'
    "  # Its mounts end with it."
)
START = 'status=0; sh -c "$SUBJECT"'
NOT_STARTED = "case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac"

_STUB = "#!/bin/sh\\n"
_NO_UNITS = 'case "$0 $*" in *systemctl*is-[aef]* | *systemctl*status*) exit 3 ;; esac\\n'


@runtime_checkable
class _HasCommandLine(Protocol):
    def teardown_line(self) -> str: ...


def teardown_line(subject: Subject) -> str:
    """Return a shell command that has the subject clean $KUBELET_ROOT."""
    if isinstance(subject.driver, _HasCommandLine):
        return subject.driver.teardown_line()
    if not isinstance(subject.driver, Command):
        raise NoReproducer("This implementation's teardown is no command.")
    requests = (protocol.Hello(protocol.VERSION, "%s", {}), protocol.Teardown())
    pattern = "".join(f"{msgspec.json.encode(each).decode()}\\n" for each in requests)
    reply = f'printf {quoted(pattern)} "$KUBELET_ROOT" | sh -c {quoted(subject.driver.line)}'
    return f"case $({reply} | tail -n 1 | tr -d ' ') in *'\"ok\":true'*) ;; *) exit 1 ;; esac"


def stubs(names: Sequence[str], *, has_systemctl: bool = False) -> list[str]:
    """Return the line for --stub. With `has_systemctl`, that does nothing too, and has no units."""
    text = _STUB + _NO_UNITS if has_systemctl and "systemctl" not in names else _STUB
    if not (names := [*dict.fromkeys([*names, "systemctl"] if has_systemctl else names)]):
        return []
    file = f'{HOME}/bin/"$name"'
    return [
        f"mkdir -p {HOME}/bin; PATH={HOME}/bin:$PATH; for name in {words(*names)}; "
        f"do printf {quoted(text)} >{file}; chmod +x {file}; done  # These do nothing."
    ]


def covers(directories: Iterable[str]) -> list[str]:
    """Return the lines after which all that is written in these words lies in /mnt, and in memory.

    Without overlayfs, what they hold is hidden instead.
    """
    if not (listed := " ".join(directories)):
        return []
    return [
        f'for d in {listed}; do top={HOME}/layers$d; mkdir -p "$d" "$top"; '
        'mount -t tmpfs layer "$top"; mkdir "$top/new" "$top/work"  # It stays as it is.',
        '  mount -t overlay -o "lowerdir=$d,upperdir=$top/new,workdir=$top/work" overlay "$d" '
        '|| mount -t ramfs disk "$d"; done',
    ]


def patterns_for(path: str) -> list[str]:
    """Return a file's path, and then globs for it, since some of its names may be random."""
    parts = path.split("/")[1:]
    found = [quoted(path)]
    for kept in range(len(parts) - 1, 0, -1):
        stars = (".[!.]*" if part.startswith(".") else "*" for part in parts[kept:])
        found.append(posixpath.join(quoted("/" + "/".join(parts[:kept])), *stars))
    return found


def run(
    pool: Pool, subject: Subject, text: str, variables: Mapping[str, str] = {}
) -> running.Ending:
    """Run a script in a fresh node."""
    # In a copy of the node's mounts, `umount -a` could uncover the host's /proc/sys.
    variables = {"UNSHARED": "yes", **variables}
    with running.bare_node(pool, subject) as sandbox:
        if "losetup -f --show" in text:
            sandbox.call(losetup.install)
            variables["PATH"] = f"{losetup.DIRECTORY}:{subject.surroundings.environment()['PATH']}"
        return running.run(sandbox, subject, text, variables)
