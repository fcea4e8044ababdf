"""Measures many sandboxes' folders with one process, outside the event loop."""

import asyncio
import math
import subprocess
from pathlib import Path

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.programs import LAUNCHER

MAX_BATCH = 256


class DiskMeter:
    """Requests that arrive while one batch is being measured make up the next."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Path, asyncio.Future[float]]] = []
        self._working: asyncio.Task[None] | None = None

    async def measure(self, folder: Path) -> float:
        answer: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        self._waiting.append((folder, answer))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await answer

    async def _work(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            try:
                sizes = await asyncio.to_thread(_measure, [folder for folder, _ in batch])
            except (OSError, subprocess.CalledProcessError) as error:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_exception(SandboxError(f"Could not measure disk use: {error}"))
                continue
            for (_, answer), size in zip(batch, sizes, strict=True):
                if not answer.done():
                    answer.set_result(size)


def _measure(folders: list[Path]) -> list[float]:
    # In its own session, so that Ctrl-C at the server's terminal does not reach it.
    sizes = subprocess.check_output([LAUNCHER, "measure", *folders], start_new_session=True)
    return [math.inf if size < 0 else size for size in map(int, sizes.split())]
