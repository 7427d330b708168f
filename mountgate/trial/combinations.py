"""Describe a case as a set of hazards, which are grouped in independent dimensions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import ClassVar, NamedTuple, Self


class Hazard(NamedTuple):
    phrase: str
    """How a report names it."""
    simpler: str = ""
    """A plainer hazard, which names the cause better if it is enough for the same failure."""
    strict: str = ""
    """Why a case that has it is strict. Empty for a core hazard."""
    stops: bool = False
    """A sound teardown may stop here, until the hazard is taken away."""
    flaw: str = ""
    """A flaw of the reference that shows with this hazard, and not without it or with `simpler`."""


class Clash(NamedTuple):
    """No hazard on the left can occur together with one on the right."""

    left: Set[str]
    right: Set[str]
    reason: str


class Combination(frozenset[str]):
    """One case. A subclass gives the dimensions, and iterating follows their order."""

    dimensions: ClassVar[Mapping[str, Mapping[str, Hazard]]]
    mixable: ClassVar[Set[str]] = frozenset()
    """The dimensions from which a case may have several hazards. From the others it has one."""
    clashes: ClassVar[Sequence[Clash]]
    strict_pairs: ClassVar[Mapping[tuple[str, str], str]]
    """Core hazards that make a strict case together, and why."""

    hazards: ClassVar[dict[str, Hazard]]
    choices: ClassVar[dict[str, list[str]]]
    """A case has at most one of each list: a dimension, or a single hazard of a mixable one."""
    _choice_of: ClassVar[dict[str, str]]
    _position: ClassVar[dict[str, int]]

    def __init_subclass__(cls) -> None:
        cls.hazards, cls.choices = {}, {}
        for dimension, hazards in cls.dimensions.items():
            cls.hazards.update(hazards)
            for name in hazards:
                choice = f"{dimension}: {name}" if dimension in cls.mixable else dimension
                cls.choices.setdefault(choice, []).append(name)
        cls._choice_of = {name: key for key, names in cls.choices.items() for name in names}
        cls._position = {name: position for position, name in enumerate(cls.hazards)}

    @classmethod
    def named(cls, *names: str) -> Self:
        if unknown := [name for name in names if name not in cls.hazards]:
            raise ValueError(f"{unknown[0]!r} is not a hazard")
        if not (combination := cls(names)).is_possible:
            raise ValueError(f"{' and '.join(names)} cannot occur together")
        return combination

    @classmethod
    def table(cls, text: str) -> dict[str, Self]:
        """Read the rows of a committed table, by id."""
        lines = (line.split() for line in text.splitlines() if not line.startswith("#"))
        return {id: cls.named(*names) for id, *names in lines}

    @classmethod
    def catches(
        cls, rows: Mapping[str, Self], conditions: Mapping[str, tuple[Set[str], Set[str]]]
    ) -> dict[str, list[str]]:
        """Give each flaw to the plainest row that can catch it. Return the flaws by row.

        A hazard's own flaw goes to a row with that hazard. `conditions` has, for any flaw, the
        hazards that its row must have besides, and those that it must lack.
        """
        needs = {flaw: ({*has}, lacks) for flaw, (has, lacks) in conditions.items()}
        for name, hazard in cls.hazards.items():
            if hazard.flaw:
                needs.setdefault(hazard.flaw, (set(), set()))[0].add(name)
        plainest_first = sorted(rows, key=lambda id: rows[id].awkwardness)
        flaws: dict[str, list[str]] = {id: [] for id in rows}
        for flaw, (has, lacks) in needs.items():
            fit = (id for id in plainest_first if has <= rows[id] and rows[id].isdisjoint(lacks))
            if id := next(fit, None):
                flaws[id].append(flaw)
        return flaws

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(super().__iter__(), key=self._position.__getitem__))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({[*self]})"

    def of(self, dimension: str) -> str:
        """Return its hazard of one dimension, or an empty string."""
        return next((name for name in self.dimensions[dimension] if name in self), "")

    def all_of(self, *dimensions: str) -> list[str]:
        return [name for each in dimensions for name in self.dimensions[each] if name in self]

    def without(self, name: str) -> Self:
        return type(self)(self - {name})

    def plus(self, names: Iterable[str]) -> Self:
        return type(self)((*self, *names))

    def smaller(self) -> Iterator[Self]:
        """Yield it without each hazard, and then with each one's `simpler` in its place."""
        yield from map(self.without, self)
        for name in self:
            if (simpler := self.hazards[name].simpler) and simpler not in self:
                plainer = type(self)(self - {name}).plus([simpler])
                if plainer.is_possible:
                    yield plainer

    @property
    def is_possible(self) -> bool:
        return len({self._choice_of[name] for name in self}) == len(self) and all(
            self.isdisjoint(left) or self.isdisjoint(right) for left, right, _ in self.clashes
        )

    @property
    def suspects(self) -> list[str]:
        """Its hazards, in the order in which each is tried as the only cause of a failure."""
        return list(self)

    @property
    def awkwardness(self) -> tuple[int, ...]:
        """The less it is, the less in this case can hide a flaw, or slow the search for a cause."""
        return sum(bool(self.hazards[name].strict) for name in self), len(self)

    @property
    def phrases(self) -> list[str]:
        return [self.hazards[name].phrase for name in self]

    @property
    def traits(self) -> list[str]:
        """The phrases of its hazards, and of the plainer ones that those are a form of."""
        simpler = {self.hazards[name].simpler for name in self} - {"", *self}
        return self.plus(simpler).traits if simpler else self.phrases

    @property
    def why_strict(self) -> str:
        """The evidence for the level `strict`, or an empty string for a core case."""
        reasons: dict[tuple[str, ...], str] = {(name,): self.hazards[name].strict for name in self}
        reasons.update(self.strict_pairs.items())
        return "; ".join(
            f"{' + '.join(type(self)(names).phrases)}: {reason}"
            for names, reason in reasons.items()
            if reason and self.issuperset(names)
        )
