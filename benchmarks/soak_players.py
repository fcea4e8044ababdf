"""The kinds of episode in the soak. Each raises unless it ends with the reward that it is due."""

import asyncio
import contextlib
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import aiohttp

from benchmarks.server import Client, Server, connected
from envserver_client import AsyncCodingEnv, AsyncEnv
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask

STEPS = 12
# Small, so that passing them is cheap.
LIMITS = {"steps": STEPS, "memory_mb": 256, "processes": 32, "disk_mb": 16}
PARK_S = 5
# Each command, and what its result must say.
MISCHIEF = {
    "sleep 600 & setsid sleep 600 & echo done": "done",
    "yes | head -c 20000000": "'truncated': True",
    "for n in $(seq 64); do sleep 600 & done": "'timed_out': True",  # bash waits for room to fork
    "head -c 400000000 /dev/zero | tail": "'out_of_memory': True",
    "head -c 40000000 /dev/zero > /tmp/large; rm /tmp/large": "Out of disk space",
    "kill -9 -1": "No such process",
    "rm -rf /workspace /tmp/.shell-state; echo done": "done",
    "mkdir closed; touch closed/f; chmod 0 closed; echo done": "done",
    # So deep that it counts as a full disk, which ends the command if it is noticed in time.
    "echo begun; mkdir -p $(printf 'd/%.0s' $(seq 600))": "begun",
    "mkfifo pipe; ln -s /proc/self/mem link; touch $'\\xff\\n' /dev/shm/left": "code': 0",
    "exec sleep 600": "'timed_out': True",
}
BAD_SUBMISSIONS = (
    "def (",
    "import os\nos._exit(0)",
    "import ctypes\nctypes.string_at(0)",
    "import os\nos.write(4, b'garbage' * 99)",
    "hog = b'x' * (1 << 30)",
    "import os\nos.fork()",
    "print('x' * 3_000_000)",
)


class WrongEndError(Exception):
    pass


@dataclass
class Player:
    server: Server
    client: Client
    """Its connection for many episodes."""
    http: aiohttp.ClientSession
    dice: random.Random
    task: FunctionTask

    async def writes_the_solution(self) -> None:
        await self.client.reset(task_id=self.task.id)
        await self._solve(self.client)

    async def answers_wrongly(self) -> None:
        await self.client.reset(task_id=self.task.id)
        _expect(0, await self.client.call("submit"))

    async def uses_the_shell_with_our_client(self) -> None:
        async with AsyncCodingEnv(self.server.url) as env:
            await env.reset(task_id=self.task.id)
            await env.bash("ls; echo note > notes")
            await env.write_file(SOLUTION_FILE, self.task.solution or "")
            _expect(1, await env.submit())

    async def plays_over_http(self) -> None:
        start = await self._post("/reset", task_id=self.task.id)
        action = {"tool_name": "submit", "arguments": {"answer": self.task.solution}}
        session_id = start["metadata"]["session_id"]
        _expect(1, await self._post("/step", action=action, session_id=session_id))

    async def researches(self) -> None:
        async with AsyncEnv(f"{self.server.url}/research") as env:
            start = await env.reset()
            await env.call("search", query=start.observation.prompt[:80])
            _expect(0, await env.call("submit", answer="?"))

    async def forks(self) -> None:
        async with AsyncCodingEnv(self.server.url) as env:
            await env.reset(task_id=self.task.id)
            await env.write_file(SOLUTION_FILE, self.task.solution or "")
            await self.client.reset(snapshot=await env.snapshot())
            _expect(1, await env.submit())
        _expect(1, await self.client.call("submit"))

    async def comes_back(self) -> None:
        """Now and then so late that it has been parked."""
        key = self.dice.randbytes(16).hex()
        async with connected(self.server.socket_url) as client:
            await client.reset(task_id=self.task.id, resume_key=key)
            await client.call("write_file", path="draft", content=self.task.solution)
            await client.call("bash", command=f"mv draft {SOLUTION_FILE}")
        await asyncio.sleep(1.5 * PARK_S if self.dice.random() < 0.05 else 0)
        await self.client.reset(task_id=self.task.id, resume_key=key)
        _expect(1, await self.client.call("submit"))

    async def makes_mischief(self) -> None:
        await self.client.reset(task_id=self.task.id)
        command, due = self.dice.choice(list(MISCHIEF.items()))
        timeout_s = 0.5 if "timed_out" in due else 30
        step = await self.client.call("bash", command=command, timeout_s=timeout_s)
        if due not in (result := str(step["observation"]["result"])):
            raise WrongEndError(f"{due} was due from `{command}`: {result[-500:]}")
        _expect(1, await self.client.call("submit", answer=self.task.solution))

    async def submits_mischief(self) -> None:
        await self.client.reset(task_id=self.task.id)
        await self.client.call(
            "write_file", path=SOLUTION_FILE, content=self.dice.choice(BAD_SUBMISSIONS)
        )
        _expect(0, await self.client.call("submit"))

    async def sends_nonsense(self) -> None:
        await self.client.reset(task_id=self.task.id)
        for kind, data in {"dance": {}, "step": [1], "reset": {"colour": "red"}}.items():
            with contextlib.suppress(RuntimeError):
                raise WrongEndError(await self.client.ask(kind, data))
        await self._solve(self.client)

    async def runs_out_of_steps(self) -> None:
        await self.client.reset(task_id=self.task.id)
        replies = [await self.client.call("no_such_tool") for _ in range(STEPS)]
        _expect(0, replies[-1])

    async def vanishes(self) -> None:
        """In the middle of a step, and half the time with a key, so that its lease must run out."""
        key = self.dice.choice([None, self.dice.randbytes(16).hex()])
        async with connected(self.server.socket_url) as client:
            await client.reset(task_id=self.task.id, resume_key=key)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(client.call("bash", command="sleep 2"), 0.05)

    async def _solve(self, client: Client) -> None:
        await client.call("write_file", path=SOLUTION_FILE, content=self.task.solution)
        _expect(1, await client.call("submit"))

    async def _post(self, path: str, **body: object) -> Any:
        async with self.http.post(self.server.url + path, json=body) as response:
            return await response.json()


# In each hundred.
KINDS: dict[Callable[[Player], Awaitable[None]], float] = {
    Player.writes_the_solution: 59,
    Player.answers_wrongly: 15,
    Player.uses_the_shell_with_our_client: 8,
    Player.plays_over_http: 5,
    Player.researches: 4,
    Player.forks: 1,
    Player.comes_back: 1,
    Player.makes_mischief: 2,
    Player.submits_mischief: 1,
    Player.sends_nonsense: 2,
    Player.runs_out_of_steps: 1,
    Player.vanishes: 1,
}


def _expect(reward: float, end: Any) -> None:
    got = (end["done"], end["reward"]) if isinstance(end, dict) else (end.done, end.reward)
    if got != (True, reward):
        raise WrongEndError(f"{reward} was due: {end}"[:1000])
