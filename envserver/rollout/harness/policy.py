"""The policy of `envserver run --harness`."""

import logging
import os
import random
from collections import Counter
from collections.abc import Mapping, Sequence

from envserver.episodes.manager import EpisodeManager
from envserver.llm.endpoint import Endpoint
from envserver.llm.errors import PassingError
from envserver.rollout.harness.capture import Capture
from envserver.rollout.harness.definition import Harness
from envserver.rollout.harness.playing import install, play
from envserver.rollout.policy import Memory, Rollout
from envserver_client import AsyncEnv

logger = logging.getLogger(__name__)


class HarnessPolicy:
    """It needs the episodes' own manager, since no route leads into a sandbox."""

    def __init__(
        self,
        harnesses: Sequence[Harness],
        url: str,
        model: str,
        sampling: Mapping[str, object],
        grade_last_message: bool,
    ) -> None:
        self._harnesses = harnesses
        self._endpoint = Endpoint(url, os.environ.get("OPENAI_API_KEY"))
        self._model = model
        self._sampling = sampling
        self._grade_last_message = grade_last_message
        self._played: Counter[str] = Counter()
        self._has_warned = False
        self.labels: Mapping[str, object] = {
            "policy": self._endpoint.address,
            "model": model,
            "sampling": dict(sampling),
            "harnesses": {each.name: each.digest for each in harnesses},
            **({"grade_last_message": True} if grade_last_message else {}),
        }

    async def prepare(self, manager: EpisodeManager) -> None:
        self._manager = manager
        await install(manager, self._harnesses)

    async def play(self, env: AsyncEnv, prompt: str, rollout: Rollout, memory: Memory) -> None:
        episode = self._manager.live_episode(rollout.trajectory_id or "")
        if episode is None:
            return  # it ended before the run was interrupted
        if episode.steps:
            raise PassingError("A harness cannot go on after an interruption.")
        self._played[rollout.task_id] += 1
        dice = random.Random(f"{rollout.seed} {rollout.task_id} {self._played[rollout.task_id]}")
        most_calls = self._manager.limits.steps
        capture = Capture(self._endpoint, self._model, self._sampling, most_calls)
        harness = dice.choice(self._harnesses)
        recording = (await play(episode, harness, capture, self._grade_last_message)).recording
        rollout.calls_in_text = capture.calls_in_text
        rollout.model_calls = [
            call.model_copy(update={"prompt_token_ids": None, "messages": None})
            for annotation in recording.annotations
            for call in annotation.model_calls
        ]
        if rollout.model_calls and not self._has_warned and (why := recording.why_untrainable):
            self._has_warned = True
            logger.warning("%s Such episodes get the label trainable=false.", why)

    async def close(self) -> None:
        await self._endpoint.close()
