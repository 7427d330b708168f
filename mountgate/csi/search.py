"""Search the orders in which a kubelet may call a CSI plugin."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, get_args

from mountgate.csi import starting
from mountgate.csi.source import LIFECYCLES
from mountgate.csi.steps import Stepped
from mountgate.csi.subject import PluginSubject
from mountgate.csi.walk import CsiWalk, Mishap, Sequel
from mountgate.errors import Unsupported
from mountgate.node.planting.roots import Layout
from mountgate.trial.dice import Dice
from mountgate.trial.examples import Example, Operation
from mountgate.trial.search import Search, Trait, Traits
from mountgate.trial.subject import Subject
from mountgate.trial.trial import Trial

_ROOTS = (Layout.SPACED, Layout.SELF_BIND, Layout.LINK, Layout.BIND, Layout.MOUNT)
_CALLS = (*get_args(get_args(Stepped)[0]), "republish")
_VERBS = {
    "publish": 6,
    "delete": 7,
    "republish": 3,
    "restart_plugin": 2,
    "reboot": 1,
    "undo_unmade": 1,
    "run": 2,
    "rotate": 2,
    "interrupt": 2,
    "overtake": 1,
}
_CHOICES: dict[str, list[tuple[int, object, str]]] = {
    "publish": [(1, 0, ""), (2, False, "read-only")],
    "republish": [(1, False, "restage")],
    "delete": [(1, "", "")],
    "restart_plugin": [(1, False, "old-socket"), (0, False, "killed")],
    "run": [(1, False, "nested"), (2, None, "fs-group")],
    "interrupt": [(3, "retry", "")],
}
"""For each argument that can be made plainer: its position, its plainest value, and the trait that
it gives when it is a switch and is on."""

TRAITS = {
    "publish": Trait("a publish", "csi-pods/volume-comes-and-goes-with-its-pod"),
    "run": Trait("a container", "csi-pods/republish-keeps-the-containers-view"),
    "delete": Trait("an unpublish", "csi-calls/target-is-removed"),
    "two-pods": Trait("two pods", "csi-pods/two-pods-leave-one-by-one"),
    "two-volumes": Trait("two volumes", "csi-calls/volumes-are-separate"),
    "read-only": Trait("`readonly`", "csi-flags/readonly-is-honoured"),
    "republish": Trait("a republish", "csi-pods/republish-keeps-the-containers-view"),
    "restage": Trait("a second stage", "csi-calls/stage-is-repeatable"),
    "repeated": Trait("a second unpublish", "csi-calls/second-unpublish-says-ok"),
    "unmounted": Trait("an unmounted target", "csi-targets/unmounted-target-is-cleaned"),
    "busy": Trait("a busy target", "csi-targets/busy-target-is-honest"),
    "doubled": Trait("a target with two mounts", "csi-targets/doubled-target-is-cleaned"),
    "mount-inside": Trait("a mount inside the target", "csi-targets/mount-inside-is-spared"),
    "links": Trait("links in the volume", "csi-targets/links-are-not-followed"),
    "undo_unmade": Trait("an unpublish with no publish", "csi-calls/unpublish-needs-no-publish"),
    "restart_plugin": Trait("a restart of the plugin", "csi-pods/pods-outlive-the-plugin"),
    "killed": Trait("SIGKILL", "csi-pods/pods-outlive-the-plugin"),
    "old-socket": Trait("an old socket left behind", "csi-calls/old-socket-is-replaced"),
    "reboot": Trait("a reboot", "csi-calls/volume-returns-after-a-reboot"),
    "nested": Trait("a mount inside the volume", "csi-pods/republish-keeps-nested-mounts"),
    "fs-group": Trait("an fsGroup", "csi-pods/mount-group-grants-access"),
    "rotate": Trait("a secret that is rotated", "csi-secrets/"),
    "fault-in-stage": Trait("a fault in stage", "csi-faults/staging-recovers"),
    "fault-in-unstage": Trait("a fault in unstage", "csi-faults/staging-recovers"),
    "fault-in-publish": Trait("a fault in publish", "csi-faults/publish-recovers"),
    "fault-in-republish": Trait("a fault in republish", "csi-faults/republish-recovers"),
    "fault-in-unpublish": Trait("a fault in unpublish", "csi-faults/unpublish-recovers"),
    "give-up": Trait(
        "a pod that is deleted meanwhile", "csi-faults/abandoned-publish-leaves-nothing"
    ),
    "overtake": Trait("calls at the same time", "csi-races/"),
    "root": Trait("a kubelet root that is not a plain directory", "csi-calls/any-root-will-do"),
}
"""The plainest come first."""


def _arguments(verb: str, dice: Dice, pods: list[int]) -> tuple[Any, ...]:
    volume = dice.below(2)
    match verb:
        case "publish":
            pods.append(max(pods, default=0) + 1)
            return pods[-1], volume, dice.chance(25)
        case "republish":
            return dice.pick(pods), dice.chance(50)
        case "delete":
            return pods.pop(dice.below(len(pods))), dice.pick(get_args(Mishap))
        case "restart_plugin":
            return (kill := dice.chance(50)), kill and dice.chance(40)
        case "reboot":
            return (pods.pop(0),) if pods and dice.chance(50) else ()
        case "run":
            return volume, dice.chance(50), 2000 if dice.chance(40) else None
        case "interrupt":
            call, fault = dice.pick((*_CALLS, "publish")), dice.pick(("kill", "EIO", "ENOSPC"))
            return (
                volume,
                call,
                fault,
                dice.pick(get_args(Sequel)) if call == "publish" else "retry",
            )
        case "overtake":
            call = dice.pick(("publish", "unpublish"))
            return call, volume, None if call == "publish" and dice.chance(50) else dice.below(2)
    return (volume,) if verb == "undo_unmade" else ()


def _traits_of(step: Operation) -> Iterator[str]:
    yield f"fault-in-{step.arguments[1]}" if step.verb == "interrupt" else step.verb
    yield from (trait for index, _, trait in _CHOICES.get(step.verb, ()) if step.arguments[index])
    if step.verb in ("delete", "interrupt"):
        yield step.arguments[-1]


def _plainer(step: Operation) -> Iterator[Operation]:
    verb, arguments = step
    for index, plain, _ in _CHOICES.get(verb, ()):
        if arguments[index] != plain:
            yield Operation(verb, (*arguments[:index], plain, *arguments[index + 1 :]))


class CallSearch(Search):
    profiles, examples, fixture, share = ("csi",), "sequence of CSI calls", "csi_walk", 2
    phrases: ClassVar = {trait: phrase for trait, (phrase, _) in TRAITS.items()} | {
        lifecycle: f"{lifecycle} volumes" for lifecycle in LIFECYCLES
    }

    def __init__(self, profile: str, subject: Subject) -> None:
        super().__init__(profile, subject)
        self._lifecycles: list[str] = []

    @classmethod
    def suits(cls, subject: Subject) -> bool:
        assert isinstance(subject, PluginSubject)
        return [*subject.plugin.volumes.sources] != ["raw"]

    def prepare(self) -> None:
        for lifecycle in LIFECYCLES:
            with contextlib.suppress(Unsupported):
                self.attempt(Example((), (("lifecycle", lifecycle),)))
                self._lifecycles.append(lifecycle)

    def draw(self, dice: Dice) -> Example:
        variants: list[tuple[str, object]] = [("lifecycle", dice.pick(self._lifecycles))]
        if dice.chance(20):
            variants.append(("root", dice.pick(_ROOTS)))
        steps, pods, favourite = [], list[int](), dice.pick([*_VERBS])
        for _ in range(3 + dice.below(6)):
            verb = favourite if dice.chance(25) else dice.weighted(_VERBS)
            verb = "publish" if not pods and verb in ("delete", "republish", "reboot") else verb
            steps.append(Operation(verb, _arguments(verb, dice, pods)))
        return Example(tuple(steps), tuple(variants))

    def traits(self, case: Example) -> Traits:
        found = {trait for step in case.steps for trait in _traits_of(step)}
        found |= {value if name == "lifecycle" else name for name, value in case.variants}
        volumes = [step.arguments[1] for step in case.steps if step.verb == "publish"]
        found |= {"two-pods"} if volumes[1:] else set()
        found |= {"two-volumes"} if len({*volumes}) > 1 else set()
        return frozenset(found & self.phrases.keys())

    def smaller(self, case: Example) -> Iterable[Example]:
        yield from (each for each in case.shorter() if "lifecycle" in dict(each.variants))
        for index, step in enumerate(case.steps):
            yield from (case.with_step(index, plainer) for plainer in _plainer(step))

    def catalogued(self, traits: Traits) -> Iterable[tuple[Traits, str]]:
        tried = [(frozenset([trait]), id) for trait, (_, id) in TRAITS.items() if trait in traits]
        return reversed(tried)

    def needs(self, case: Example) -> list[str]:
        needs = []
        if any(step.verb in ("interrupt", "overtake", "rotate") for step in case.steps):
            needs.append("stepping")
        if "fs-group" in self.traits(case):
            needs.append("second-id")
        return needs

    def open(self, trial: Trial, case: Example) -> CsiWalk:
        variants = dict(case.variants)
        root = variants.get("root", Layout.PLAIN)
        return CsiWalk(starting.on_trial(trial, variants["lifecycle"], root))
