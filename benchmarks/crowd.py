"""Thousands of live episodes, each with its own started sandbox, beside a few."""

import asyncio
import contextlib
import random
import time
from pathlib import Path

import httpx

from benchmarks.bash_step import run_true
from benchmarks.comparison import Comparison, compare_times
from benchmarks.memory import SETTLE_S, held_mb
from benchmarks.server import Client, Server, connected, running_server

FEW, MANY = 40, 4000
STEPS = 400
OPENED_AT_ONCE = 8
# Or those that wait their turn would be parked, and have no sandbox.
OPTIONS = (f"--max-episodes={MANY}", "--limit=park_s=3600", "--limit=steps=1000")


async def crowd(folder: Path, rounds: int) -> tuple[float, Comparison, Comparison]:
    """The MiB that the host holds for each, its client included, and two comparisons of a step.

    In the first the few share the host with the many, and take turns with them. In the second
    they have it to themselves, which shows what the many cost the kernel.
    """
    async with contextlib.AsyncExitStack() as stack:
        quiet = stack.enter_context(running_server(folder / "few", *OPTIONS))
        few = await _open(stack, quiet, FEW)
        await _step_s(few)
        alone = [await _step_s(few) for _ in range(rounds)]
        await asyncio.sleep(SETTLE_S)
        before = held_mb()
        crowded = stack.enter_context(running_server(folder / "many", *OPTIONS))
        many = await _open(stack, crowded, MANY)
        await asyncio.sleep(SETTLE_S)
        each_mb = (held_mb() - before) / MANY
        steps = await compare_times(lambda: _step_s(many), lambda: _step_s(few), rounds)
        running = httpx.get(f"{crowded.url}/stats", trust_env=False).json()["sandboxes"]
        if running != MANY:
            raise RuntimeError(f"Only {running} sandboxes are running.")
        return each_mb, steps, Comparison(steps.ours, alone)


async def _open(stack: contextlib.AsyncExitStack, server: Server, count: int) -> list[Client]:
    clients, waiting = [], iter(range(count))

    async def open_some() -> None:
        for _ in waiting:
            clients.append(client := await stack.enter_async_context(connected(server.socket_url)))
            await client.reset()
            await run_true(client)

    await asyncio.gather(*(open_some() for _ in range(OPENED_AT_ONCE)))
    return clients


async def _step_s(clients: list[Client]) -> float:
    await asyncio.sleep(1)  # the other server first measures the disks that it has just used
    started = time.perf_counter()
    for client in random.choices(clients, k=STEPS):
        await run_true(client)
    return (time.perf_counter() - started) / STEPS
