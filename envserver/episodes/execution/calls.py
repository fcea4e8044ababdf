"""Runs one tool call. This is the one place that decides which errors a model reads."""

import contextlib
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from envserver.environment.base import Environment
from envserver.environment.errors import SetupError, ToolError
from envserver.environment.loading import LoadedEnvironment
from envserver.environment.tools import Tool
from envserver.environment.variety import reworded, shown_as
from envserver.journal.records import Call, Start
from envserver.protocol.problems import describe_problems
from envserver.protocol.replies import ErrorType, StepObservation, ToolFailure
from envserver.protocol.requests import CallTool, require_few_keys
from envserver.protocol.results import AnyResult
from envserver.protocol.text import encodable, head_and_tail
from envserver.sandbox import Sandbox, SandboxError
from envserver.sandbox.errors import is_sandbox_os_error

Work = Callable[[Sandbox], Awaitable[AnyResult]]
SUBMITTED = AnyResult(text="Submitted.")

logger = logging.getLogger(__name__)


def failed(action: CallTool, error_type: ErrorType, message: str) -> StepObservation:
    failure = ToolFailure(error_type=error_type, message=encodable(message))
    return StepObservation(tool_name=action.tool_name, error=failure)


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


def tools_in(start: Start, loaded: LoadedEnvironment) -> dict[str, Tool]:
    """By the names that the model calls them."""
    every = loaded.every_tool
    if start.shown is None:
        return {each.name: every[each.name] for each in start.tools if each.name in every}
    known = (each for each in start.shown if each.tool in every)
    return {each.description.name: shown_as(every[each.tool], each) for each in known}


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
        message = f"There is no tool {action.tool_name!r}. The tools are: {', '.join(tools)}."
        return failed(action, "tool_not_found", message)
    tool = tools[action.tool_name]
    try:
        return tool.parse(arguments)
    except ValidationError as error:
        names = ", ".join(tool.description.input_schema["properties"]) or "no arguments"
        message = f"{describe_problems(error.errors())}. {action.tool_name} takes {names}."
        return failed(action, "invalid_args", message)


async def call_tool(
    environment: Environment[Any],
    tools: Mapping[str, Tool],
    action: CallTool,
    arguments: Mapping[str, Any],
) -> StepObservation:
    """Raises only SandboxError and SetupError.

    A bug in a tool does not end the episode unscored: a model could learn to set it off.
    """
    tool = tools[action.tool_name]
    try:
        returned = getattr(environment, tool.name)(**arguments)
        result = tool.publish(await returned if inspect.isawaitable(returned) else returned)
    except (SandboxError, SetupError):
        raise
    except ToolError as error:
        shown = {each.name: name for name, each in tools.items()} | dict(tool.aliases)
        return failed(action, "execution_error", reworded(str(error), shown))
    except Exception as error:
        if isinstance(error, OSError) and is_sandbox_os_error(error):
            return failed(action, "execution_error", describe_refusal(error))
        logger.exception("The tool %s failed.", action.tool_name)
        # Only the type: the message could hold an answer.
        return failed(action, "execution_error", f"The tool failed with {type(error).__name__}.")
    return StepObservation(tool_name=action.tool_name, result=result)


async def call_work(environment: Environment[Any], work: Work, action: CallTool) -> StepObservation:
    try:
        return StepObservation(tool_name=action.tool_name, result=await work(environment.sandbox))
    except OSError as error:
        if is_sandbox_os_error(error):
            return failed(action, "execution_error", describe_refusal(error))
        raise


def describe_refusal(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}"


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
