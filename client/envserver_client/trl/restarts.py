"""Tells one training job from another of the same name, and marks what a restart rolled back."""

import itertools
import logging
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from envserver_client.background import blocking
from envserver_client.errors import ClientError
from envserver_client.target import Target

logger = logging.getLogger("envserver_client.trl")

_trainings = itertools.count()


@dataclass
class _Attempt:
    """One call of `train`."""

    began_at: int
    restored_id: str | None
    told: set[object] = field(default_factory=set)
    """Several environments and reward functions may share a server, and only the first may ask."""


def training_labels(target: Target, trainer: Any, labels: Mapping[str, object]) -> dict[str, str]:
    """The job's id. Call it before each batch: a first one that is past step 0 is a restart."""
    if (state := getattr(trainer, "state", None)) is None:
        return {}
    # The part of a trainer's state that a checkpoint keeps for others.
    saved = state.stateful_callbacks.setdefault("envserver", {})
    if not hasattr(state, "envserver_attempt"):
        state.envserver_attempt = _Attempt(state.global_step, saved.get("training_id"))
        saved["training_id"] = saved.get("training_id") or _new_id()
    attempt = state.envserver_attempt
    if attempt.began_at and "run" in labels and target.remote not in attempt.told:
        attempt.told.add(target.remote)
        body = {"run": labels["run"], "rank": labels["rank"], "from_step": attempt.began_at}
        body["training_id"] = labels.get("training_id", attempt.restored_id)
        try:
            blocking(blocking(target.server()).post("/supersede", body))
        except ClientError as error:
            logger.warning("Episodes after the checkpoint were not marked superseded. %s", error)
    return dict(saved)


def _new_id() -> str:
    """The first rank's to ask. A broadcast would hang if a rank's batch had no rollout of ours."""
    from torch import distributed

    proposal = secrets.token_hex(8)
    if not (distributed.is_available() and distributed.is_initialized()):
        return proposal
    store = distributed.distributed_c10d._get_default_store()
    return str(store.compare_set(f"envserver/training/{next(_trainings)}", "", proposal).decode())
