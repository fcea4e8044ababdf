"""What a scheduler can do. Jobs and nodes are indices into those of the world."""

from dataclasses import dataclass
from typing import Literal


class ImpossibleMoveError(ValueError):
    """Its message says why. Nothing has changed."""


@dataclass(frozen=True)
class Place:
    job: int
    nodes: tuple[int, ...]
    kind: Literal["place"] = "place"


@dataclass(frozen=True)
class Migrate:
    job: int
    nodes: tuple[int, ...]
    kind: Literal["migrate"] = "migrate"


@dataclass(frozen=True)
class RestartJob:
    job: int
    kind: Literal["restart_job"] = "restart_job"


@dataclass(frozen=True)
class RestartNode:
    node: int
    kind: Literal["restart_node"] = "restart_node"


@dataclass(frozen=True)
class Wait:
    """For the next event, or for the minute `until` if that comes first."""

    until: float | None = None
    kind: Literal["wait"] = "wait"


Move = Place | Migrate | RestartJob | RestartNode | Wait
