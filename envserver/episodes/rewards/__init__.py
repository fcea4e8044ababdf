"""Internal. From a verifier's score to a trainer's reward. By default they are the same."""

from envserver.episodes.rewards.judge import JUDGE_FAILED, JudgeError
from envserver.episodes.rewards.ledger import Ledger
from envserver.episodes.rewards.settings import PLAIN, RewardSettings, read_reward_settings

__all__ = [
    "JUDGE_FAILED",
    "PLAIN",
    "JudgeError",
    "Ledger",
    "RewardSettings",
    "read_reward_settings",
]
