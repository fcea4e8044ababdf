"""Runs many jobs, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

Job = TypeVar("Job")
Done = TypeVar("Done")


async def map_concurrently(
    work: Callable[[Job], Awaitable[Done]], jobs: Sequence[Job], at_once: int
) -> list[Done]:
    """Results are in the order of `jobs`. The first error cancels the rest, and is raised."""
    results: dict[int, Done] = {}
    waiting = enumerate(jobs)

    async def worker() -> None:
        for number, job in waiting:
            results[number] = await work(job)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(at_once, len(jobs))):
                workers.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[number] for number in range(len(jobs))]
