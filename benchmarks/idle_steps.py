"""Steps a second of a tool that does nothing, beside OpenEnv's own server."""

import asyncio
import functools
from pathlib import Path

from benchmarks.comparison import Comparison, compare
from benchmarks.peers import OPENENV, answering, require_package
from benchmarks.server import connected, served

CONNECTIONS = 64
STEPS = 90
IDLE = str(Path(__file__).with_name("idle"))


async def idle_steps(data: Path, rounds: int) -> Comparison:
    require_package("openenv")
    with served(data, environment=IDLE) as url, answering(*OPENENV) as peer:
        ours = functools.partial(_play_all, url, {"tool_name": "nothing"})
        return await compare(ours, functools.partial(_play_all, peer.socket_url, {}), rounds)


async def _play_all(url: str, action: object) -> int:
    async def play() -> None:
        async with connected(url) as client:
            await client.reset()
            for _ in range(STEPS):
                step = await client.ask("step", action)
                if step["done"] or step["observation"].get("error"):
                    raise RuntimeError(step)

    await asyncio.gather(*(play() for _ in range(CONNECTIONS)))
    return CONNECTIONS * STEPS
