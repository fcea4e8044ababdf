"""From a verifier's score to a trainer's reward. By default they are the same.

`RewardSettings` is the file that `--rewards` names, and a `RewardTracker` applies it to an episode.
"""

from envserver.episodes.rewards.judge import JUDGE_FAILED, JudgeError
from envserver.episodes.rewards.settings import PLAIN, RewardSettings, read_reward_settings
from envserver.episodes.rewards.tracker import RewardTracker

__all__ = [
    "JUDGE_FAILED",
    "PLAIN",
    "JudgeError",
    "RewardSettings",
    "RewardTracker",
    "read_reward_settings",
]
