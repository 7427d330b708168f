"""Leave out of a case what its fault is unlikely to need.

A real kubelet is too slow to try one step after another. So there is one guess, which is run.
Nothing is left out that could change what a sound node shows.
"""

import itertools
from collections.abc import Iterator, Sequence

from mountgate.node.kernel.mountinfo import is_within
from mountgate.node.planting import operations as op
from mountgate.node.planting.operations import Operation
from mountgate.pods.features import fields_in
from mountgate.pods.reproducers import checks, steps
from mountgate.pods.reproducers.diagnosis import Case
from mountgate.pods.reproducers.steps import Step, source_of


def _path(operation: Operation) -> str:
    return operation.to if isinstance(operation, op.MoveMount) else getattr(operation, "path", "")


def _is_odd_mount(operation: Operation) -> bool:
    if not isinstance(operation, op.MountFilesystem | op.BindMount):
        return False
    return not (operation.source and operation.path.isascii() and operation.path.isprintable())


def _host_paths(taken: Sequence[Step]) -> set[str]:
    specs = [step.document.get("spec", {}) for step in taken if isinstance(step, steps.Apply)]
    volumes = [volume for spec in specs for volume in spec.get("volumes", ())]
    return {volume["hostPath"]["path"] for volume in volumes if "hostPath" in volume}


def _connected(operations: Sequence[Operation], case: Case) -> list[Operation]:
    """Return the operations that make the checked path or a hostPath, or lead to the former."""
    check, trees = case.check, _host_paths(case.steps)
    needed = set(trees)
    match check:
        case checks.Goes(path):
            trees.add(path)
        case checks.Stays(path):
            needed.add(path)
            for each in operations:
                if source_of(each) and is_within(path, source_of(each)):
                    needed.add(_path(each))
                    if isinstance(each, op.MakeLink):
                        trees.add(source_of(each))
        case checks.KubeletLives():
            needed.update(map(_path, [*filter(_is_odd_mount, operations)][:1]))
        case _:
            return list(operations)
    kept: list[Operation] = []
    for each in reversed(operations):
        if not (path := _path(each)) or isinstance(each, op.SetAttributes):
            continue
        if any(is_within(path, tree) for tree in trees) or any(is_within(n, path) for n in needed):
            kept.insert(0, each)
            if isinstance(each, op.BindMount | op.MoveMount):
                needed.add(source_of(each))
    return kept


def _without_idle_operations(case: Case) -> list[Step]:
    operations = [step.operation for step in case.steps if isinstance(step, steps.OnNode)]
    kept = {*map(id, _connected(operations, case))}
    return [s for s in case.steps if not isinstance(s, steps.OnNode) or id(s.operation) in kept]


def _strings(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
    else:
        yield value


def _without_other_pods(taken: Sequence[Step], check: checks.Check) -> Sequence[Step]:
    applied = [step.document for step in taken if isinstance(step, steps.Apply)]
    place = checks.place_of(check)
    is_on_node = isinstance(check, checks.Stays | checks.Goes | checks.KubeletLives)
    if not is_on_node and (not place or "hostPath" in fields_in(applied)):
        return taken  # Another pod may have written there.
    paths = [_path(step.operation) for step in taken if isinstance(step, steps.OnNode)]
    paths += [check.path] if isinstance(check, checks.Goes) else []
    pods = {place.pod} if place else set()
    for sync in (step for step in taken if isinstance(step, steps.Sync)):
        pods |= {n for n, top in sync.directories.items() if any(is_within(p, top) for p in paths)}
    specs = [each["spec"] for each in applied if steps.key_of(each) in {("Pod", n) for n in pods}]
    names = {*_strings(specs)}

    def is_needed(step: Step) -> bool:
        if isinstance(step, steps.Apply | steps.Delete):
            kind, name = steps.key_of(step.document)
            return name in (pods if kind == "Pod" else names)
        return not isinstance(step, steps.Restart | steps.InContainer) or step.place.pod in pods

    return [*filter(is_needed, taken)]


def _without_passing_values(taken: Sequence[Step]) -> list[Step]:
    """Leave out an update that is followed by another, while every pod just goes on running."""
    kept: list[Step] = []
    pods: set[str] = set()
    known: set[tuple[str, str]] = set()
    latest: dict[tuple[str, str], Step] = {}
    all_run = False
    for step in taken:
        if isinstance(step, steps.Apply) and (key := steps.key_of(step.document)) in known:
            # A version with other keys may be the last that a volume can show.
            if (old := latest.get(key)) and _keys(old) == _keys(step):
                kept = [each for each in kept if each is not old]
            if all_run and key[0] != "Pod":
                latest[key] = step
        elif isinstance(step, steps.Sync):
            all_run = pods <= step.running
        else:
            latest.clear()
            if isinstance(step, steps.Apply | steps.Delete):
                kind, name = key = steps.key_of(step.document)
                (known.add if isinstance(step, steps.Apply) else known.discard)(key)
                if kind == "Pod":
                    (pods.add if isinstance(step, steps.Apply) else pods.discard)(name)
                    all_run = False
        kept.append(step)
    return kept


def _keys(step: Step) -> set[str]:
    assert isinstance(step, steps.Apply)
    fields = ("data", "stringData", "binaryData")
    return {key for field in fields for key in step.document.get(field) or ()}


def with_few_syncs(taken: Sequence[Step], most: int) -> list[Step]:
    """Keep the first and the last of many syncs in a row, and none before the first other step."""
    kept: list[Step] = []
    for are_syncs, group in itertools.groupby(taken, lambda step: isinstance(step, steps.Sync)):
        row = list(group)
        if not are_syncs:
            kept += row
        elif kept:
            kept += [*row[:-1][: most - 1], row[-1]]
    return kept


def trimmed(case: Case) -> Case:
    taken = _without_other_pods(_without_idle_operations(case), case.check)
    return Case(with_few_syncs(_without_passing_values(taken), 1), case.check)
