"""Commands that the mounts get in the way of."""

import stat
from collections.abc import Iterator

from mountgate.commands.replay import advice
from mountgate.commands.replay.commands import Invocation
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadContainer, WorkloadLayout, WorkloadMount
from mountgate.commands.replay.paths import looks_like_a_file
from mountgate.node.kernel.mountinfo import is_beneath

_UNSURE = "This matters only if the script reaches that line, and stops on the error."
_ALWAYS_FAIL = ("chown", "chgrp", "touch")
"""On a read-only mount. The others may find nothing to do."""


def _lacks(mount: WorkloadMount, path: str) -> bool:
    """Tell whether a path on an API volume is certain to be no file."""
    volume, name = mount.volume, mount.in_volume(path)
    if not volume.from_api or mount.sub_path is None or mount.is_absent or name in volume.files:
        return False
    is_hidden_name = name.startswith("..")
    return not is_hidden_name and (not volume.open_ended or "/" in name or not name)


def _stays_empty(mount: WorkloadMount) -> bool:
    """Tell whether nothing but its own container can write to an emptyDir."""
    layout = mount.layout
    others = (each for each in layout.uses[mount.volume] if each.container is not mount.container)
    is_written = layout.workload.is_custom or not all(each.is_read_only for each in others)
    return mount.volume.kind == "emptyDir" and not is_written


def _may_execute(container: WorkloadContainer, mode: int) -> bool:
    """The image may choose the group, and so the group's bit is enough."""
    owner = stat.S_IXUSR if container.user == 0 else 0
    return bool(mode & (owner | stat.S_IXGRP | stat.S_IXOTH))


def _fault(
    kind: str, mount: WorkloadMount, run: Invocation, path: str, words: str, remedy: advice.Advice
) -> WorkloadFault:
    doubt = "" if run.is_vital else _UNSURE if run.role != "preStop" else "The pod runs regardless."
    fault = mount.fault(kind, f"The {run.role} {words}.", remedy.unless(doubt), path)
    return fault._replace(place=run.place)


def _of_program(
    mount: WorkloadMount, run: Invocation, path: str, is_script: bool
) -> Iterator[WorkloadFault]:
    volume, name = mount.volume, mount.in_volume(path)
    is_empty = run.is_direct and run.role == "command" and _stays_empty(mount)
    if is_script and volume.from_api and name in volume.directories and run.name != "sh":
        return  # Some interpreters run a directory.
    if is_empty or _lacks(mount, path):
        words = f"runs {path}, but volume {volume.name} covers {mount.path}, and has no such file"
        remedy = advice.CORRECT_PATH if is_script else advice.SINGLE_FILES
        yield _fault("command-missing", mount, run, path, words, remedy)
    elif volume.from_api and not is_script and not mount.is_absent and mount.sub_path is not None:
        file = volume.files.get(name)
        source = file and file.object.source
        why = source.unrunnable.get(file.key, "") if file and source else ""
        if not _may_execute(mount.container, mode := file.mode if file else volume.default_mode):
            words = f"runs {path}, which has mode {mode:04o}"
            yield _fault("not-executable", mount, run, path, words, advice.EXECUTABLE_MODE)
        elif why and (run.is_direct or "carriage" in why):  # A shell needs no `#!`.
            words = f"runs {path}, but {why}"
            yield _fault("not-executable", mount, run, path, words, advice.FIRST_LINE)


def _of_write(container: WorkloadContainer, run: Invocation, word: str) -> Iterator[WorkloadFault]:
    if not (path := container.commands.path_of(word.removesuffix("*"), run)):
        return
    holder, is_recursive = container.holder(path), run.name.startswith("ch") and "R" in run.options
    inner = (each for each in container.mounts if is_recursive and is_beneath(each.path, path))
    for mount in filter(None, (holder, *inner)):
        exists = mount.in_volume(path) in mount.volume.directories or not mount.volume.from_api
        # Beneath a read-only hostPath, other filesystems and devices stay writable.
        is_refused = mount.is_read_only and mount.volume.kind != "hostPath"
        if not is_refused or (run.name == "mkdir" and exists):
            continue
        is_sure = (run.name in _ALWAYS_FAIL and "f" not in run.options) or word in run.redirections
        sure = run._replace(is_vital=run.is_vital and is_sure)
        verb = "writes to" if word in run.redirections else f"runs `{run.name}` on"
        remedy = advice.COPY_FIRST if mount.volume.from_api else advice.ALLOW_WRITES
        words = f"{verb} {path}, and {mount.path} is read-only"
        yield _fault("write-refused", mount, sure, mount.path, words, remedy)


def _of_run(container: WorkloadContainer, run: Invocation) -> Iterator[WorkloadFault]:
    commands = container.commands
    program = run.words[0] if "/" in run.words[0] else None
    for word, is_script in ((program, False), (run.script, True)):
        path = word and commands.path_of(word, run)
        mount = path and container.holder(path)
        if path and mount and (run.is_vital or path not in commands.tested):
            yield from _of_program(mount, run, path, is_script)
    for word in run.changed:
        yield from _of_write(container, run, word)


def _of_settings(container: WorkloadContainer, told: set[str]) -> Iterator[WorkloadFault]:
    for path in container.commands.settings:
        mount = container.holder(path)
        if not mount or mount.is_file or path in told or path in container.commands.tested:
            continue
        if looks_like_a_file(path) and path != mount.path and _lacks(mount, path):
            message = (
                f"The container names {path}, and volume {mount.volume.name} has no such file."
            )
            remedy = advice.CORRECT_PATH.unless("The program may do without it.")
            yield mount.fault("path-missing", message, remedy, path)


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for container in layout.containers:
        faults = [f for run in container.commands.runs for f in _of_run(container, run)]
        yield from faults
        yield from _of_settings(container, {fault.path for fault in faults})
