"""Forking and fast-forwarding, each beside doing the same work again."""

import asyncio
import contextlib
import itertools
import shutil
import time
from pathlib import Path

from benchmarks.comparison import Comparison, compare
from benchmarks.server import connected
from envserver_client import AsyncCodingEnv

FORKS = 16
STEPS = 100
FILES = 100


async def forks(url: str, folder: Path, size_mb: int, rounds: int) -> tuple[Comparison, Comparison]:
    """Each fork's reset, one after another; and that with its connection and first step.

    The peer copies the same files, and deletes them.
    """
    fill = f"for n in $(seq {FILES}); do head -c {size_mb * 10_000} /dev/urandom > f$n; done"
    async with AsyncCodingEnv(url) as env:
        await env.reset()
        await env.bash(fill)
        snapshot = await env.snapshot()
    original, copies = folder / f"original-{size_mb}", itertools.count()
    original.mkdir()
    await (await asyncio.create_subprocess_exec("bash", "-c", fill, cwd=original)).wait()

    resets_s = []

    async def ours() -> int:
        async with contextlib.AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(connected(url)) for _ in range(FORKS)]
            started = time.perf_counter()
            for client in clients:
                await client.reset(snapshot=snapshot)
            resets_s.append((time.perf_counter() - started) / FORKS)
            for client in clients:
                step = await client.call("bash", command=f"test -s f{FILES}")
                if step["observation"]["result"]["exit_code"] != 0:
                    raise RuntimeError("The fork lacks its files.")
        return FORKS

    async def peer() -> int:
        shutil.rmtree(shutil.copytree(original, folder / f"copy-{next(copies)}"))
        return 1

    whole = await compare(ours, peer, rounds)
    return Comparison(resets_s[-rounds:], whole.peer), whole


async def fast_forward(url: str, rounds: int) -> Comparison:
    """A resume and all the steps of an episode sent again. The peer runs them."""
    keys = itertools.count()

    async def play(key: str) -> int:
        async with connected(url) as client:
            await client.reset(seed=0, resume_key=key)
            for number in range(1, STEPS + 1):
                await client.call("bash", number, command=f"echo {number} | tee -a log")
        return 1

    return await compare(lambda: play("played"), lambda: play(f"new-{next(keys)}"), rounds)
