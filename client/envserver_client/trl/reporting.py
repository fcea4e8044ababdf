"""What TRL's logs say of a batch's endings."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from envserver_client.training.playing import Ending


def log_to_trl(batch: Mapping[str, Any], endings: Sequence[tuple[str, Ending] | None]) -> None:
    """`endings` has each rollout's environment and ending, or None for one that is not ours."""
    if log_extra := batch.get("log_extra"):
        log_extra("trajectory_id", [each and each[1].trajectory_id for each in endings])
        log_extra("status", [each and each[1].status for each in endings])
        log_extra("step_rewards", [each and json.dumps(each[1].step_rewards) for each in endings])
    if log_metric := batch.get("log_metric"):
        for environment, ending in filter(None, endings):
            log_metric(f"envserver/{environment}/unscored", float(ending.reward is None))
            log_metric(f"envserver/{environment}/broken_task", float(ending.broken_task))
            log_metric(f"envserver/{environment}/truncated", float(ending.status == "truncated"))
            for part, value in ending.parts.items():
                log_metric(f"envserver/{environment}/parts/{part}", value)
