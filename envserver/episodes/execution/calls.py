"""Reads a call's arguments, and runs the environment's code for it."""

import contextlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import ValidationError
from pydantic_core import from_json

from envserver.answers.reasoning import final_answer
from envserver.environment.base import FINAL_ANSWER, Environment
from envserver.environment.errors import ToolError
from envserver.environment.tools import SUBMIT, Tool
from envserver.environment.variety import reworded
from envserver.episodes.blame import Blame, Consequence, Phase, blame
from envserver.episodes.errors import UnscoredError
from envserver.episodes.history import ENDED, SUBMITTED, failed, zero_score
from envserver.journal.records import Call, End
from envserver.sandbox import Sandbox
from envserver.sandbox.errors import NoTerminalsError
from envserver_protocol.problems import describe_problems
from envserver_protocol.replies import StepObservation
from envserver_protocol.requests import CallTool, require_few_keys
from envserver_protocol.results import AnyResult
from envserver_protocol.speech import MESSAGE
from envserver_protocol.text import encodable, head_and_tail


class Work(Protocol):
    """What a policy in this process does in place of a tool."""

    printed: str
    """So far. It is kept before the error of a step that has no result."""

    async def __call__(self, sandbox: Sandbox) -> AnyResult: ...


@dataclass
class Outcome:
    observation: StepObservation
    ending: End | None = None
    earned: float | None = None


def with_parsed_arguments(action: CallTool) -> CallTool:
    """Arguments stay text only if they are not a JSON object."""
    if isinstance(action.arguments, str):
        with contextlib.suppress(ValueError):
            return action.model_copy(update={"arguments": _json_object(action.arguments)})
    return action


def _json_object(text: str) -> dict[str, Any]:
    value = from_json(text, allow_inf_nan=False) if text.strip() else {}
    if not isinstance(value, dict):
        raise ValueError(f"found a {type(value).__name__}")
    return value


def submits(action: CallTool, tools: Mapping[str, Tool]) -> bool:
    """Outside a conversation, a plain reply does."""
    return action.tool_name in tools and tools[action.tool_name].name == SUBMIT


def in_own_names(action: CallTool, tools: Mapping[str, Tool]) -> Call:
    """What no tool takes stays as it was written."""
    if (tool := tools.get(action.tool_name)) is None or isinstance(action.arguments, str):
        return Call(tool_name=tool.name if tool else action.tool_name, arguments=action.arguments)
    own = {alias: name for name, alias in tool.aliases.items()}
    arguments = {own.get(name, name): value for name, value in action.arguments.items()}
    return Call(tool_name=tool.name, arguments=arguments)


def read_arguments(action: CallTool, tools: Mapping[str, Tool]) -> dict[str, Any] | StepObservation:
    """The call's arguments, or the observation that tells the model of its mistake."""
    try:
        given = action.arguments
        arguments = require_few_keys(_json_object(given) if isinstance(given, str) else given)
    except ValueError as error:
        return failed(
            action, "invalid_args", f"The arguments are not a fitting JSON object: {error}."
        )
    if action.tool_name not in tools:
        names = ", ".join(name for name, tool in tools.items() if MESSAGE not in (name, tool.name))
        others = f" The tools are: {names}." if names else ""
        return failed(action, "tool_not_found", f"There is no tool {action.tool_name!r}.{others}")
    tool = tools[action.tool_name]
    try:
        return tool.parse(arguments)
    except ValidationError as error:
        names = ", ".join(tool.description.input_schema["properties"]) or "no arguments"
        message = f"{describe_problems(error.errors())}. {action.tool_name} takes {names}."
        return failed(action, "invalid_args", message)


async def call(
    environment: Environment[Any],
    tools: Mapping[str, Tool],
    action: CallTool,
    arguments: dict[str, Any] | StepObservation,
    work: Work | None = None,
    is_last: bool = False,
) -> Outcome:
    """Takes what `read_arguments` gave. Raises UnscoredError for what the agent cannot cause."""
    if isinstance(arguments, StepObservation):
        outcome = Outcome(arguments)
    else:
        phase = Phase.NEXT_STEP if submits(action, tools) else Phase.TOOL
        try:
            outcome = await _run(environment, tools, action, arguments, work)
        except Exception as error:
            if isinstance(error, NoTerminalsError) and phase is Phase.TOOL and not work:
                # No later episode gets it, or a model could learn to end unscored with it.
                type(environment)._tools_on_a_terminal |= {tools[action.tool_name].name}
            found = blame(error, Phase.HARNESS if work else phase)
            message = found.message
            if isinstance(error, ToolError) and not work:
                shown = {each.name: name for name, each in tools.items()}
                message = reworded(message, shown | dict(tools[action.tool_name].aliases))
            outcome = Outcome(failed(action, "execution_error", message), _ending_after(found))
    if outcome.ending is None and not is_last:
        try:
            outcome.earned = await _result_of(environment.earned())
        except Exception as error:
            outcome.ending = _ending_after(blame(error, Phase.EARNED))
    if (answer := vars(environment).pop(FINAL_ANSWER, None)) is not None:
        outcome.ending = outcome.ending or End(status="submitted", answer=encodable(answer))
    return outcome


async def _run(
    environment: Environment[Any],
    tools: Mapping[str, Tool],
    action: CallTool,
    arguments: Mapping[str, Any],
    work: Work | None,
) -> Outcome:
    ending = None
    if work is not None:
        result = await work(environment.sandbox)
    elif (tool := tools[action.tool_name]).name == MESSAGE:
        turn = await _result_of(environment.on_message(final_answer(arguments["content"])))
        if turn is None and FINAL_ANSWER not in vars(environment):
            ending = End(status="submitted", answer=arguments["content"])
        result = tool.publish(ENDED if turn is None else turn)
    elif tool.name != SUBMIT:
        result = tool.publish(await _result_of(getattr(environment, tool.name)(**arguments)))
    else:
        result, answer = SUBMITTED.model_copy(), arguments["answer"]
        if environment.has_next_step():
            if (prompt := await environment.next_step(final_answer(answer))) is None:
                ending = End(status="submitted", answer=answer)
            else:
                result.text = encodable(prompt)
    return Outcome(StepObservation(tool_name=action.tool_name, result=result), ending)


async def _result_of(returned: Any) -> Any:
    return await returned if inspect.isawaitable(returned) else returned


def _ending_after(found: Blame) -> End | None:
    reason = encodable(found.message)
    match found.consequence:
        case Consequence.GOES_ON:
            return None
        case Consequence.GRADED:
            return End(status="truncated", reason=reason)
        case Consequence.ZERO:
            return End(status="truncated", reason=reason, score=zero_score(reason))
        case Consequence.UNSCORED:
            raise UnscoredError(reason)


def shorten(observation: StepObservation, limit_bytes: int) -> None:
    if result := observation.result:
        shown = head_and_tail(result.text, limit_bytes)
        result.truncated |= shown is not result.text
        result.text = shown
    if error := observation.error:
        error.message = head_and_tail(error.message, limit_bytes)


def add_notice(observation: StepObservation, notice: str | None) -> None:
    if notice and observation.result:
        observation.result.text = f"{notice}\n{observation.result.text}"
    if notice and observation.error:
        observation.error.message = f"{notice}\n{observation.error.message}"
