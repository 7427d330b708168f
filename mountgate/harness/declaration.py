"""How a scenario says what it claims, and which flaws prove that it can fail."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import pytest

from mountgate.drivers.protocol import FEATURES, PROFILES

F = TypeVar("F", bound=Callable[..., object])

LEVELS = ("core", "strict")
NEEDS = {
    "second-id": "a user or group other than root",
    "own-node": "a node that no other scenario shares",
    "deletion": "a teardown that deletes as well as unmounts",
}


@dataclass(frozen=True)
class Declaration:
    profile: str
    level: str
    catches: Sequence[str]
    """Flaws, each of which makes this scenario fail an assertion."""
    report: str = ""
    """The public report, as owner/repository#number."""
    evidence: str = ""
    """For a strict scenario, what real Kubernetes does instead."""
    feature: str | None = None
    needs: Sequence[str] = ()
    data_safety: bool = False
    """A pass says that data survived, which means nothing if the control failed."""
    patience: float = 1
    """How many times --timeout one operation may take."""
    id: str = ""
    claim: str = ""

    def __post_init__(self) -> None:
        choices: list[tuple[Iterable[str | None], Iterable[str | None]]] = [
            ([self.profile], PROFILES),
            ([self.level], LEVELS),
            ([self.feature], (None, *FEATURES)),
            (self.needs, NEEDS),
        ]
        for given, known in choices:
            if unknown := {*given} - {*known}:
                raise ValueError(
                    f"{unknown.pop()!r} is not one of {', '.join(filter(None, known))}"
                )
        if not self.catches:
            raise ValueError("a scenario must name a flaw that it catches")
        if self.level == "strict" and not self.evidence:
            raise ValueError("a strict scenario must give the evidence for its level")


def scenario(**fields: Any) -> Callable[[F], F]:
    """Declare a scenario, with the fields of `Declaration`. Its docstring is its claim."""

    def declare(function: F) -> F:
        family = function.__module__.rpartition(".")[2].removeprefix("test_")
        name = function.__name__.removeprefix("test_")
        claim = " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())
        declaration = Declaration(id=f"{family}/{name}".replace("_", "-"), claim=claim, **fields)
        return pytest.mark.declared(declaration=declaration)(function)  # type: ignore[no-any-return]

    return declare


class Case(NamedTuple):
    value: object
    differences: dict[str, Any]


def case(value: object, **differences: Any) -> Case:
    """A variant whose declaration differs from its scenario's in these fields."""
    return Case(value, differences)


def variants(**axes: Iterable[object] | Mapping[str, object]) -> Callable[[F], F]:
    """One scenario for each combination. A mapping's keys, or else the values, end its id."""

    def multiply(function: F) -> F:
        for position, (argument, values) in enumerate(axes.items()):
            parameters = []
            pairs = values.items() if isinstance(values, Mapping) else ((None, v) for v in values)
            for key, given in pairs:
                value, differences = given if isinstance(given, Case) else (given, {})
                name = str(key or value).lower()
                mark = pytest.mark.varied(position, name, differences)
                parameters.append(pytest.param(value, id=name, marks=mark))
            function = pytest.mark.parametrize(argument, parameters)(function)
        return function

    return multiply


def declaration_of(item: pytest.Item) -> Declaration | None:
    if (mark := item.get_closest_marker("declared")) is None:
        return None
    declaration: Declaration = mark.kwargs["declaration"]
    axes = sorted(varied.args for varied in item.iter_markers("varied"))
    differences = {field: value for _, _, changes in axes for field, value in changes.items()}
    variant = "-".join(name for _, name, _ in axes)
    return replace(declaration, id=f"{declaration.id}/{variant}".rstrip("/"), **differences)


def flaws_named_by(definition: pytest.Function) -> list[str]:
    """The flaws that any variant of a scenario catches."""
    flaws = [
        f
        for mark in definition.iter_markers("declared")
        for f in mark.kwargs["declaration"].catches
    ]
    for axis in definition.iter_markers("parametrize"):
        for parameter in axis.args[1]:
            flaws += [flaw for mark in parameter.marks for flaw in mark.args[2].get("catches", ())]
    return list(dict.fromkeys(flaws))
