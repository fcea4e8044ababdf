"""Estimates how hard a task is, from how often a model solves it."""

import contextlib
import logging
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from envserver.rollout.chat_model import ChatModel
from envserver.rollout.groups import rollouts
from envserver.rollout.policy import Rollout
from envserver.server.serving import listen, serving, url_of
from envserver.synth.folders import NewTask
from envserver.synth.workshop import Workshop
from envserver_protocol.errors import EnvserverError
from envserver_protocol.replies import reaches

WRITERS_KEY, JUDGES_KEY = "OPENAI_API_KEY", "JUDGE_API_KEY"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judge:
    model: ChatModel
    tries: int
    key_variable: str

    async def rated(self, workshop: Workshop, task: NewTask) -> NewTask:
        """With its level, and the tries in its provenance. Unscored ones do not count."""
        played = await self._play(workshop, task)
        rewards = [each.reward for each in played if each.reward is not None]
        if not rewards:
            cause = played[-1].explanation
            logger.warning("%s has no level: no try of the judge was scored. %s", task.name, cause)
        solved = sum(reaches(reward, 1) for reward in rewards)
        difficulty = {
            "policy": self.model.labels["policy"],
            "model": self.model.labels["model"],
            "tries": len(rewards),
            "solved": solved,
            "trajectory_ids": [each.trajectory_id for each in played],
        }
        level = _level_of(solved / len(rewards)) if rewards else None
        return replace(task, level=level, provenance={**task.provenance, "difficulty": difficulty})

    async def _play(self, workshop: Workshop, task: NewTask) -> list[Rollout]:
        token = secrets.token_urlsafe(24)
        with workshop.playable(task) as loaded, listen("127.0.0.1", 0) as listener:
            groups = rollouts(
                loaded.name, self.model, url_of(listener), token=token, group=self.tries
            )
            async with (
                serving(workshop.manager, [loaded], listener, token),
                contextlib.aclosing(groups),
            ):
                return await anext(groups)


def judge_at(
    url: str, model: str, sampling: Mapping[str, object], tries: int, writers_url: str
) -> Judge:
    """The writer's key goes to no other server."""
    variable = WRITERS_KEY if _server_of(url) == _server_of(writers_url) else JUDGES_KEY
    key = os.environ.get(variable, "")
    return Judge(ChatModel(url, model, api_key=key, sampling=sampling), tries, variable)


def _server_of(url: str) -> tuple[str, str | None, int]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError as error:
        raise EnvserverError(f"The model's URL is not valid: {error}.") from error


def _level_of(share_solved: float) -> int:
    """From 1, if it is always solved, to 4, if it never is."""
    return 1 + (share_solved < 1) + (share_solved < 0.5) + (share_solved == 0)
