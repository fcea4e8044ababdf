"""The environment that stands for a wrapped one, and the tools that it gets from its actions."""

import inspect
import keyword
import logging
import re
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, WithJsonSchema

from envserver.environment.agent import Agent
from envserver.environment.base import Environment
from envserver.environment.errors import SetupError, ToolError
from envserver.environment.score import Score
from envserver.environment.task import TaskQuery
from envserver.environment.tools import RESERVED_NAMES, tool
from envserver.wrappers.play import Action, CrashError, Engine, Play
from envserver.wrappers.survey import Description
from envserver.wrappers.tasks import WrappedTask, parse_row
from envserver_protocol.replies import ToolDescription
from envserver_protocol.results import ToolResult
from envserver_protocol.speech import MESSAGE, SAY

RETURN = "return"

logger = logging.getLogger(__name__)


class Progress(BaseModel):
    total: float = 0
    steps: int = 0
    has_lost: bool = False
    """Whether a step's reward was negative."""
    is_over: bool = False
    crash: str | None = None


class Wrapped(Environment[WrappedTask]):
    """The wrapped one runs in a function call. The agent's own sandbox stays empty."""

    restore = "replay"
    state: Progress

    _engine: ClassVar[Engine]
    _tasks: ClassVar[Mapping[str, WrappedTask]]
    _max_steps: ClassVar[int | None]
    _must_end: ClassVar[bool]
    """Whether a step is known to be able to lower the return."""
    _play: Play | None = None

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[WrappedTask]:
        if query.source:
            query.source.load(parse_row)  # so that it knows which rows are left out
        return list(cls._tasks.values())

    async def setup(self) -> None:
        self.state = Progress()
        self._play = Play(self._engine, self.fresh_call, self.sandbox.limits.command_s)
        try:
            self._seen = await self._play.reset(self.task.start)
        except CrashError as crash:
            raise _outage(crash, "in its reset") from None
        if self.task.preview not in (None, self._seen.text):
            raise SetupError(
                "The wrapped environment began with another observation than its prompt has, for "
                "the same seed. Serve it with the option ,preview=false."
            )

    async def teardown(self) -> None:
        if self._play is not None:
            await self._play.close()

    async def verify(self, answer: str) -> Score:
        """The reward is the sum of the environment's own, mapped from their range onto 0 to 1."""
        state, (low, high) = self.state, self.reward_range
        parts, told = {RETURN: state.total}, f"The return is {state.total:g}"
        if state.crash is not None:
            return Score(low, parts, "The action crashed the environment.", output=state.crash)
        # Stopping would otherwise be a way to avoid the cost of further steps.
        if not state.is_over and (self._must_end or state.has_lost):
            return Score(low, parts, "It was left before its end, which earns the lowest reward.")
        if not low <= state.total <= high:
            told += f", which is outside the reward_range of {low:g} to {high:g}"
        return Score(min(max(state.total, low), high), parts, f"{told}.")

    @classmethod
    async def solve(cls, task: WrappedTask, agent: Agent) -> None:
        raise NotImplementedError("a wrapped environment has no solution, so give a --model")

    async def _act(self, action: Action) -> ToolResult:
        assert self._play is not None
        state = self.state
        try:
            turn = await self._play.step(action)
        except CrashError as crash:
            if await self._play.crashes_anyway(action, crash):
                raise _outage(crash, "whatever the action") from None
            state.crash = crash.output
            self.end_episode()
            return ToolResult(text="The action crashed the environment.")
        state.total += turn.reward
        state.steps += not turn.refused
        state.has_lost |= turn.reward < 0
        if turn.done or state.steps == self._max_steps:
            state.is_over = True
            self.end_episode()
        elif turn.refused:
            raise ToolError(turn.text)
        self._seen = turn
        return ToolResult(text=turn.text, images=turn.images)


def _outage(crash: CrashError, when: str) -> SetupError:
    logger.error("A wrapped environment crashed %s.\n%s", when, crash.output)
    return SetupError(f"The wrapped environment crashed {when}. {crash}")


@tool
def observe(self: Wrapped) -> ToolResult:
    """Show the latest observation. This changes nothing."""
    return ToolResult(text=self._seen.text, images=self._seen.images)


def methods_for(description: Description, *, observes: bool) -> dict[str, Callable[..., Any]]:
    methods: dict[str, Callable[..., Any]] = {}
    for each in description.tools:
        name = _usable(each.name, {*RESERVED_NAMES, SAY, MESSAGE, *methods})
        methods[name] = _method_for(each, name)
    if observes:
        methods[_usable("observe", methods)] = observe
    if (argument := description.speech) is not None:

        async def on_message(self: Wrapped, message: str) -> str:
            action = Action(tool=description.tools[0].name, arguments={argument: message})
            return (await self._act(action)).text

        methods["on_message"] = on_message
    return methods


def _method_for(described: ToolDescription, name: str) -> Callable[..., Any]:
    """Its arguments are checked in the sandbox, since a schema can hold a slow pattern."""
    schemas = described.input_schema.get("properties", {})
    required = described.input_schema.get("required", ())
    own_names: dict[str, str] = {}
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
    for own, schema in schemas.items():
        own_names[shown := _usable(own, {"self", *own_names})] = own
        kind = str if schema.get("type") == "string" else Any
        parameter = inspect.Parameter(
            shown,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if own in required else schema.get("default"),
            annotation=Annotated[kind, WithJsonSchema(schema)],
        )
        parameters.append(parameter)

    async def method(self: Wrapped, /, **shown: Any) -> ToolResult:
        given = {own_names[name]: value for name, value in shown.items()}
        arguments = {
            own: value
            for own, value in given.items()
            if own in required or value != schemas[own].get("default")
        }
        return await self._act(Action(tool=described.name, arguments=arguments))

    method.__name__ = name
    method.__doc__ = " ".join(described.description.split()) or name
    method.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    method.__annotations__ = {p.name: p.annotation for p in parameters[1:]} | {"return": ToolResult}
    return tool(method)


def _usable(name: str, taken: Container[str]) -> str:
    """Clients turn tools into Python methods, and their arguments into parameters."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")
    name = name if name.isidentifier() else f"x{name}"
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name
