"""Print a case as a script."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence

from mountgate.kube.manifest.objects import Document
from mountgate.node.sandbox.layout import KUBELET_ROOT
from mountgate.pods.reproducers import checks, steps
from mountgate.pods.reproducers.diagnosis import Case
from mountgate.pods.reproducers.questions import IS_UP, Questions, in_shell
from mountgate.pods.reproducers.spelling import IMAGES, Manifests, Paths, Values
from mountgate.pods.reproducers.steps import Step
from mountgate.trial.reproducers import shell
from mountgate.trial.reproducers.script import NoReproducer, Script
from mountgate.trial.reproducers.shell import quoted

_KUBECTL = 'kubectl() { command $SUBJECT --namespace "$namespace" "$@"; }'
_STATUS = (
    "{range .status.containerStatuses[?(@.name=='$2')]}{.containerID} {.state} {.lastState}{end}"
)
_DEFINITIONS = {
    r"\$WAIT|\* WAIT": ': "${WAIT:=5}"  # The seconds that the kubelet gets for one sync.',
    r"\$STOP_KUBELET": ': "${STOP_KUBELET:=systemctl stop kubelet}"',
    r"\$KILL_KUBELET": ': "${KILL_KUBELET:=systemctl kill -s 9 kubelet; systemctl stop kubelet}"',
    r"\$START_KUBELET": ': "${START_KUBELET:=systemctl start kubelet}"',
    r"\$IS_KUBELET_UP": ': "${IS_KUBELET_UP:=systemctl is-active --quiet kubelet}"',
    r"\$KILL_CONTAINERS": ': "${KILL_CONTAINERS:=crictl ps -q | xargs crictl stop --timeout 0}"',
    r"\$root\b": f"root=${{KUBELET_ROOT:-{KUBELET_ROOT}}}\n"
    """[ -d "$root/pods" ] || unsure 'Run this as root on the only node of the cluster.'""",
    r"\$dir\b": "dir=/mnt/$namespace",
    r"\bwithin ": "within() {\n"
    "    end=$(($(date +%s) + $1)); shift\n"
    '    until "$@"; do [ "$(date +%s)" -lt $end ] || return 1; sleep 2; done\n}',
    r"\bsync_pods ": "# A change to a pod makes the kubelet refresh its volumes at once.\n"
    'sync_pods() { kubectl annotate --overwrite pod "$@" sync="$(date +%s)"; sleep $WAIT; }',
    r"\bruns ": "old=none\nruns() {\n"
    f'    status=$(kubectl get pod "$1" -o jsonpath="{_STATUS}")\n'
    """    case $status in "$old "*) false ;; *' {"running"'*) ;; *) false ;; esac\n}""",
    r"\brestart ": "# A container is replaced when its image changes.\n"
    'restart() { runs "$1" "$2" || true; old=${status%% *}; kubectl set image "pod/$1" "$2=$3"; }',
    r"\$\(mounts ": 'mounts() { grep -F -e " $root/pods/" -e " /mnt/$namespace/" /proc/mounts; }',
}
"""What a script has at its top, if its other lines match."""
_ON_NODE = r"\$(root|dir|\w+_KUBELET\w*|KILL_CONTAINERS)\b"


class _Body:
    def __init__(self, case: Case, paths: Paths, values: Values) -> None:
        self._case, self._paths = case, paths
        self._manifests = Manifests(paths, values)
        self._objects: dict[tuple[str, str], Document] = {}
        self._ready: set[str] = set()
        self._located: set[str] = set()
        self._restarts: dict[steps.Place, int] = {}
        self._is_up = True
        self._has_news = False
        """Something but a new pod has happened since the last sync."""

    def _kind(self, step: Step) -> object:
        if isinstance(step, steps.Apply) and steps.key_of(step.document) not in self._objects:
            return "create"
        return "plant" if isinstance(step, steps.OnNode) else None

    def lines(self) -> Iterator[str]:
        rest = list(self._case.steps)
        while rest:
            kind = self._kind(rest[0])
            row = [*next(itertools.groupby(rest, self._kind))[1]] if kind else []
            step, rest = rest[0], rest[len(row) or 1 :]
            self._has_news |= bool(self._pods) and not isinstance(step, steps.Sync)
            if kind == "create":
                yield self._create([each.document for each in row if isinstance(each, steps.Apply)])
            elif kind == "plant":
                operations = [each.operation for each in row if isinstance(each, steps.OnNode)]
                yield from self._paths.lines(operations)
            else:
                yield from self._step(step, is_last=not rest)

    @property
    def _pods(self) -> list[str]:
        return [name for kind, name in self._objects if kind == "Pod"]

    def _create(self, documents: Sequence[Document]) -> str:
        latest = {steps.key_of(document): document for document in documents}
        self._objects |= latest
        return self._manifests.given_to("kubectl create --validate=false -f -", [*latest.values()])

    def _change(self, new: Document) -> Iterator[str]:
        kind, name = key = steps.key_of(new)
        old, self._objects[key] = self._objects[key], new
        if kind != "Pod":
            yield self._manifests.given_to("kubectl replace --validate=false -f -", [new])
            return
        changes = {}
        for field in ("labels", "annotations"):
            was, now = (each["metadata"].get(field) or {} for each in (old, new))
            if was != now:
                changes[field] = {n: now.get(n) for n in was | now if was.get(n) != now.get(n)}
        if changes:
            patch = json.dumps({"metadata": changes})
            yield f"kubectl patch pod {quoted(name)} --type=merge -p {quoted(patch)}"

    def _delete(self, document: Document) -> Iterator[str]:
        kind, name = key = steps.key_of(document)
        self._objects.pop(key, None)
        if kind != "Pod":
            yield f"kubectl delete {kind.lower()} {quoted(name)}"
            return
        self._ready.discard(name)
        how = "--timeout=60s || true" if self._is_up else "--force --grace-period=0"
        yield f"kubectl delete pod {quoted(name)} {how}"

    def _sync(self, sync: steps.Sync, is_last: bool) -> Iterator[str]:
        pods, check = self._pods, self._case.check
        started = [name for name in pods if name in sync.running and name not in self._ready]
        is_awaited = is_last and isinstance(check, checks.Runs) and not self._has_news
        if pods and (self._has_news or not started) and not is_awaited:
            yield f"sync_pods {shell.words(*pods)}"
        for name in started:
            yield f"kubectl wait --for=condition=Ready --timeout=120s pod/{name}"
        self._ready |= {*started}
        self._has_news = False
        for name, directory in sync.directories.items():
            if name in pods and directory not in self._located:
                self._located.add(directory)
                variable = self._paths.pods[directory]
                uid = f"kubectl get pod {quoted(name)} -o jsonpath='{{.metadata.uid}}'"
                yield f'{variable}=$root/pods/$({uid})\n[ -d "${variable}" ]'

    def _restart(self, step: steps.Restart, is_last: bool) -> Iterator[str]:
        count = self._restarts[step.place] = self._restarts.get(step.place, 0) + 1
        if is_last and isinstance(self._case.check, checks.AddsNoMount):
            yield "before=$(mounts | wc -l)"
        yield f"restart {shell.words(*step.place)} {IMAGES[count % len(IMAGES)]}"
        if step.runs:
            yield f"within 120 runs {shell.words(*step.place)}"
        elif not is_last:
            yield "sleep $WAIT"

    def _step(self, step: Step, is_last: bool) -> Iterator[str]:
        match step:
            case steps.Apply(document):
                yield from self._change(document)
            case steps.Delete(document):
                yield from self._delete(document)
            case steps.Sync():
                yield from self._sync(step, is_last)
            case steps.Restart():
                yield from self._restart(step, is_last)
            case steps.StopKubelet(kill):
                self._is_up = False
                yield 'sh -c "$KILL_KUBELET"' if kill else 'sh -c "$STOP_KUBELET"'
            case steps.StartKubelet():
                self._is_up = True
                yield 'sh -c "$START_KUBELET"'
                yield "sleep $WAIT"
            case steps.KillContainers():
                self._ready.clear()
                yield 'sh -c "$KILL_CONTAINERS"'
            case steps.InContainer(place, line):
                yield f"{in_shell(place, line)} || true"


def _code(lines: Sequence[str]) -> str:
    """Return the text of these lines, but for manifests in which nothing is expanded."""
    return "\n".join(line.partition("<<'")[0] for line in lines)


def _without_unused_variables(lines: list[str], paths: Paths) -> list[str]:
    for variable in paths.pods.values():
        others = [line for line in lines if not line.startswith(f"{variable}=")]
        if not re.search(rf"\${variable}\b", _code(others)):
            lines = others
    return lines


def _definitions(lines: Sequence[str]) -> list[str]:
    code = _code(lines)
    found: list[str] = []
    if re.search(_ON_NODE, code):
        code += " $root"
    for pattern, definition in reversed(_DEFINITIONS.items()):  # One may use an earlier one.
        if re.search(pattern, code):
            found.insert(0, definition)
            code += definition
    return found


def _require_portable(case: Case) -> None:
    applied = [step.document for step in case.steps if isinstance(step, steps.Apply)]
    namespaces = {document["metadata"]["namespace"] for document in applied}
    if len(namespaces) > 1:
        raise NoReproducer("Its objects are in several namespaces, and a script has one.")
    if isinstance(case.check, checks.Shows):
        for content in (each for choice in case.check.choices for each in choice.values()):
            if isinstance(content, bytes) and any(n.encode() in content for n in namespaces):
                raise NoReproducer(
                    "It expects the name of its namespace, and a script has its own."
                )


def script(case: Case, paths: Paths, *, shortens: bool) -> Script:
    """With `shortens`, long values of ConfigMaps are replaced too."""
    _require_portable(case)
    values = Values(case.steps, shortens=shortens)
    follows_restart = any(isinstance(step, steps.Restart) for step in case.steps[-1:])
    questions = Questions(paths, values, follows_restart=follows_restart)
    lines = [*_Body(case, paths, values).lines(), "", *questions.lines(case.check)]
    lines = _without_unused_variables(lines, paths)
    definitions = _definitions(lines)
    is_on_node = re.search(_ON_NODE, _code([*definitions, *lines]))
    start = ["namespace=volume-bug-$$", _KUBECTL, *definitions, ""]
    if isinstance(case.check, checks.KubeletLives):
        start += [f"{IS_UP} || unsure 'The kubelet is not up to begin with.'"]
    start += ['kubectl create namespace "$namespace"']
    start += ["kubectl create serviceaccount default 2>/dev/null || true"]
    needs = ", ".join(["kubectl", *sorted(paths.programs)]) + " and a cluster"
    cleanup = 'kubectl delete namespace "$namespace" --wait=false >/dev/null 2>&1'
    return Script(
        "kubectl",
        [*start, *lines],
        needs=f"{needs} of one node, and root on that node" if is_on_node else needs,
        cleanup="; ".join(filter(None, (paths.cleanup, cleanup))),
        danger="This changes the node, and leaves it so." if is_on_node else "This makes pods.",
    )
