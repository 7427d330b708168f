"""--sut: the reference, and the models of real releases."""

from dataclasses import dataclass

from mountgate.builtin import models
from mountgate.builtin.driver import Builtin
from mountgate.drivers.protocol import PROFILES
from mountgate.options import repeatable
from mountgate.subjects.kind import Kind, Subject
from mountgate.subjects.surroundings import Surroundings


@dataclass(frozen=True)
class BuiltinKind(Kind):
    profiles = PROFILES

    sut: tuple[str, ...] = repeatable("NAME", f"a built-in: {', '.join(models.MODELS)}")

    def subjects(self, surroundings: Surroundings) -> list[Subject]:
        return [subject(name, surroundings) for name in self.sut]


def subject(name: str, surroundings: Surroundings) -> Subject:
    """Return the built-in of this name."""
    model = models.find(name)
    fixed_root = surroundings.kubelet_root if model.has_fixed_root else None
    node = Builtin(
        model.title,
        model.profiles,
        model.flaws,
        fixed_root=fixed_root,
        teardown_dirs=surroundings.teardown_dir,
    )
    return Subject(
        f"--sut {name}",
        model.title,
        model.profiles,
        node,
        surroundings,
        is_builtin=True,
        runs_in_reference=True,
    )
