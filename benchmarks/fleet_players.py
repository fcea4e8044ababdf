"""Plays one short episode after another, with our client and with OpenEnv's, and keeps count."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from envserver_client import AsyncEnv

TASK = {"id": "one", "prompt": "Write f.", "tests": "assert f() == 1"}
WRITE = ("write_file", {"path": "solution.py", "content": "def f(): return 1"})
COUNT = ("bash", {"command": "cat n 2>/dev/null | wc -l"})
# So that a fault finds episodes between two steps, and not only at their start.
THINK_S = 0.05


@dataclass
class Played:
    client: str
    trajectory_id: str | None = None
    server: str | None = None
    """Where it began."""
    has_moved: bool = False
    has_lost_steps: bool = False
    reward: float | None = None
    failure: str | None = None
    """Why it is unscored, as the client was told."""


class Players:
    def __init__(self, url: str, token: str, think_s: float = THINK_S) -> None:
        self.played: list[Played] = []
        self._url = url
        self._token = token
        self._think_s = think_s

    async def play(self, at_once: int, goes_on: Callable[[], bool]) -> None:
        from openenv.core import GenericEnvClient

        with_token = self._url.replace("//", f"//user:{self._token}@")
        clients: dict[str, Callable[[], Any]] = {
            "ours": lambda: AsyncEnv(self._url, token=self._token),
            "stock": lambda: GenericEnvClient(base_url=with_token),
        }
        seats = [seat for seat in clients.items() for _ in range(at_once // 2)]
        await asyncio.gather(*(self._keep_playing(*seat, goes_on) for seat in seats))

    async def _keep_playing(
        self, name: str, connect: Callable[[], Any], goes_on: Callable[[], bool]
    ) -> None:
        """After a failure it connects anew, as a trainer would."""
        while goes_on():
            played = None
            try:
                async with connect() as env:
                    while goes_on():
                        self.played.append(played := Played(name))
                        await _play_one(env, played, self._think_s)
                        played = None
            except Exception as error:
                if played is not None:
                    played.failure = f"{type(error).__name__}: {error}".replace(self._token, "")[
                        :80
                    ]
                await asyncio.sleep(0.5)


async def _play_one(env: Any, played: Played, think_s: float) -> None:
    start = (await env.reset(task_id=TASK["id"])).metadata
    played.trajectory_id, played.server = start["trajectory_id"], start["session_id"][:8]

    async def call(tool: str, arguments: dict[str, str]) -> Any:
        await asyncio.sleep(think_s)
        step = await env.step({"tool_name": tool, "arguments": arguments})
        metadata = step.metadata
        played.has_lost_steps |= "lost_steps" in metadata
        played.has_moved |= (metadata["session_id"] or start["session_id"])[:8] != played.server
        if step.done:
            played.reward, played.failure = step.reward, metadata["reason"]
            raise _EndedError
        return step

    with contextlib.suppress(_EndedError):
        await _solve(call)


async def _solve(call: Callable[[str, dict[str, str]], Awaitable[Any]]) -> None:
    await call("bash", {"command": "echo x >> n"})
    await call(*WRITE)
    step = await call(*COUNT)
    lost = step.metadata.get("lost_steps", [])
    lines = int(step.observation["result"]["text"].split()[-1])
    due = {0 if 1 in lost else 1}
    if 3 in lost:  # it ran before its node was lost, and this is the recorded answer
        due.add(1)
    if lines not in due:
        raise MiscountError(f"{lines} lines after the loss of {lost}")
    if lost:  # as a model that reads the notice would
        await call(*WRITE)
    await call("submit", {})


class _EndedError(Exception):
    pass


class MiscountError(Exception):
    """A step has run twice, or was lost in silence."""
