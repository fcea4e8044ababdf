"""Train with TRL on envserver's environments. `docs/training.md` is the guide.

GRPOTrainer(
    model=...,
    environment_factory=trl.environment("coding"),
    train_dataset=trl.dataset("coding"),
)

`environment` gives a `Factory`, which makes each `Rollout` that TRL holds. A `Play` is a rollout's
episode.
"""

from envserver_client.trl.datasets import dataset
from envserver_client.trl.factory import environment
from envserver_client.trl.rewards import mask_unscored, reward
from envserver_client.trl.trainer import callback

__all__ = ["callback", "dataset", "environment", "mask_unscored", "reward"]
