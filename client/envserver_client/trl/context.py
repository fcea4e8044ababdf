"""Keeps AsyncGRPOTrainer's requests within the model's context.

vLLM refuses a request whose prompt and `max_tokens` do not fit, and that ends TRL's whole loop.
"""

import copy
import dataclasses
import logging
import warnings
from typing import Any

logger = logging.getLogger("envserver_client.trl")


class WithinContext:
    """Stands in for the loop's `generate_one_turn`."""

    def __init__(self, loop: Any) -> None:
        self.needs: dict[str, int] = {}
        """By environment, the tokens that a rollout may take."""
        self.length: int | None = None
        self._loop = loop
        self._generate = loop.generate_one_turn

    async def __call__(self, prompt_ids: list[int]) -> Any:
        from trl.trainer.async_grpo_trainer import TurnRecord

        loop = self._loop
        self.length = self.length or await self._ask_length()
        if self.length is None:
            return await self._generate(prompt_ids)
        self._warn_if_short(self.length)
        room = self.length - len(prompt_ids)
        if room >= loop.config.max_completion_length:
            return await self._generate(prompt_ids)
        if room <= 0:
            # It calls no tool, so TRL ends the rollout. TRL cannot parse an empty one.
            return TurnRecord(prompt_ids, loop.eos_token_ids[:1])
        # TRL takes `max_tokens` from the config, which the other rollouts share.
        cramped = copy.copy(loop)
        cramped.config = copy.copy(loop.config)
        cramped.config.max_completion_length = room
        return await type(loop).generate_one_turn(cramped, prompt_ids)

    def trimmed(self, rollout: Any) -> Any:
        """Without a turn for which there was no room, and the results that the model never saw.

        TRL would drop a sample that is longer than the context, and so spare it its low reward.
        """
        if not (self.length and rollout.turns and len(rollout.turns[-1].prompt_ids) >= self.length):
            return rollout
        completion = rollout.completion[:-1] or rollout.completion
        while completion[-1]["role"] == "tool":
            completion.pop()
        return dataclasses.replace(rollout, completion=completion, turns=rollout.turns[:-1])

    async def _ask_length(self) -> int | None:
        import aiohttp

        try:
            async with self._loop.session.get(f"{self._loop.vllm_server_url}/v1/models") as reply:
                reply.raise_for_status()
                models = (await reply.json())["data"]
        except (aiohttp.ClientError, TimeoutError) as error:
            logger.debug("vLLM did not say how long the context is: %r", error)
            return None
        # An adapter is listed with none.
        return min(filter(None, (model.get("max_model_len") for model in models)), default=None)

    def _warn_if_short(self, length: int) -> None:
        while self.needs:
            name, needed = self.needs.popitem()
            if needed >= length:
                warnings.warn(
                    f"vLLM's context has {length} tokens, and a rollout ends when that is full, "
                    f"however well it was going. For the tasks of {name}, start vLLM with a "
                    f"--max-model-len that holds {needed} tokens and the prompt.",
                    stacklevel=2,
                )
