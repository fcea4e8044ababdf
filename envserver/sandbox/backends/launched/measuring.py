"""Measures many sandboxes' folders with one process, outside the event loop."""

import asyncio
import math
from pathlib import Path

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.ids import as_owner
from envserver.sandbox.programs import LAUNCHER, Word, run_program
from envserver.sandbox.threads import in_thread

MAX_BATCH = 256
# A new process must first close all the server's descriptors, of which there may be thousands.
PAUSE_BETWEEN_BATCHES_S = 0.05


class DiskMeter:
    """Requests that arrive while one batch is being measured make up the next."""

    def __init__(self, *, in_namespace: bool) -> None:
        self._in_namespace = in_namespace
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
                sizes = await in_thread(self._measure, [folder for folder, _ in batch])
            except (OSError, SandboxError) as error:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_exception(SandboxError(str(error)))
                continue
            for (_, answer), size in zip(batch, sizes, strict=True):
                if not answer.done():
                    answer.set_result(size)
            if len(batch) < MAX_BATCH:
                await asyncio.sleep(PAUSE_BETWEEN_BATCHES_S)

    def _measure(self, folders: list[Path]) -> list[float]:
        command: list[Word] = [LAUNCHER, "measure", *folders]
        command = as_owner(command) if self._in_namespace else command
        sizes = run_program(command, "Could not measure disk use")
        return [math.inf if size < 0 else size for size in map(int, sizes.split())]
