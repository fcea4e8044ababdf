"""Clients for any OpenEnv server. Each is a thin face on `Connection`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from envserver_client.background import awaiting, blocking
from envserver_client.connection import Connection, close_when_dropped
from envserver_client.results import StepResult, ToolStep
from envserver_client.target import Target, Tasks

StartT = TypeVar("StartT")


class _Client:
    _environment: ClassVar[str | None] = None

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        environment: str | None = None,
        tasks: Tasks | None = None,
        trust_tasks: bool = False,
    ) -> None:
        """Nothing connects until the first use.

        Args:
            url: The server, or a Space as `owner/name`. Without one, the process gets a private
                server that ends with it.
            token: By default the URL's password, or ENVSERVER_TOKEN.
            environment: Which to play, if it is not the server's first. A private server also
                takes a folder.
            tasks: A task file or a `Dataset` for the private server.
            trust_tasks: Whether it skips the proof of each of those tasks.
        """
        target = Target.of(
            environment or self._environment,
            url,
            token,
            tasks,
            trust_tasks=trust_tasks,
            may_be_folder=environment is not None,
        )
        self._connection = Connection(target)
        close_when_dropped(self, self._connection)


class BlockingClient(_Client, Generic[StartT]):
    def reset(self, *, seed: int | None = None, **arguments: Any) -> StepResult[StartT]:
        """Takes `task_id`, `split`, `index`, `level`, `labels`, `snapshot` and `resume_key`."""
        start = blocking(self._connection.reset({"seed": seed, **arguments}))
        return cast(StepResult[StartT], start)

    def step(self, action: object) -> StepResult[Any]:
        """Send any action: a dict, or a pydantic model."""
        return blocking(self._connection.step(action))

    def call(self, tool: str, /, **arguments: object) -> ToolStep[Any]:
        """Call a tool. A mistake in the call is an observation, not an exception."""
        return blocking(self._connection.call(tool, arguments))

    def say(self, text: str) -> ToolStep[Any]:
        """Send a plain reply. Outside a conversation, it is submitted as the answer."""
        return blocking(self._connection.say(text))

    def finish(self) -> StepResult[Any]:
        """Have the episode graded as it stands."""
        return blocking(self._connection.finish())

    def annotate(
        self,
        *,
        labels: Mapping[str, object] | None = None,
        messages: Sequence[object] | None = None,
        tools: Sequence[object] | None = None,
        model_calls: Sequence[object] | None = None,
    ) -> None:
        """Keep these with the latest episode's trajectory."""
        blocking(
            self._connection.annotate(
                labels=labels, messages=messages, tools=tools, model_calls=model_calls
            )
        )

    def share(self) -> str:
        """A secret URL at which any MCP client can call this episode's tools, and do no more."""
        return blocking(self._connection.share())

    def snapshot(self) -> str:
        """A secret with which `reset(snapshot=...)` starts other episodes from this point."""
        return blocking(self._connection.snapshot())

    def state(self) -> dict[str, Any]:
        return blocking(self._connection.state())

    def tools(self) -> Sequence[dict[str, Any]]:
        """Each has `name`, `description` and `input_schema`."""
        return blocking(self._connection.tools())

    def tasks(self, split: str | None = None, level: int | None = None) -> Sequence[dict[str, Any]]:
        """Each has `task_id`, `prompt` and `files`."""
        return blocking(self._connection.tasks(split, level))

    def splits(self) -> Sequence[str]:
        """Those that have tasks. The first is the default."""
        return blocking(self._connection.splits())

    def close(self, *, abandon: bool = False) -> None:
        """End the session, and a running episode unless you gave it a `resume_key`."""
        blocking(self._connection.close(abandon=abandon))

    def __enter__(self) -> Self:
        blocking(self._connection.open())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Client, Generic[StartT]):
    async def reset(self, *, seed: int | None = None, **arguments: Any) -> StepResult[StartT]:
        """Takes `task_id`, `split`, `index`, `level`, `labels`, `snapshot` and `resume_key`."""
        start = await awaiting(self._connection.reset({"seed": seed, **arguments}))
        return cast(StepResult[StartT], start)

    async def step(self, action: object) -> StepResult[Any]:
        """Send any action: a dict, or a pydantic model."""
        return await awaiting(self._connection.step(action))

    async def call(self, tool: str, /, **arguments: object) -> ToolStep[Any]:
        """Call a tool. A mistake in the call is an observation, not an exception."""
        return await awaiting(self._connection.call(tool, arguments))

    async def say(self, text: str) -> ToolStep[Any]:
        """Send a plain reply. Outside a conversation, it is submitted as the answer."""
        return await awaiting(self._connection.say(text))

    async def finish(self) -> StepResult[Any]:
        """Have the episode graded as it stands."""
        return await awaiting(self._connection.finish())

    async def annotate(
        self,
        *,
        labels: Mapping[str, object] | None = None,
        messages: Sequence[object] | None = None,
        tools: Sequence[object] | None = None,
        model_calls: Sequence[object] | None = None,
    ) -> None:
        """Keep these with the latest episode's trajectory."""
        await awaiting(
            self._connection.annotate(
                labels=labels, messages=messages, tools=tools, model_calls=model_calls
            )
        )

    async def share(self) -> str:
        """A secret URL at which any MCP client can call this episode's tools, and do no more."""
        return await awaiting(self._connection.share())

    async def snapshot(self) -> str:
        """A secret with which `reset(snapshot=...)` starts other episodes from this point."""
        return await awaiting(self._connection.snapshot())

    async def state(self) -> dict[str, Any]:
        return await awaiting(self._connection.state())

    async def tools(self) -> Sequence[dict[str, Any]]:
        """Each has `name`, `description` and `input_schema`."""
        return await awaiting(self._connection.tools())

    async def tasks(
        self, split: str | None = None, level: int | None = None
    ) -> Sequence[dict[str, Any]]:
        """Each has `task_id`, `prompt` and `files`."""
        return await awaiting(self._connection.tasks(split, level))

    async def splits(self) -> Sequence[str]:
        """Those that have tasks. The first is the default."""
        return await awaiting(self._connection.splits())

    @property
    def _is_conversation(self) -> bool:
        return self._connection.is_conversation

    async def _say(self, text: str, step: int) -> ToolStep[Any]:
        return await awaiting(self._connection.say(text, step))

    async def _first_tasks(
        self, split: str | None, level: int | None, count: int | None
    ) -> Sequence[dict[str, Any]]:
        return await awaiting(self._connection.tasks(split, level, count))

    async def _tasks_with_ids(self, ids: Sequence[str], split: str | None) -> Mapping[str, Any]:
        return await awaiting(self._connection.tasks_with_ids(ids, split))

    async def _grading_version(self) -> str | None:
        """It changes with the server's tests and reward settings. None if that does not say."""
        return await awaiting(self._connection.grading_version())

    async def close(self, *, abandon: bool = False) -> None:
        """End the session, and a running episode unless you gave it a `resume_key`."""
        await awaiting(self._connection.close(abandon=abandon))

    async def __aenter__(self) -> Self:
        await awaiting(self._connection.open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Env(BlockingClient[Any]):
    """Plays against any OpenEnv server, one episode at a time."""


class AsyncEnv(AsyncClient[Any]):
    """`Env` for asyncio. It is tied to no event loop."""
