"""A rollout's tokens. It only ever grows, so what was sampled stays as it was."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver_client.training.chat import Message


@dataclass(frozen=True)
class Sampled:
    ids: list[int]
    logprobs: list[float] | None = None
    output: Any = None
    """The engine's whole answer, for its adapter."""

    def __post_init__(self) -> None:
        if self.logprobs is not None and len(self.logprobs) != len(self.ids):
            raise ValueError(
                f"The engine gave {len(self.logprobs)} logprobs for {len(self.ids)} tokens."
            )


@dataclass(frozen=True)
class Turn:
    before: list[int]
    """What the model was shown since its last turn."""
    sampled: Sampled
    message_index: int


@dataclass
class Transcript:
    """It ends with the model's last token. Results that the model never read are left out."""

    messages: list[Message]
    prompt_ids: list[int] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    is_truncated: bool = False
    """Whether it ran out of tokens or turns."""

    def add(
        self, shown: Sequence[Message], shown_ids: list[int], reply: Message, sampled: Sampled
    ) -> None:
        self.messages += [*shown, reply]
        self.turns.append(Turn(shown_ids, sampled, len(self.messages) - 1))

    @property
    def ids(self) -> list[int]:
        return self.prompt_ids + self.response_ids

    @property
    def response_ids(self) -> list[int]:
        return [token for turn in self.turns for token in turn.before + turn.sampled.ids]

    @property
    def mask(self) -> list[int]:
        """Over the response: 1 for the tokens that were sampled."""
        return [
            n for turn in self.turns for n in [0] * len(turn.before) + [1] * len(turn.sampled.ids)
        ]

    @property
    def logprobs(self) -> list[float] | None:
        """Over the response: 0 where the mask is. None if the engine was not asked for them."""
        logprobs: list[float] = []
        for turn in self.turns:
            if turn.sampled.logprobs is None:
                return None
            logprobs += [0.0] * len(turn.before) + turn.sampled.logprobs
        return logprobs

    def annotation(self) -> dict[str, object]:
        """For the lake. A call's prompt is the first `prompt_tokens` of `token_ids`."""
        calls, length = [], len(self.prompt_ids)
        for turn in self.turns:
            length += len(turn.before)
            calls.append(
                {
                    "message_index": turn.message_index,
                    "prompt_tokens": length,
                    "completion_token_ids": turn.sampled.ids,
                    "logprobs": turn.sampled.logprobs,
                }
            )
            length += len(turn.sampled.ids)
        return {"token_ids": self.ids, "model_calls": calls}
