"""Plays a list of tasks with one policy, many episodes at a time."""

import asyncio
import contextlib
import hashlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic_core import to_json

from envserver.rollout.policy import PassingError, Policy, Rollout
from envserver.rollout.pool import map_concurrently
from envserver.rollout.progress import Progress
from envserver.rollout.selection import Selection
from envserver_client import AsyncEnv, CapacityError, EpisodeLostError


@dataclass(frozen=True)
class Run:
    connect: Callable[[], AsyncEnv]
    policy: Policy
    tasks: Sequence[tuple[str, str]]
    """The id and the prompt of each."""
    selection: Selection
    group: int
    concurrency: int
    retries: int

    @cached_property
    def fingerprint(self) -> str:
        settings = [self.policy.labels, self.tasks, self.selection, self.group]
        return hashlib.sha256(to_json(settings)).hexdigest()[:16]

    async def groups(self, progress: Progress | None = None) -> AsyncGenerator[list[Rollout]]:
        """Each task's rollouts, once all have ended. A slow episode holds up only its group."""
        # Bounded, so that playing pauses while the consumer is busy.
        finished: asyncio.Queue[list[Rollout]] = asyncio.Queue(self.concurrency)
        partial: defaultdict[int, list[Rollout]] = defaultdict(list)

        async def fill(slot: int) -> None:
            number = slot // self.group
            rollout = progress.done.pop(slot, None) if progress else None
            if rollout is None:
                rollout = await self._play_with_retries(number)
                if progress and rollout.reward is not None:
                    progress.add(slot, rollout)
            partial[number].append(rollout)
            if len(partial[number]) == self.group:
                await finished.put(partial.pop(number))

        slots = range(len(self.tasks) * self.group)
        playing = asyncio.create_task(map_concurrently(fill, slots, self.concurrency))
        try:
            for _ in self.tasks:
                yield await _next_unless_failed(finished, playing)
        finally:
            playing.cancel()
            await asyncio.gather(playing, return_exceptions=True)
            await self.policy.close()

    async def _play_with_retries(self, number: int) -> Rollout:
        for attempt in range(1, self.retries + 2):
            rollout = Rollout(task_id=self.tasks[number][0], seed=self.selection.seed)
            labels = {"run": self.fingerprint, "group": number, "attempt": attempt}
            try:
                async with self.connect() as env:
                    await self._play(env, rollout, {**self.policy.labels, **labels})
            except (EpisodeLostError, PassingError) as error:
                rollout.status, rollout.reward, rollout.explanation = "error", None, str(error)
            if rollout.reward is not None:
                break
        return rollout

    async def _play(self, env: AsyncEnv, rollout: Rollout, labels: dict[str, object]) -> None:
        chosen = {"task_id": rollout.task_id, "split": self.selection.split}
        start = None
        while start is None:
            # The server has made it wait its turn, and our own episodes may be the ones ahead.
            with contextlib.suppress(CapacityError):
                start = await env.reset(
                    seed=rollout.seed, level=self.selection.level, labels=labels, **chosen
                )
            await asyncio.sleep(0 if start else 1)
        rollout.trajectory_id = start.metadata.get("trajectory_id")
        await self.policy.play(env, start.text, rollout)
        if rollout.status == "running":
            rollout.count(await env.finish())


async def _next_unless_failed(
    finished: asyncio.Queue[list[Rollout]], playing: asyncio.Task[list[None]]
) -> list[Rollout]:
    getting = asyncio.create_task(finished.get())
    try:
        await asyncio.wait([getting, playing], return_when=asyncio.FIRST_COMPLETED)
        if not getting.done():
            playing.result()
        return await getting
    finally:
        getting.cancel()
