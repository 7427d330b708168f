"""Search walks: random pods on a node, and then updates, restarts, kills and deletions."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import ClassVar

from mountgate.harness import Layout, Node, Walk, config_map, secret
from mountgate.mounts.search import manifests, traits
from mountgate.mounts.search.random_pods import KEYS, RandomWalk, replayed
from mountgate.pods import features, watching
from mountgate.teardown.hazards import Hazards
from mountgate.trial.cases import Case, Dice, Step
from mountgate.trial.search import Search, Traits

_NOT_A_WRITERS = {
    *("emptyDir", "hostPath", "downwardAPI", "second-source", "second-container", "image-link"),
    *("subPath", "readOnly", "absence", "root", "killed-set-up", *features.BY_FIELD),
    *("restart", "write", "label", "delete", "stop", "reboot", "orphan", "mount_on_node", "start"),
}
"""What the writer profile leaves to the rest of a node."""


def _is_odd(value: bytes) -> bool:
    return not value.startswith(b"value") or value.endswith(b"\n")


def _plainer(step: Step) -> Iterator[Step]:
    verb = step.verb
    match step:
        case ("start", ([pod], *kill)):
            yield from [Step(verb, ([pod],))] * len(kill)
            yield from (Step(verb, ([plainer], *kill)) for plainer in manifests.plainer(pod))
        case ("update", (kind, name, dict() as content)):
            for key, value in content.items():
                yield Step(verb, (kind, name, {k: v for k, v in content.items() if k != key}))
                if _is_odd(value):
                    yield Step(verb, (kind, name, content | {key: b"value-of-%s" % name.encode()}))
        case ("orphan", (pod, *hazards)):
            yield Step("delete", (pod,))
            yield from (Step(verb, (pod, *Hazards(hazards).without(each))) for each in hazards)
        case ("stop", (True,)):
            yield Step(verb, (False,))


def _without_secrets(step: Step) -> Step:
    match step:
        case ("start", ([pod], *kill)):
            return Step("start", ([manifests.without_secrets(pod)], *kill))
        case ("update", (_, *rest)):
            return Step("update", ("ConfigMap", *rest))
    return step


def _leading_updates(case: Case) -> list[Step]:
    return [*itertools.takewhile(lambda step: step.verb == "update", case.steps)]


class WalkSearch(Search):
    examples, fixture, share = "walk", "walk", 6
    patience = 4  # Old kubelets take their time over a deletion.
    phrases: ClassVar = {name: trait.phrase for name, trait in traits.TRAITS.items()} | {
        f"orphan-{name}": hazard.phrase for name, hazard in Hazards.hazards.items()
    }

    def prepare(self) -> None:
        with self.pool.live_machine(self.subject) as machine:
            declared = machine.greeting.features
        self._withheld = {
            field for field, name in features.BY_FIELD.items() if name not in declared
        }
        if self.profile == "writer":
            self._withheld |= _NOT_A_WRITERS
        else:
            self.lacked = sorted(features.BY_FIELD[field] for field in self._withheld)
        if "fs-group" in self.subject.lacks:
            self._withheld.add("fsGroup")
            self.lacked.append("fs-group")

    def draw(self, dice: Dice) -> Case:
        return RandomWalk(dice, self._withheld).case()

    def traits(self, case: Case) -> Traits:
        history = replayed(case.steps)
        assert history
        found = {*traits.of_history(history), *dict(case.variants)}
        found |= {step.verb for step in case.steps[len(_leading_updates(case)) :]}
        for step in case.steps:
            match step:
                case ("start", (_, _)):
                    found.add("killed-set-up")
                case ("update", (_, _, None)):
                    found.add("absence")
                case ("update", (_, _, content)):
                    found.update(["odd-key"] * bool(content.keys() - {*KEYS}))
                    found.update(["odd-value"] * any(map(_is_odd, content.values())))
                case ("orphan", (_, *hazards)):
                    found.update(f"orphan-{name}" for name in hazards)
        return frozenset(found & self.phrases.keys())

    def smaller(self, case: Case) -> Iterable[Case]:
        candidates = itertools.chain(
            case.shorter(),
            [case._replace(steps=tuple(s for s in case.steps if s.verb not in ("stop", "resume")))],
            (case.with_step(at, less) for at, s in enumerate(case.steps) for less in _plainer(s)),
            [case._replace(steps=tuple(map(_without_secrets, case.steps)))],
        )
        for candidate in candidates:
            if candidate != case and (history := replayed(candidate.steps)) and history.every_pod:
                yield candidate

    def catalogued(self, found: Traits) -> Iterable[tuple[Traits, str]]:
        tried = [(name, each.scenario) for name, each in traits.TRAITS.items() if name in found]
        return [
            (frozenset([name]), scenario)
            for name, ids in reversed(tried)
            for scenario in ids.split()
        ]

    def script(self, case: Case) -> Case:
        """Put the objects that exist before the first pod into its manifest."""
        leading, rest = _leading_updates(case), case.steps[len(_leading_updates(case)) :]
        if not rest or rest[0].verb != "start":
            return case
        contents = {step.arguments[:2]: step.arguments[2] for step in leading}
        objects = [
            (secret if kind == "Secret" else config_map)(name, content)
            for (kind, name), content in contents.items()
            if content is not None
        ]
        pod, *kill = rest[0].arguments
        return case._replace(steps=(Step("start", ([*objects, *pod], *kill)), *rest[1:]))

    def needs(self, case: Case) -> list[str]:
        found = self.traits(case)
        reasons = {
            "own-node": {"killed-set-up", "orphan", "root"},
            "stepping": {"killed-set-up"},
            "second-id": {"runAsUser", "fsGroup"},
        }
        return [need for need, some in reasons.items() if some & found]

    @contextlib.contextmanager
    def opened(self, case: Case, alone: bool) -> Iterator[object]:
        needs, root = self.needs(case), dict(case.variants).get("root", Layout.PLAIN)
        shared, stepped = not alone and "own-node" not in needs, "stepping" in needs
        with self.pool.live_machine(self.subject, root, shared=shared, stepped=stepped) as machine:
            node = Node(self.admitted(machine, case))
            with node.harm_judged():
                yield Walk(node)
                watching.require_every_state(node)
