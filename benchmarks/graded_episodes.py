"""Graded episodes a second, beside one unsandboxed `python -I` or one container for each task.

The round that warms the caches also proves the tasks. `beside_trusted` shows what that costs.
"""

import asyncio
import contextlib
import functools
import io
import os
import shutil
import subprocess
import sys
import tarfile
import venv
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from docker import DockerClient
from docker.models.images import Image

from benchmarks.bash_step import run_true
from benchmarks.comparison import Comparison, compare
from benchmarks.engine import any_engine
from benchmarks.server import connected, served
from envserver.sandbox.own_cgroups import usable_cpus
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask

AT_ONCE = 2 * usable_cpus()
CONTAINERS_A_ROUND = 24
SYSTEM_FOLDERS = ("/usr", "/bin", "/lib", "/lib64", sys.base_prefix)


async def beside_subprocesses(
    url: str, tasks: Sequence[FunctionTask], folder: Path, rounds: int, *, with_bash: bool = False
) -> Comparison:
    # Empty, so that no installed package slows the peer's start.
    venv.create(folder / "peer", symlinks=True)

    def run(task: FunctionTask) -> None:
        subprocess.run([folder / "peer/bin/python", "-I", "-c", _program(task)], check=True)

    ours = functools.partial(play_all, url, tasks, with_bash=with_bash)
    return await compare(ours, functools.partial(_run_all, run, tasks), rounds)


async def beside_containers(url: str, tasks: Sequence[FunctionTask], rounds: int) -> Comparison:
    """The container has the host's Python, as our default image does."""
    python = os.path.realpath(sys.executable)
    shown = [f"{folder}:{folder}:ro" for folder in set(filter(os.path.exists, SYSTEM_FOLDERS))]
    with any_engine() as engine, _empty_image(engine) as image:

        def run(task: FunctionTask) -> None:
            container = engine.containers.run(
                image, ["/bin/sleep", "600"], detach=True, network_mode="none", volumes=shown
            )
            try:
                result = container.exec_run([python, "-I", "-c", _program(task)])
            finally:
                container.remove(force=True)
            if result.exit_code != 0:
                raise RuntimeError(result.output)

        peer = functools.partial(_run_all, run, tasks[:CONTAINERS_A_ROUND])
        return await compare(functools.partial(play_all, url, tasks), peer, rounds)


async def beside_trusted(
    source: Path, tasks: Sequence[FunctionTask], folder: Path, rounds: int, *, first_pass: bool
) -> Comparison:
    """The peer is our own server with `--trust-tasks`. A first pass proves every task it plays."""
    with (
        served(folder / "proving", f"--tasks={source}") as url,
        served(folder / "trusting", f"--tasks={source}", "--trust-tasks") as trusting,
    ):

        async def ours() -> int:
            if first_pass:
                shutil.rmtree(folder / "proving/proofs", ignore_errors=True)
            return await play_all(url, tasks)

        return await compare(ours, functools.partial(play_all, trusting, tasks), rounds)


async def play_all(url: str, tasks: Sequence[FunctionTask], *, with_bash: bool = False) -> int:
    waiting = iter(tasks)

    async def play() -> None:
        async with connected(url) as client:
            for task in waiting:
                await client.reset(task_id=task.id)
                await client.call("write_file", path=SOLUTION_FILE, content=task.solution)
                if with_bash:
                    await run_true(client)
                end = await client.call("submit")
                if end["reward"] != 1:
                    raise RuntimeError(f"{task.id} did not pass: {end['metadata']}")

    await asyncio.gather(*(play() for _ in range(AT_ONCE)))
    return len(tasks)


async def _run_all(run: Callable[[FunctionTask], None], tasks: Sequence[FunctionTask]) -> int:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return len(list(pool.map(run, tasks)))


def _program(task: FunctionTask) -> str:
    return f"{task.setup}\n{task.solution}\n{task.tests}"


@contextlib.contextmanager
def _empty_image(engine: DockerClient) -> Iterator[Image]:
    tarfile.open(fileobj=(archive := io.BytesIO()), mode="w").close()
    engine.api.import_image_from_data(archive.getvalue(), repository="envserver-benchmark")
    try:
        yield engine.images.get("envserver-benchmark")
    finally:
        engine.images.remove("envserver-benchmark")
