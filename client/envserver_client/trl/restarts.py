"""What a training run that starts from a checkpoint tells the server."""

import logging
import weakref
from collections.abc import Mapping

from envserver_client.background import blocking
from envserver_client.errors import ClientError
from envserver_client.target import Target

logger = logging.getLogger("envserver_client.trl")

# Several environments and reward functions may serve one trainer, and only the first may ask.
_told: weakref.WeakKeyDictionary[object, set[object]] = weakref.WeakKeyDictionary()
_began_at: weakref.WeakKeyDictionary[object, object] = weakref.WeakKeyDictionary()


def supersede_rolled_back(target: Target, trainer: object, labels: Mapping[str, object]) -> None:
    """Call it before each batch. A trainer whose first is not at step 0 has been restarted."""
    if trainer is None or target.remote in _told.setdefault(trainer, set()):
        return
    _told[trainer].add(target.remote)
    began_at = _began_at.setdefault(trainer, labels.get("step"))
    if began_at and "run" in labels:
        body = {"run": labels["run"], "rank": labels["rank"], "from_step": began_at}
        try:
            blocking(blocking(target.server()).post("/supersede", body))
        except ClientError as error:
            logger.warning("Episodes after the checkpoint were not marked superseded. %s", error)
