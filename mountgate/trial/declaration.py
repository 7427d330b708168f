"""How a scenario says what it claims, and which flaws prove that it can fail."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import pytest

from mountgate.trial.driver.protocol import FEATURES

F = TypeVar("F", bound=Callable[..., object])

LEVELS = ("core", "strict")
NEEDS = {
    "second-id": "a user or group other than root",
    "own-node": "a node that no other scenario shares",
    "stepping": "a subject that is held at each step, where the kernel can do that",
    "deletion": "a teardown that deletes as well as unmounts",
    "any-kubelet": "only pods, and no single call to a CSI plugin: the real kubelet can run it",
}


@dataclass(frozen=True)
class Declaration:
    """What a scenario says of itself."""

    profile: str
    """`writer`, `mounts`, `teardown` or `csi`."""
    level: str
    """`core` or `strict`."""
    catches: Sequence[str] = ()
    """Flaws, each of which makes this scenario fail an assertion."""
    report: str = ""
    """The public report, as owner/repository#number."""
    evidence: str = ""
    """Why it has its level: what real Kubernetes does instead, or what demands a core rule."""
    feature: str | None = None
    """An optional feature. An implementation that does not declare it is not judged."""
    needs: Sequence[str] = ()
    """Any of `second-id` (a user other than root), `own-node`, `stepping`, `deletion`,
    `any-kubelet` (it makes no CSI call of its own, so with --kubernetes the kubelet does)."""
    data_safety: bool = False
    """A pass says that data survived, which means nothing if the control failed."""
    patience: float = 1
    """How many times --timeout one operation may take."""
    id: str = ""
    """Made from the names of the file, the function and the variant."""
    claim: str = ""
    """The first paragraph of the function's docstring."""

    def __post_init__(self) -> None:
        choices: list[tuple[Iterable[str | None], Iterable[str | None]]] = [
            ([self.level], LEVELS),
            ([self.feature], (None, *FEATURES)),
            (self.needs, NEEDS),
        ]
        for given, known in choices:
            if unknown := {*given} - {*known}:
                raise ValueError(
                    f"{unknown.pop()!r} is not one of {', '.join(filter(None, known))}"
                )
        if isinstance(self.catches, str):
            raise ValueError("`catches` must be a list of names")


def scenario(**fields: Any) -> Callable[[F], F]:
    """Declare a scenario, with the fields of `Declaration`. Its docstring is its claim."""

    def declare(function: F) -> F:
        is_lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction)
        if not inspect.isfunction(function) or any(test(function) for test in is_lazy):
            raise ValueError("a scenario must be a plain function")
        family = function.__module__.rpartition(".")[2].removeprefix("test_")
        name = function.__name__.removeprefix("test_")
        claim = " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())
        declaration = Declaration(id=f"{family}/{name}".replace("_", "-"), claim=claim, **fields)
        pytest.mark.declared(declaration=declaration)(function)
        return function

    return declare


class Case(NamedTuple):
    value: object
    differences: dict[str, Any]


def case(value: object, **differences: Any) -> Case:
    """Make a variant whose declaration differs from its scenario's in these fields."""
    return Case(value, differences)


def variants(**axes: Iterable[object] | Mapping[str, object]) -> Callable[[F], F]:
    """Make one scenario for each combination. A mapping's keys, or the values, end its id."""

    def multiply(function: F) -> F:
        for position, (argument, values) in enumerate(axes.items()):
            parameters = []
            pairs = values.items() if isinstance(values, Mapping) else ((None, v) for v in values)
            for key, given in pairs:
                value, differences = given if isinstance(given, Case) else (given, {})
                name = re.sub(r"[^\w.+-]+", "-", str(key or value).lower())  # As -k can take it.
                mark = pytest.mark.varied(position, name, differences)
                parameters.append(pytest.param(value, id=name, marks=mark))
            function = pytest.mark.parametrize(argument, parameters)(function)
        return function

    return multiply


def _variant(declaration: Declaration, marks: Iterable[Any]) -> Declaration:
    axes = sorted(mark.args for mark in marks)
    differences = {field: value for _, _, changes in axes for field, value in changes.items()}
    variant = "-".join(name for _, name, _ in axes)
    return replace(declaration, id=f"{declaration.id}/{variant}".rstrip("/"), **differences)


def declaration_of(item: pytest.Item) -> Declaration | None:
    """Return the declaration of an item that pytest has collected, if it is a scenario."""
    if (mark := item.get_closest_marker("declared")) is None:
        return None
    return _variant(mark.kwargs["declaration"], item.iter_markers("varied"))


def declarations_of(function: object) -> list[Declaration]:
    """Return one declaration for each variant of a function, or none if it is no scenario."""
    marks = getattr(function, "pytestmark", ()) if inspect.isfunction(function) else ()
    axes = [
        varied
        for axis in marks
        if axis.name == "parametrize"
        if (varied := [m for value in axis.args[1] for m in getattr(value, "marks", ())])
    ]
    return [
        _variant(mark.kwargs["declaration"], (m for m in combination if m.name == "varied"))
        for mark in marks
        if mark.name == "declared"
        for combination in itertools.product(*axes)
    ]
