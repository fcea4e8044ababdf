"""Turns messages into tokens with a model's chat template, and its replies into text and calls.

A template never renders what the model sampled: it may reword that, and the tokenizer may split it
in another way. It only supplies the tokens before the first reply and between two replies.
"""

import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver_client.errors import RequestError
from envserver_client.training.messages import is_special, opens_reasoning, sampled_text

Message = dict[str, Any]
Tools = list[dict[str, Any]]
"""In the form of OpenAI's API."""
Parser = Callable[[str, Tools], Awaitable[tuple[str, list[tuple[str, str]]]]]
"""Splits a reply into its text and its calls. Each call is a name, and arguments as JSON."""

_REPLY, _RESULT = "ENVSERVERREPLY", "ENVSERVERRESULT"
_QUESTION = {"role": "user", "content": "Go on."}
# Only at a reply's start, since a call's arguments may hold the same tags.
_REASONING = re.compile(r"(?:\s*<think>.*?(?:</think>|\Z))*", re.DOTALL)

logger = logging.getLogger("envserver_client.training")


@dataclass(frozen=True)
class Chat:
    tokenizer: Any
    parser: Parser
    parser_option: str
    """The trainer's setting that chooses the parser."""
    template_arguments: Mapping[str, Any] = field(default_factory=dict)

    def prompt_ids(self, messages: Sequence[Message], tools: Tools) -> list[int]:
        return self._encode(self._render(messages, tools))

    def ids_between(self, last_id: int, following: Sequence[Message], tools: Tools) -> list[int]:
        """From a reply's last token to the start of the next reply."""
        opening = [_QUESTION, _stand_in_reply(following[0])]
        marked = self._render([*opening, {**following[0], "content": _RESULT}], tools)
        gap = marked[marked.rindex(_REPLY) + len(_REPLY) : marked.rindex(_RESULT)]
        # What a template writes before the reply may depend on what follows it.
        after = self._render([*opening, *following], tools).partition(_REPLY)[2]
        end = self.tokenizer.decode([last_id])
        if self._is_special(last_id) and end and end in gap:
            # With the token before it, or some tokenizers would begin with a space.
            return self._encode(after[gap.index(end) :])[1:]
        # The reply did not end as the template ends one, so the template's end is added.
        ends = (self.tokenizer.decode([i]) for i in self._encode(gap) if self._is_special(i))
        return self._encode(after[gap.index(next(ends, "")) :])

    async def read(self, context: list[int], ids: list[int], tools: Tools) -> Message:
        """The reply as a message. A call that cannot be parsed stays in its text."""
        text = sampled_text(self.tokenizer, context, ids)
        opening = "<think>" if opens_reasoning(self.tokenizer, context) else ""
        said = _REASONING.sub("", opening + text, count=1)
        reasoning = text.removesuffix(said)
        calls: list[tuple[str, str]] = []
        if tools and said:
            # Some parsers look for the token that ends a call.
            end = self.tokenizer.decode(ids[-1:]) if self._is_special(ids[-1]) else ""
            try:
                rest, calls = await self.parser(said + end, tools)
                said = rest.removesuffix(end)
            except Exception as error:  # the model must not be able to end unscored this way
                logger.warning("A reply is taken as plain text, since its parser failed: %r", error)
        if not calls:
            return {"role": "assistant", "content": text}
        tool_calls = [
            # Mistral's templates take only ids of nine characters.
            _call(f"{len(context):06x}{number:03x}", name, arguments)
            for number, (name, arguments) in enumerate(calls)
        ]
        return {"role": "assistant", "content": reasoning + said, "tool_calls": tool_calls}

    async def check(self) -> None:
        """With the wrong template or parser no tool would ever run, and nothing would say so."""
        text = {"type": "string", "description": "Any."}
        parameters = {"type": "object", "properties": {"text": text}, "required": ["text"]}
        function = {"name": "try_it", "description": "Try it.", "parameters": parameters}
        tools = [{"type": "function", "function": function}]
        result = {"role": "tool", "tool_call_id": "000000000", "name": "try_it", "content": _RESULT}
        prompt = self._render([_QUESTION], tools)
        whole = self._render([_QUESTION, _stand_in_reply(result), result], tools)
        if "try_it" not in prompt or _REPLY not in whole or _RESULT not in whole:
            raise RequestError(
                "The task has tools, and the model's chat template does not render tools, their "
                "calls and their results. Use a model or a template that does."
            )
        after_question = whole.rindex(_QUESTION["content"]) + len(_QUESTION["content"])
        reply = whole[after_question : whole.rindex(_RESULT)]
        _, calls = await self.parser(reply, tools)
        # gpt-oss samples a call in another form than its template renders.
        if "<|channel|>" not in reply and not any(_REPLY in arguments for _, arguments in calls):
            raise RequestError(
                f"The tool call parser finds no call in {reply!r}, which is how the model's chat "
                f"template writes one. Set {self.parser_option} to the model's format."
            )

    def _render(self, messages: Sequence[Message], tools: Tools) -> str:
        text: str = self.tokenizer.apply_chat_template(
            list(messages),
            tools=tools or None,
            add_generation_prompt=True,
            tokenize=False,
            **self.template_arguments,
        )
        return text

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _is_special(self, token: int) -> bool:
        return is_special(self.tokenizer, [token])


def _stand_in_reply(answer: Message) -> Message:
    """One that `answer` can follow, and that can be found in the template's text."""
    if answer["role"] != "tool":
        return {"role": "assistant", "content": _REPLY}
    call = _call(answer["tool_call_id"], answer["name"], {"text": _REPLY})
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def _call(call_id: str, name: str, arguments: object) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
