"""What the generators of the three faults share: names, versions and arithmetic."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from random import Random

from envserver_mlops.dependencies.wheels import Release

MODULUS = 1_000_003  # a prime, so that no step loses a difference that an earlier one made
_STEMS = ("amber", "basalt", "cedar", "delta", "ember", "fjord", "garnet", "heron", "indigo")
_ENDINGS = ("batch", "codec", "frame", "graph", "grid", "stats", "store", "tensor", "vec")
_VERBS = ("align", "blend", "encode", "fold", "merge", "pack", "rank", "scale", "smooth", "weigh")
_NOUNS = ("batch", "block", "cell", "item", "key", "row", "sample", "value")


@dataclass(frozen=True)
class Step:
    """What a library's function computes."""

    factor: int
    offset: int

    def __call__(self, value: int) -> int:
        return (value * self.factor + self.offset) % MODULUS

    def as_function(self, name: str, inner: str | None = None) -> str:
        """`inner` is `library.function`, through which the value goes first."""
        imports = f"import {inner.partition('.')[0]}\n\n\n" if inner else ""
        value = f"{inner}(value)" if inner else "value"
        body = f"return ({value} * {self.factor} + {self.offset}) % {MODULUS}"
        return f"{imports}def {name}(value):\n    {body}\n"


@dataclass(frozen=True)
class Choice:
    """What the project's own files say about some libraries."""

    requirements: tuple[str, ...]
    library_path: str = ""


@dataclass(frozen=True)
class Part:
    """Libraries that the project uses, with a broken and a sound way to ask for them."""

    releases: list[Release]
    calls: Mapping[str, tuple[Step, ...]]
    """For each `library.function` that the project calls, what it must compute."""
    broken: Choice
    sound: Choice
    files: Mapping[str, bytes] = field(default_factory=dict)


class Dice(Random):
    """No name is drawn twice."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self._libraries = ["".join(pair) for pair in product(_STEMS, _ENDINGS)]
        self._functions = ["_".join(pair) for pair in product(_VERBS, _NOUNS)]
        self.shuffle(self._libraries)
        self.shuffle(self._functions)

    def library(self) -> str:
        return self._libraries.pop()

    def function(self) -> str:
        return self._functions.pop()

    def step(self) -> Step:
        return Step(self.randrange(2, 1000), self.randrange(1000))

    def other_than(self, step: Step) -> Step:
        return Step(step.factor, step.offset + self.randrange(1, 100))

    def series(self, majors: int, each: int) -> list[list[str]]:
        """Ascending versions, by major version."""
        first = self.randrange(1, 7)
        return [
            [f"{major}.{minor}.{self.randrange(4)}" for minor in self._ascending(each)]
            for major in range(first, first + majors)
        ]

    def _ascending(self, count: int) -> list[int]:
        return sorted(self.sample(range(14), count))
