"""The decision to stop training when too many episodes have no reward."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import NoReturn

from envserver_client.errors import EpisodeLostError
from envserver_client.training.playing import Ending

RECENT_EPISODES = 256
FEWEST_FAILURES_TO_STOP = 16
HIGHEST_FAILURE_SHARE = 0.25
# Many, since the episodes of a large batch's broken tasks may all end before any other.
MOST_BROKEN_IN_A_ROW = 2048

logger = logging.getLogger("envserver_client.training")


class FailureWatch:
    """Training on with few rewards would waste the run in silence."""

    def __init__(self) -> None:
        self._failed: deque[bool] = deque(maxlen=RECENT_EPISODES)
        self._broken_in_a_row = 0

    def record(self, endings: Sequence[Ending]) -> None:
        for cause in dict.fromkeys(each.explanation for each in endings if each.broken_task):
            logger.warning("%s Its episodes have no reward.", cause)
        are_broken = all(each.broken_task for each in endings)
        self._broken_in_a_row = self._broken_in_a_row + len(endings) if are_broken else 0
        if endings and self._broken_in_a_row >= MOST_BROKEN_IN_A_ROW:
            raise EpisodeLostError(
                f"Training stops, since the last {self._broken_in_a_row} episodes were all of "
                f"broken tasks. The last cause: {endings[-1].explanation}"
            )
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


def raising(error: Exception) -> Callable[..., NoReturn]:
    """To take the place of a method that a trainer calls, if it only logs a rollout's errors."""

    def stop(*_: object, **__: object) -> NoReturn:
        raise error

    return stop
