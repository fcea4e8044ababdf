"""Asks a model how likely it finds what an agent wrote, and weights the episode by that."""

import math
from collections.abc import Iterator
from typing import Any

import jinja2

from envserver.journal import Trajectory
from envserver.journal.records import Relabel
from envserver.lake.export.conversations import Conversation, conversation_of
from envserver_client.extras import require
from envserver_protocol.errors import EnvserverError

HEAVIEST = 5.0
MISSING_LOGPROB = -9999
Tokens = tuple[list[int], list[int]]
"""A prompt, and the reply to it."""


class Relabeller:
    def __init__(self, name: str, device: str | None) -> None:
        """`name` is a folder, or a model on the Hub."""
        try:
            require("transformers", "trl")
            import torch
            from transformers import AutoModelForCausalLM, AutoTokenizer

            self._tokenizer = AutoTokenizer.from_pretrained(name)
            device = device or ("cuda" if torch.cuda.is_available() else "cpu")
            self._model = AutoModelForCausalLM.from_pretrained(name, dtype="auto").to(device).eval()
        except (ImportError, OSError, ValueError, RuntimeError, AssertionError) as error:
            raise EnvserverError(f"The model {name} cannot be loaded. {error}") from error
        if not self._tokenizer.chat_template:
            raise EnvserverError(f"The model {name} has no chat template.")
        self._name = name

    async def relabel(self, trajectory: Trajectory) -> Relabel:
        """The weight is the ratio of the two models' probabilities, as a mean over the tokens.

        With no record of the old model's, it is the new one's probability alone.
        """
        conversation = conversation_of(trajectory)
        turns = self._as_sampled(conversation) or list(self._rendered(conversation))
        if not (tokens := sum(len(reply) for _, reply in turns)):
            raise EnvserverError("The agent wrote nothing.")
        logprob, old = sum(self._logprob(*turn) for turn in turns), _old_logprob(conversation)
        if not math.isfinite(logprob):
            raise EnvserverError("The model's log-probability is not finite.")
        weight = math.exp(min((logprob - (old or 0)) / tokens, math.log(HEAVIEST)))
        return Relabel(
            model=self._name, tokens=tokens, logprob=logprob, old_logprob=old, weight=weight
        )

    def _as_sampled(self, conversation: Conversation) -> list[Tokens]:
        """Empty unless the recorded ids mean the same to this model."""
        turns = []
        for turn in conversation.turns[conversation.shared_turns :]:
            if not (turn.call and turn.call.prompt_token_ids and turn.call.completion_token_ids):
                return []
            turns.append((turn.call.prompt_token_ids, turn.call.completion_token_ids))
        size = len(self._tokenizer)
        if not turns or not all(0 <= each < size for turn in turns for ids in turn for each in ids):
            return []
        asked = conversation.opening[-1]["content"].strip()[:100]
        return turns if asked in self._tokenizer.decode(turns[0][0]) else []

    def _rendered(self, conversation: Conversation) -> Iterator[Tokens]:
        for number in range(conversation.shared_turns, len(conversation.turns)):
            before, said = conversation.before(number), conversation.turns[number].said
            prompt = self._render(before, conversation, add_generation_prompt=True)
            whole = self._render([*before, said], conversation)
            pairs = enumerate(zip(prompt, whole, strict=False))
            same = next((at for at, (a, b) in pairs if a != b), min(len(prompt), len(whole)))
            reply, end = whole[same:], self._tokenizer.eos_token_id
            # What the template puts after the end of a turn is never sampled.
            yield whole[:same], reply[: reply.index(end) + 1] if end in reply else reply

    def _render(
        self, messages: list[Any], conversation: Conversation, **options: bool
    ) -> list[int]:
        try:
            rendered = self._tokenizer.apply_chat_template(
                messages, conversation.tools, return_dict=False, **options
            )
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise EnvserverError(f"The chat template refuses it: {error}") from error
        return list(rendered)

    def _logprob(self, prompt: list[int], reply: list[int]) -> float:
        import torch

        longest = getattr(self._model.config, "max_position_embeddings", math.inf)
        if len(prompt) + len(reply) > longest:
            raise EnvserverError(f"It is longer than the model's {longest} tokens.")
        ids = torch.tensor([prompt + reply], device=self._model.device)
        with torch.inference_mode():
            logits = self._model(ids, logits_to_keep=len(reply) + 1).logits[0, -len(reply) - 1 : -1]
            losses = torch.nn.functional.cross_entropy(
                logits.float(), ids[0, len(prompt) :], reduction="sum"
            )
        return -float(losses)


def _old_logprob(conversation: Conversation) -> float | None:
    turns = conversation.turns[conversation.shared_turns :]
    recorded = [turn.call.logprobs for turn in turns if turn.call and turn.call.logprobs]
    if len(recorded) < len(turns) or any(MISSING_LOGPROB in each for each in recorded):
        return None
    return sum(map(sum, recorded))
