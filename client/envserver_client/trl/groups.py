"""Gives a group one seed, and so one task, where its row names neither."""

import random
import weakref
from dataclasses import dataclass
from typing import Any

from envserver_client.trl.trainer import Caller


@dataclass
class _Count:
    number: int = -1
    """Of the trainer's batches, or of the rollouts of AsyncGRPOTrainer, which has no batches."""
    batch: object = None


_counts: weakref.WeakKeyDictionary[object, _Count] = weakref.WeakKeyDictionary()


def seed_of_group(caller: Caller, rollout: object) -> int | None:
    """The same on every rank, since a group can span them. None if there are no groups."""
    trainer: Any = caller.trainer
    if caller.setting("num_generations") is None:
        return None
    count = _counts.setdefault(trainer, _Count())
    if caller.is_async_loop:
        count.number += 1
        place: object = count.number // caller.setting("num_generations")
    elif rollout in (batch := trainer.environments or ()):
        if batch is not count.batch:
            count.number, count.batch = count.number + 1, batch
        size = trainer.num_generations if trainer.model.training else trainer.num_generations_eval
        position = trainer.accelerator.process_index * len(batch) + batch.index(rollout)
        place = (trainer.state.global_step, count.number, position // size)
    else:
        return None
    return random.Random(f"{caller.setting('seed')} {place}").getrandbits(31)
