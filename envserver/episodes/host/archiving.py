"""Has finished episodes moved to the lake, by a process that takes no time from the event loop."""

import asyncio
import contextlib
import logging
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from envserver.journal import Journal

# A trainer attaches its messages just after the end.
LONGEST_QUIET_S = 10

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def keep_moving_to_lake(data: Path, every_s: float) -> AsyncIterator[None]:
    moving = asyncio.create_task(_move_for_ever(data, every_s))
    try:
        yield
    finally:
        moving.cancel()
        await asyncio.gather(moving, return_exceptions=True)


async def _move_for_ever(data: Path, every_s: float) -> None:
    last_complaint = ""
    while True:
        await asyncio.sleep(every_s)
        try:
            if not await asyncio.to_thread(_may_have_work, data):
                continue
            complaint = await move_to_lake(data, min(every_s, LONGEST_QUIET_S))
        except OSError as error:
            complaint = str(error)
        if complaint and complaint != last_complaint:
            logger.warning("Moving episodes to the lake: %s", complaint)
        last_complaint = complaint


def _may_have_work(data: Path) -> bool:
    return any(not (data / "episodes" / path.stem).exists() for path in Journal(data).files())


async def move_to_lake(data: Path, quiet_s: float) -> str:
    """Gives what it had to say. It may be killed at any point."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "envserver.lake.upkeep", data, str(quiet_s)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,  # or Ctrl-C would give a traceback
    )
    try:
        _, said = await asyncio.to_thread(process.communicate)
    finally:
        process.kill()
        process.wait()
    return said.decode(errors="replace").strip()[-2000:]
