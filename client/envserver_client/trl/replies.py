"""The text of a rollout's last message. The server finds the answer in it, and nothing here does.

TRL's text can lack what the server needs for that, so the sampled tokens are used where known.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from envserver_client.training.messages import as_messages, is_special, sampled_text, text_of


@dataclass(frozen=True)
class Turn:
    """The tokens of the model's last message, and all that came before them."""

    tokenizer: Any
    prefix: list[int]
    ids: list[int]

    @classmethod
    def last_of(
        cls, tokenizer: Any, prompt: list[int], completion: list[int], mask: Sequence[int] | None
    ) -> Self:
        """`mask` is 0 for the tokens of tool results."""
        start = max((n + 1 for n, sampled in enumerate(mask or ()) if not sampled), default=0)
        return cls(tokenizer, prompt + completion[:start], completion[start:])

    def message(self) -> Any:
        from trl.chat_template_utils import parse_response

        return parse_response(self.tokenizer, self.ids, prefix=self.prefix)

    def restore(self, text: str) -> str:
        decode = self.tokenizer.decode
        if not (written := sampled_text(self.tokenizer, self.prefix, self.ids)):
            return ""
        is_ended = is_special(self.tokenizer, self.ids[-1:])
        end = decode(self.ids[-1:]) if is_ended else ""
        # What TRL does not parse loses its special tokens, which may mark reasoning or a call.
        is_stripped = text == decode(self.ids, skip_special_tokens=True)
        return written if is_stripped else text.removesuffix(end)


def last_reply(completion: Any, turn: Turn | None) -> str:
    """Empty unless the rollout ends with the model's plain text."""
    if completion is None and turn is not None and turn.ids:
        completion = [turn.message()]  # DistillationTrainer keeps only the tokens
    match as_messages(completion, "assistant"):
        case [*_, {"role": "assistant"} as last] if not last.get("tool_calls"):
            return turn.restore(text_of(last)) if turn else text_of(last)
    return ""
