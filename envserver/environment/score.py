"""A verifier's verdict, and how one in another range is mapped onto 0 to 1."""

import math
from dataclasses import field, replace

from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass

from envserver_protocol.replies import Integrity

RewardRange = tuple[float, float]
RAW_REWARD = "raw_reward"
# Of a range's width. A sum of floats may pass its end by a little.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Score:
    reward: FiniteFloat
    """Within the environment's `reward_range`, which is 0 to 1 by default."""
    parts: dict[str, FiniteFloat] = field(default_factory=dict)
    """Named measures behind the reward, for logs and analysis."""
    explanation: str = ""
    """Why, in a sentence. It goes to the client, so it must not give away tests or answers."""
    integrity: Integrity = "isolated"
    """`in_process` if the submission ran inside the tests; `shared` if beside live services."""
    output: str = ""
    """The grader's own output. Only the journal keeps it."""


def is_range(given: object) -> bool:
    match given:
        case (int() | float() as low, int() | float() as high):
            return 0 < high - low < math.inf
    return False


def share_of(reward: float, reward_range: RewardRange) -> float:
    low, high = reward_range
    return (reward - low) / (high - low)


def normalised(score: Score, reward_range: RewardRange) -> Score:
    """Raises ValueError if it is outside the range."""
    share, (low, high) = share_of(score.reward, reward_range), reward_range
    if not -_ROUNDING <= share <= 1 + _ROUNDING:
        raise ValueError(f"{score.reward} is outside the `reward_range`, {low:g} to {high:g}")
    raw = {} if (low, high) == (0, 1) else {RAW_REWARD: score.reward}
    if not raw and 0 <= share <= 1:
        return score
    return replace(score, reward=min(max(share, 0), 1), parts=score.parts | raw)
