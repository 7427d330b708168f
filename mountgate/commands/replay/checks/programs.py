"""Commands that the mounts get in the way of."""

import stat
from collections.abc import Iterator
from posixpath import basename

from mountgate.commands.replay import advice
from mountgate.commands.replay.commands import path_of
from mountgate.commands.replay.findings import WorkloadFault
from mountgate.commands.replay.layout import WorkloadContainer, WorkloadLayout, WorkloadMount
from mountgate.commands.replay.paths import looks_like_a_file
from mountgate.commands.replay.scripts.invocation import Invocation


def _lacks(mount: WorkloadMount, path: str) -> bool:
    """Tell whether a path on an API volume is certain to be no file."""
    return mount.look(path) in ("absent", "directory")


def _stays_empty(mount: WorkloadMount) -> bool:
    """Tell whether nothing but its own container can write to an emptyDir."""
    layout = mount.layout
    others = (each for each in layout.uses[mount.volume] if each.container is not mount.container)
    is_written = layout.workload.is_custom or not all(each.is_read_only for each in others)
    return mount.volume.kind == "emptyDir" and not is_written


def _may_execute(mount: WorkloadMount, mode: int) -> bool:
    """The image may choose the group, and so the group's bit is enough."""
    owner = stat.S_IXUSR if mount.container.user.id == 0 or mount.volume.has_owners else 0
    return bool(mode & (owner | stat.S_IXGRP | stat.S_IXOTH))


def _doubt(run: Invocation) -> str:
    if run.role == "preStop":
        return "The pod runs regardless."
    condition = "stops on errors" if run.is_sure else "gets that far, and stops on errors"
    return f"That fails, and so does the container if the script {condition}."


def fault_of(
    kind: str, mount: WorkloadMount, run: Invocation, path: str, words: str, remedy: advice.Advice
) -> WorkloadFault:
    doubt = "" if run.is_vital else _doubt(run)
    place = mount.place if run.place == mount.container.written.at("image") else run.place
    fault = mount.fault(kind, f"The {run.role} {words}.", remedy.unless(doubt), path)
    return fault._replace(place=place)


def _may_find_another(mount: WorkloadMount, run: Invocation, name: str) -> bool:
    """Some interpreters run a directory, Node.js adds an ending, and a shell searches PATH."""
    volume, word = mount.volume, run.script or ""
    if run.name == "node" and any(each.startswith(f"{name}.") for each in volume.files):
        return True
    if run.name in ("bash", "source", ".") and "/" not in word:
        contents = mount.container.contents
        return contents.image.files is None or bool(contents.on_search_path(word))
    return volume.from_api and name in volume.directories and run.name != "sh"


def _of_program(
    mount: WorkloadMount, run: Invocation, path: str, is_script: bool
) -> Iterator[WorkloadFault]:
    volume, name = mount.volume, mount.in_volume(path)
    is_empty = run.is_direct and run.is_first and _stays_empty(mount)
    if is_script and _may_find_another(mount, run, name):
        return
    if is_empty or _lacks(mount, path):
        words = f"runs {path}, but volume {volume.name} covers {mount.path}, and has no such file"
        is_of_image = mount.container.contents.in_image(path)
        remedy = advice.CORRECT_PATH if is_script and not is_of_image else advice.SINGLE_FILES
        yield fault_of("command-missing", mount, run, path, words, remedy)
    elif volume.from_api and not is_script and not mount.is_absent and mount.sub_path is not None:
        file = volume.files.get(name)
        source = file and file.object.source
        why = source.unrunnable.get(file.key, "") if file and source else ""
        if not _may_execute(mount, mode := file.mode if file else volume.default_mode):
            words = f"runs {path}, which has mode {mode:04o}"
            yield fault_of("not-executable", mount, run, path, words, advice.EXECUTABLE_MODE)
        elif why and (run.is_direct or "carriage" in why):  # A shell needs no `#!`.
            words = f"runs {path}, but {why}"
            yield fault_of("not-executable", mount, run, path, words, advice.FIRST_LINE)


def program_of(container: WorkloadContainer, run: Invocation) -> str | None:
    first = run.words[0]
    return path_of(first, run) if "/" in first else container.contents.on_search_path(first)


def _of_run(container: WorkloadContainer, run: Invocation) -> Iterator[WorkloadFault]:
    script = run.script and path_of(run.script, run)
    for path, is_script in ((program_of(container, run), False), (script, True)):
        is_guarded = not run.is_vital and path in container.commands.tested
        if path and not is_guarded and (mount := container.holder(path)):
            yield from _of_program(mount, run, path, is_script)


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


def _of_misplaced(container: WorkloadContainer) -> Iterator[WorkloadFault]:
    """For an option that names a file on no volume, where the container has a key of that name."""
    commands = container.commands
    if any(run.is_first and not run.is_direct for run in commands.runs):
        return  # A script may copy it there.
    mounted = {
        basename(path): (path, mount) for mount in container.mounts for path, _ in mount.files
    }
    for path in commands.settings:
        is_named = any(word.endswith(path) for word in commands.arguments)
        is_nowhere = not container.holder(path) and not container.contents.in_image(path)
        if is_named and is_nowhere and looks_like_a_file(path) and basename(path) in mounted:
            actual, mount = mounted[basename(path)]
            if actual not in commands.mentioned:
                message = f"An argument names {path}, but the volume's file is at {actual}."
                yield mount.fault("path-missing", message, advice.AGREE_ON_PATH, path)


def find(layout: WorkloadLayout) -> Iterator[WorkloadFault]:
    for container in layout.containers:
        faults = [f for run in container.commands.runs for f in _of_run(container, run)]
        yield from faults
        yield from _of_misplaced(container)
        yield from _of_settings(container, {fault.path for fault in faults})
