"""Start time, step time and idle memory of each backend that works here."""

import argparse
import asyncio
import contextlib
import functools
import statistics
import subprocess
import tempfile
from pathlib import Path

import uvloop

from benchmarks.comparison import compare
from benchmarks.memory import SETTLE_S, held_mb
from benchmarks.sandboxes import opened, started
from benchmarks.server import Client, connected, served
from envserver.sandbox import Backend, SandboxError, SandboxSpec
from envserver.sandbox.backends import backend_names
from envserver.sandbox.engine import connect_engine

STARTS, STEPS, EXECS = 3, 90, 10
COMMAND = ["bash", "-c", "true"]


async def start_time(backend: Backend, rounds: int) -> str:
    async def ours() -> int:
        for _ in range(STARTS):
            async with started(backend, SandboxSpec()):
                pass
        return STARTS

    return (await compare(ours, run_locally, rounds)).summary(as_rate=False)


async def idle_memory(backend: Backend) -> str:
    """All that the host holds more, so the kernel's and the engine's share too."""
    count, sizes_mb = 20 if backend.starts_slowly else 200, []
    for _ in range(3):
        await asyncio.sleep(SETTLE_S)
        before = held_mb()
        async with contextlib.AsyncExitStack() as stack:
            for _ in range(count):
                await stack.enter_async_context(started(backend, SandboxSpec()))
            await asyncio.sleep(SETTLE_S)
            sizes_mb.append((held_mb() - before) / count)
    return f"{statistics.median(sizes_mb):.1f} MB ({min(sizes_mb):.1f} to {max(sizes_mb):.1f})"


async def step_times(name: str, data: Path, rounds: int) -> None:
    with served(data, f"--backend={name}", "--limit=steps=1000000") as url:
        async with connected(url) as client:
            await client.reset()
            ours = functools.partial(take_steps, client)
            print(f"  step: {(await compare(ours, run_locally, rounds)).summary(as_rate=False)}")
            if name == "docker":
                beside_exec = await compare(ours, exec_with_sdk, rounds)
                print(f"  steps beside the SDK's exec: {beside_exec.summary(as_rate=True)}")


async def take_steps(client: Client) -> int:
    for _ in range(STEPS):
        step = await client.call("bash", command="true")
        if step["observation"]["result"]["exit_code"] != 0:
            raise RuntimeError(step["observation"])
    return STEPS


async def run_locally() -> int:
    for _ in range(STEPS):
        subprocess.run(COMMAND, capture_output=True, check=True)
    return STEPS


async def exec_with_sdk() -> int:
    """In the episode's own container, which is the newest."""
    with connect_engine() as engine:
        container = engine.containers(filters={"label": "envserver.owner"})[0]["Id"]
        for _ in range(EXECS):
            command = engine.exec_create(container, COMMAND)["Id"]
            output = engine.exec_start(command)
            if engine.exec_inspect(command)["ExitCode"] != 0:
                raise RuntimeError(output)
    return EXECS


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.backends", description=__doc__)
    parser.add_argument("backends", nargs="*", default=backend_names())
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in options.backends:
            try:
                async with opened(name, Path(folder)) as backend:
                    print(f"{name}. {backend.remark}")
                    print(f"  start: {await start_time(backend, options.rounds)}")
                    print(f"  idle memory: {await idle_memory(backend)}")
            except SandboxError as error:
                print(error)
                continue
            await step_times(name, Path(folder), options.rounds)


uvloop.run(main())
