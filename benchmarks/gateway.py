"""The CPU that a gateway and its servers spend on a step and on an episode, and its memory."""

import argparse
import asyncio
import contextlib
import statistics
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import aiohttp
import psutil
import uvloop

from benchmarks.server import Server, connected, running_server
from envserver.episodes.host.open_files import allow_many_open_files
from envserver_client import AsyncEnv

AT_ONCE = 16
STEPS = 90
EPISODES = 10
CONNECTIONS = 500
CHECKPOINTS, CHECKPOINT_WITHIN_S = 5, 1.5

Play = Callable[[Server], Awaitable[int]]
"""One client's part of a round. It says how many units of work it has done."""


async def stock_steps(server: Server) -> int:
    async with connected(server.socket_url) as client:
        await client.reset()
        for _ in range(STEPS):
            await client.call("bash", command="true")
    return STEPS


async def http_steps(server: Server) -> int:
    async with aiohttp.ClientSession(server.url, raise_for_status=True) as http:

        async def post(path: str, **body: object) -> dict[str, dict[str, str]]:
            async with http.post(path, json=body) as response:
                return dict(await response.json())

        session_id = (await post("/reset"))["metadata"]["session_id"]
        action = {"tool_name": "bash", "arguments": {"command": "true"}}
        for _ in range(STEPS):
            await post("/step", action=action, session_id=session_id)
        await post("/close", session_id=session_id)
    return STEPS


async def own_steps(server: Server) -> int:
    async with AsyncEnv(server.url) as env:
        await env.reset()
        for _ in range(STEPS):
            await env.call("bash", command="true")
    return STEPS


async def stock_episodes(server: Server) -> int:
    async with connected(server.socket_url) as client:
        for _ in range(EPISODES):
            await client.reset()
            await client.call("submit", answer="pass")
    return EPISODES


async def own_episodes(server: Server) -> int:
    async with AsyncEnv(server.url) as env:
        for _ in range(EPISODES):
            await env.reset()
            await env.call("submit", answer="pass")
    return EPISODES


PLAYS: dict[str, Play] = {
    "A step of a stock client": stock_steps,
    "A step over HTTP": http_steps,
    "A step of our client": own_steps,
    "A reset and a submit of a stock client": stock_episodes,
    "A reset and a submit of our client": own_episodes,
}


def _cpu_s(server: Server) -> tuple[float, float]:
    """The gateway's, and its workers' without their sandboxes."""
    gateway = psutil.Process(server.pid)
    return sum(gateway.cpu_times()[:2]), sum(sum(w.cpu_times()[:2]) for w in gateway.children())


async def _costs_ms(server: Server, play: Play) -> tuple[float, float]:
    before = _cpu_s(server)
    units = sum(await asyncio.gather(*(play(server) for _ in range(AT_ONCE))))
    gateway, workers = (1000 * (b - a) / units for a, b in zip(before, _cpu_s(server), strict=True))
    return gateway, workers


async def _kb_a_connection(server: Server) -> float:
    gateway = psutil.Process(server.pid)
    before = gateway.memory_info().rss
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(CONNECTIONS):
            await (await stack.enter_async_context(connected(server.socket_url))).reset()
        return float(gateway.memory_info().rss - before) / 1024 / CONNECTIONS


async def _checkpoint_ms(server: Server, size_mb: int) -> float:
    """The CPU of a step and of the checkpoint after it, with the programs that copy the files."""

    def cpu_s() -> float:
        return sum(sum(worker.cpu_times()[:4]) for worker in psutil.Process(server.pid).children())

    async with AsyncEnv(server.url) as env:
        await env.reset()
        await env.call("bash", command=f"base64 /dev/urandom | head -c {size_mb}M > work")
        await asyncio.sleep(CHECKPOINT_WITHIN_S)
        before = cpu_s()
        for _ in range(CHECKPOINTS):
            await env.call("bash", command="true")
            await asyncio.sleep(CHECKPOINT_WITHIN_S)
        busy = cpu_s()
        await asyncio.sleep(CHECKPOINTS * CHECKPOINT_WITHIN_S)
        return 1000 * (busy - before - (cpu_s() - busy)) / CHECKPOINTS


@contextlib.asynccontextmanager
async def _fleet(*options: str, with_store: bool) -> AsyncIterator[Server]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        store = ["--member", f"--store={name}/store"] if with_store else []
        with running_server(Path(name, "data"), "--workers=2", *store, *options) as server:
            yield server


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gateway", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    allow_many_open_files()
    for with_store in (False, True):
        print("With a store in a folder:" if with_store else "With no store:")
        async with _fleet(with_store=with_store) as server:
            for name, play in PLAYS.items():
                costs = [await _costs_ms(server, play) for _ in range(rounds + 1)][1:]
                gateway, workers = (sorted(each) for each in zip(*costs, strict=True))
                print(
                    f"  {name}: {statistics.median(gateway):.2f} ms in the gateway "
                    f"({gateway[0]:.2f} to {gateway[-1]:.2f}), "
                    f"{statistics.median(workers):.2f} ms in its server, "
                    f"ratio {statistics.median(a / b for a, b in costs):.2f}",
                    flush=True,
                )
            print(f"  A stock client's connection: {await _kb_a_connection(server):.0f} KB")
    async with _fleet("--limit=checkpoint_s=0.1", with_store=True) as server:
        for size_mb in (1, 10):
            print(f"A checkpoint of {size_mb} MB: {await _checkpoint_ms(server, size_mb):.0f} ms")


if __name__ == "__main__":
    uvloop.run(main())
