"""When training stops for lack of rewards."""

import pytest

from envserver_client.errors import EpisodeLostError
from envserver_client.training.failures import MOST_BROKEN_IN_A_ROW, FailureWatch
from envserver_client.training.playing import Ending

BROKEN = Ending(None, "error", None, "Its reference fails.", broken_task=True)


def test_broken_tasks_stop_training_only_when_nothing_else_is_played():
    watch = FailureWatch()
    watch.record([BROKEN] * (MOST_BROKEN_IN_A_ROW - 1))
    watch.record([BROKEN, Ending(0.0, "submitted", None, "")])
    watch.record([BROKEN] * (MOST_BROKEN_IN_A_ROW - 1))
    with pytest.raises(EpisodeLostError, match=r"all of broken tasks.*Its reference fails"):
        watch.record([BROKEN])
