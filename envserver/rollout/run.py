"""Plays a list of tasks with one policy, many episodes at a time."""

import asyncio
import functools
import hashlib
import logging
import random
import secrets
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from envserver.episodes.rewards import JUDGE_FAILED
from envserver.episodes.users.endpoints import USER_FAILED
from envserver.llm.errors import PassingError
from envserver.rollout.plans import Plan
from envserver.rollout.policy import Memory, Policy, Rollout
from envserver.rollout.pool import map_concurrently
from envserver.rollout.progress import Progress
from envserver.rollout.selection import Selection
from envserver_client import AsyncEnv, CapacityError, EpisodeLostError, StepResult
from envserver_client.large_splits import NONE_USABLE
from envserver_protocol.errors import EnvserverError

# So many in a row mean that something is down, and the rest of the run would be wasted too.
FAILURES_TO_STOP = 8
_SKIPPED = "Rows that are left out or broken were skipped (%d). `envserver tasks` says why."

logger = logging.getLogger(__name__)


@dataclass
class Run:
    connect: Callable[[], AsyncEnv]
    policy: Policy
    plan: Plan
    selection: Selection
    group: int
    concurrency: int
    retries: int
    grading: object
    """What else decides the rewards: the environment, its tests and limits, or its server."""
    vary_tools: bool = False
    name: str | None = None
    _id: str = field(default_factory=lambda: secrets.token_hex(6))
    _failures_in_a_row: int = 0
    _has_warned: bool = False

    @functools.cached_property
    def fingerprint(self) -> str:
        settings = [self.policy.labels, self.plan, self.selection, self.group, self.grading]
        settings += ["vary_tools"] * self.vary_tools
        # Two checkpoints behind one address may differ only in the names of their runs.
        settings += [{"name": self.name}] * bool(self.name)
        # Which tasks are skipped as broken may change while it is interrupted.
        described = to_json(settings, bytes_mode="hex", exclude={1: {"numbers", "large"}})
        return hashlib.sha256(described).hexdigest()[:16]

    def label(self, progress: Progress | None) -> str:
        """What the lake knows it by. A continued run keeps the id that it began with."""
        return self.name or (progress.run if progress else self._id)

    async def groups(self, progress: Progress | None = None) -> AsyncGenerator[list[Rollout]]:
        """Each task's rollouts, once all have ended. A slow episode holds up only its group."""
        # Bounded, so that playing pauses while the consumer is busy.
        finished: asyncio.Queue[list[Rollout]] = asyncio.Queue(self.concurrency)
        partial: defaultdict[int, list[Rollout | None]] = defaultdict(list)
        started: dict[int, asyncio.Task[tuple[str, int] | None]] = {}
        numbers = self.plan.numbers

        async def fill(position: int) -> None:
            number = numbers[position // self.group]
            slot = number * self.group + position % self.group
            rollout = progress.done.pop(slot, None) if progress else None
            if rollout is None and number not in started:
                started[number] = asyncio.create_task(self.plan.task_and_seed(number))
            if rollout is None and (chosen := await started[number]):
                rollout = await self._play_with_retries(slot, *chosen, progress)
                if progress and rollout.reward is not None:
                    progress.add_rollout(slot, rollout)
            partial[number].append(rollout)
            if len(partial[number]) == self.group:
                started.pop(number, None)
                if played := [each for each in partial.pop(number) if each is not None]:
                    self.plan.learn(played)
                await finished.put(played)

        positions, skipped = range(len(numbers) * self.group), 0
        playing = asyncio.create_task(map_concurrently(fill, positions, self.concurrency))
        try:
            for _ in numbers:
                if played := await _next_unless_failed(finished, playing):
                    yield played
                skipped += not played
            if skipped:
                if skipped == len(numbers):
                    raise EnvserverError(NONE_USABLE)
                logger.warning(_SKIPPED, skipped)
        finally:
            playing.cancel()
            await asyncio.gather(playing, return_exceptions=True)
            await self.policy.close()

    async def _play_with_retries(
        self, slot: int, task_id: str, seed: int, progress: Progress | None
    ) -> Rollout:
        earlier = progress.replies.pop(slot, {}) if progress else {}
        first = max(earlier, default=1)
        # An attempt that is taken up again may have failed already, so it is not counted.
        for attempt in range(first, first + self.retries + 1 + bool(earlier)):
            rollout = Rollout(task_id=task_id, seed=seed)
            if self.vary_tools:  # a group shares its variety, so that its rewards compare
                rollout.variety = random.Random(f"{rollout.seed} {rollout.task_id}").getrandbits(31)
            memory, key = Memory(), None
            if progress is not None:
                keep = functools.partial(progress.add_reply, slot, attempt)
                memory, key = (
                    Memory(earlier.get(attempt, []), keep),
                    progress.resume_key(slot, attempt),
                )
                if attempt not in earlier:
                    keep(None)
            labels = {
                **self.policy.labels,
                "run": self.label(progress),
                "group": slot // self.group,
                "attempt": attempt,
            }
            policy_failed = await self._play(rollout, memory, {"labels": labels, "resume_key": key})
            if rollout.reward is not None or rollout.broken_task:
                break
        judge_failed = rollout.reward is None and JUDGE_FAILED in rollout.explanation
        user_failed = rollout.reward is None and USER_FAILED in rollout.explanation
        has_failed = policy_failed or judge_failed or user_failed
        self._failures_in_a_row = (self._failures_in_a_row + 1) * has_failed
        if self._failures_in_a_row >= FAILURES_TO_STOP:
            who = "model" if policy_failed else "judge" if judge_failed else "user model"
            raise EnvserverError(
                f"The run stops, since the {who} keeps failing. {rollout.explanation}"
            )
        return rollout

    async def _play(self, rollout: Rollout, memory: Memory, arguments: dict[str, Any]) -> bool:
        """Says whether the policy failed."""
        try:
            async with self.connect() as env:
                start = await self._start(env, rollout, arguments)
                rollout.trajectory_id = start.metadata.get("trajectory_id")
                if start.done and start.reward is None:
                    rollout.count(start)
                    return False
                try:
                    await self.policy.play(env, start.text, rollout, memory)
                except PassingError:
                    await env.close(abandon=True)
                    raise
                if rollout.status == "running":
                    rollout.count(await env.finish())
        except (EpisodeLostError, PassingError) as error:
            rollout.status, rollout.reward, rollout.explanation = "error", None, str(error)
            return isinstance(error, PassingError)
        return False

    async def _start(
        self, env: AsyncEnv, rollout: Rollout, more: dict[str, Any]
    ) -> StepResult[Any]:
        chosen = {"split": self.selection.split, "level": self.selection.level}
        chosen["variety"] = rollout.variety
        while True:
            try:
                return await env.reset(task_id=rollout.task_id, seed=rollout.seed, **chosen, **more)
            except CapacityError as error:
                # Our own episodes may be the ones ahead of it, so it waits as long as it takes.
                if not self._has_warned:
                    logger.warning("%s The run waits for a slot.", error)
                self._has_warned = True
                await asyncio.sleep(1)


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
