"""What becomes of a batch's endings: TRL's logs, and the decision to stop training."""

import json
import logging
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from envserver_client.errors import EpisodeLostError
from envserver_client.trl.playing import Ending

RECENT_EPISODES = 256
FEWEST_FAILURES_TO_STOP = 16
HIGHEST_FAILURE_SHARE = 0.25

logger = logging.getLogger("envserver_client.trl")


class FailureWatch:
    """Training on with few rewards would waste the run in silence."""

    def __init__(self) -> None:
        self._failed: deque[bool] = deque(maxlen=RECENT_EPISODES)

    def record(self, endings: Sequence[Ending]) -> None:
        for cause in dict.fromkeys(each.explanation for each in endings if each.broken_task):
            logger.warning("%s Its episodes have no reward.", cause)
        endings = [ending for ending in endings if not ending.broken_task]
        self._failed.extend(ending.reward is None for ending in endings)
        causes = [ending.explanation for ending in endings if ending.reward is None]
        if not causes:
            return
        logger.warning("%d of %d episodes have no reward. %s", len(causes), len(endings), causes[0])
        failures, seen = sum(self._failed), len(self._failed)
        if failures >= FEWEST_FAILURES_TO_STOP and failures > HIGHEST_FAILURE_SHARE * seen:
            raise EpisodeLostError(
                f"Training stops, since {failures} of the last {seen} episodes have no reward. "
                f"The last cause: {causes[-1]}"
            )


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
