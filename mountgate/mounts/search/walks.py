"""Search walks: random pods on a node, and then updates, restarts, kills and deletions."""

import itertools
from collections.abc import Iterable, Iterator
from typing import ClassVar

from mountgate.mounts.search import manifests, traits
from mountgate.mounts.search.random_pods import KEYS, RandomWalk, replayed
from mountgate.mounts.walk import Walk
from mountgate.node.planting.roots import Layout, RootPlan
from mountgate.pods import features
from mountgate.pods.manifests import config_map, secret
from mountgate.pods.node import Node
from mountgate.teardown.hazards import Hazards
from mountgate.trial.dice import Dice
from mountgate.trial.examples import Example, Operation
from mountgate.trial.search import Search, Traits
from mountgate.trial.trial import Trial

_NOT_A_WRITERS = {
    *("emptyDir", "hostPath", "downwardAPI", "second-source", "second-container", "image-link"),
    *("subPath", "readOnly", "absence", "root", "killed-set-up", *features.BY_FIELD),
    *("restart", "write", "label", "delete", "stop", "reboot", "orphan", "mount_on_node", "start"),
}
"""What the writer profile leaves to the rest of a node."""


def _is_odd(value: bytes) -> bool:
    return not value.startswith(b"value") or value.endswith(b"\n")


def _plainer(step: Operation) -> Iterator[Operation]:
    verb = step.verb
    match step:
        case ("start", ([pod], *kill)):
            if kill:
                yield Operation(verb, ([pod],))
            yield from (Operation(verb, ([plainer], *kill)) for plainer in manifests.plainer(pod))
        case ("update", (kind, name, dict() as content)):
            for key, value in content.items():
                yield Operation(verb, (kind, name, {k: v for k, v in content.items() if k != key}))
                if _is_odd(value):
                    plain = b"value-of-%s" % name.encode()
                    yield Operation(verb, (kind, name, content | {key: plain}))
        case ("orphan", (pod, *hazards)):
            yield Operation("delete", (pod,))
            yield from (Operation(verb, (pod, *Hazards(hazards).without(each))) for each in hazards)
        case ("stop", (True,)):
            yield Operation(verb, (False,))


def _without_secrets(step: Operation) -> Operation:
    match step:
        case ("start", ([pod], *kill)):
            return Operation("start", ([manifests.without_secrets(pod)], *kill))
        case ("update", (_, *rest)):
            return Operation("update", ("ConfigMap", *rest))
    return step


def _leading_updates(case: Example) -> list[Operation]:
    return [*itertools.takewhile(lambda step: step.verb == "update", case.steps)]


class WalkSearch(Search):
    profiles, examples, fixture, share = ("mounts", "writer"), "walk", "walk", 6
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

    def draw(self, dice: Dice) -> Example:
        return RandomWalk(dice, self._withheld).case()

    def traits(self, case: Example) -> Traits:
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
                    if content.keys() - {*KEYS}:
                        found.add("odd-key")
                    if any(map(_is_odd, content.values())):
                        found.add("odd-value")
                case ("orphan", (_, *hazards)):
                    found.update(f"orphan-{name}" for name in hazards)
        return frozenset(found & self.phrases.keys())

    def smaller(self, case: Example) -> Iterable[Example]:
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
        for name, trait in reversed(traits.TRAITS.items()):
            if name in found:
                yield from ((frozenset([name]), id) for id in trait.scenario.split())

    def script(self, case: Example) -> Example:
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
        return case._replace(steps=(Operation("start", ([*objects, *pod], *kill)), *rest[1:]))

    def needs(self, case: Example) -> list[str]:
        found = self.traits(case)
        reasons = {
            "own-node": {"killed-set-up", "orphan", "root"},
            "stepping": {"killed-set-up"},
            "second-id": {"runAsUser", "fsGroup"},
        }
        return [need for need, some in reasons.items() if some & found]

    def open(self, trial: Trial, case: Example) -> Walk:
        return Walk(Node.on_trial(trial, RootPlan(dict(case.variants).get("root", Layout.PLAIN))))
