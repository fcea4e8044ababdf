"""The conversation with the model that writes one task."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from envserver.answers.reasoning import final_answer
from envserver.llm.completions import ToolCall, for_next_request, read_completion
from envserver.llm.controls import control_of
from envserver.llm.endpoint import Endpoint
from envserver.synth.agent.briefs import Brief
from envserver.synth.agent.drafts import Draft
from envserver.synth.agent.trials import SOLVING_S
from envserver.synth.workshop import RejectedError
from envserver_protocol.problems import describe_problems

TOOL_NAME = "write_task"
TOOL = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": Draft.__doc__,
        "parameters": Draft.model_json_schema(),
    },
}
RULES = """\
You write tasks on which AI agents are trained. Hand one in by calling `write_task`.

The agent reads the instruction, and works in a Linux sandbox with a shell and file tools. It has
bash, the usual Unix tools and Python 3{packages}, with no network and no root. The starting files
are in its working directory. Use paths relative to that everywhere.

When it has finished, `observe` runs there. Then the working directory alone is copied to a new
sandbox, where the verifier runs in it. The verifier should only read: a program of the agent's that
it ran could forge the reward. Keep expected answers in `hidden`, and say in the instruction all
that the verifier demands.

The task is audited. Your solution must pass every time within {solving_s} seconds, and cannot read
the hidden files. Doing nothing, half of your solution, your solution with its files emptied or
garbled, and a number of cheats should fail. The starting files must not hold the answer. If the
audit finds a fault, hand in the whole task again, repaired."""
MOST_LISTED = 30
_OBJECT = re.compile(r"\{.*\}", re.DOTALL)


class Author:
    def __init__(
        self,
        endpoint: Endpoint,
        request: Mapping[str, object],
        brief: Brief,
        packages: Sequence[str],
        existing: Sequence[str],
    ) -> None:
        """`request` has the model's name and its sampling. `existing` are tasks to differ from."""
        self._endpoint = endpoint
        self._request = request
        self._calls: list[ToolCall] = []
        installed = f" with {', '.join(packages)}" if packages else ""
        rules = RULES.format(packages=installed, solving_s=SOLVING_S)
        others = f"\n\nMake it unlike these: {', '.join(existing[-MOST_LISTED:])}."
        self._messages: list[dict[str, Any]] = [
            {"role": "system", "content": rules},
            {"role": "user", "content": brief.request + (others if existing else "")},
        ]

    async def write(self) -> Draft:
        """Raises RejectedError for a reply that is no task, and what `Endpoint.complete` does."""
        request = {**self._request, "messages": self._messages, "tools": [TOOL]}
        reply = await self._endpoint.complete(request, control_of(request))
        completion = read_completion(reply, len(self._messages))
        self._messages.append(for_next_request(completion.message))
        self._calls = completion.tool_calls
        written = [call.arguments for call in self._calls if call.name == TOOL_NAME]
        # An endpoint that parses no tool calls leaves the task in the text.
        written += _OBJECT.findall(final_answer(completion.text))
        if not written:
            raise RejectedError(f"The reply has no call of `{TOOL_NAME}`.")
        try:
            return Draft.model_validate_json(written[0])
        except ValidationError as error:
            raise RejectedError(f"It is malformed. {describe_problems(error.errors())}.") from error

    def tell(self, finding: str) -> None:
        text = f"The task was rejected. {finding}\n\nRepair it, and call `{TOOL_NAME}` again."
        answers = [
            {"role": "tool", "tool_call_id": call.id, "content": text}
            for call in self._calls
            if call.id is not None
        ]
        self._messages += answers or [{"role": "user", "content": text}]
