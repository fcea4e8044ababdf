"""Starts a new episode: from nothing, from a snapshot, or from a set-up that its group shares."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envserver.environment.base import Environment
from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task, success_at, version_of
from envserver.episodes.blame import failure
from envserver.episodes.choosing import choose_task, request_digest, task_of
from envserver.episodes.episode import Episode
from envserver.episodes.errors import (
    DamagedError,
    ExpiredError,
    ResumeError,
    StartError,
    StorageError,
)
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.services import Services
from envserver.journal import EpisodeLog, JournalError, Trajectory
from envserver.journal.errors import DamagedJournalError, UnknownTrajectoryError
from envserver.journal.records import End, Origin, Ready, Start
from envserver.protocol.requests import Reset
from envserver.sandbox.limits import MIB

# A quicker set-up is cheaper to run again than to copy.
WORTH_SHARING_S = 0.2
SHARED_FOR_S = 300
# So that set-ups never take the room that users' own snapshots need.
SHARE_OF_BUDGET = 0.5
INHERITED_LABELS = ("progress", "phase", "system_prompt", "check", "replay_of")


@dataclass(frozen=True)
class Choice:
    task: Task
    seed: int
    parent: Trajectory | None = None
    """For a fork: the episode that it comes from, up to the snapshot."""


class Opener:
    def __init__(
        self, directories: Path, services: Services, on_end: Callable[[Episode], None]
    ) -> None:
        self._directories = directories
        self._services = services
        self._on_end = on_end
        self._set_ups: dict[object, asyncio.Future[str | None]] = {}
        """For each task and seed, the snapshot after its set-up, if it was worth one."""

    def choose(self, loaded: LoadedEnvironment, reset: Reset) -> Choice:
        """Raises UnknownTaskError, ResumeError or ExpiredError."""
        if reset.snapshot is None:
            return Choice(*choose_task(loaded, reset))
        origin = self._services.snapshots.origin_of(reset.snapshot)
        try:
            parent = self._services.journal.read_up_to(origin)
        except (DamagedJournalError, UnknownTrajectoryError) as error:
            raise DamagedError("The snapshot's records") from error
        task = task_of(loaded, parent.start)
        if reset.task_id not in (None, task.id) or reset.seed not in (None, parent.start.seed):
            raise ResumeError(
                f"The snapshot is of the task {task.id!r} with seed {parent.start.seed}."
            )
        if reset.variety not in (None, parent.start.variety):
            raise ResumeError(f"The snapshot's tools are of the variety {parent.start.variety}.")
        self._services.sandbox_specs.require_able_to_continue(task, parent.start)
        return Choice(task, parent.start.seed, parent)

    async def open(self, loaded: LoadedEnvironment, reset: Reset) -> Episode:
        """Also raises LabelError, StorageError, CapacityError or StartError."""
        services = self._services
        choice = self.choose(loaded, reset)
        services.rewards.progress_in(reset.labels)
        is_low = services.layers.free_bytes() < services.limits.free_mb * MIB
        if is_low or services.host_disk.is_full:
            raise StorageError(
                f"The server's disk has under {services.limits.free_mb} MiB free (free_mb), or no "
                "free inodes, so no episode can start. Running ones go on."
            )
        await services.capacity.take()
        log = runner = None
        try:
            log = services.journal.new_log()
            start = await self._describe(log.trajectory_id, loaded, reset, choice)
            directory = EpisodeDirectory.create(self._directories / log.trajectory_id)
            runner = EpisodeRunner(loaded, choice.task, start, directory, services)
            runner.has_slot = True
            log.append(start)
            async with asyncio.timeout(services.limits.episode_s):
                ready = await self._prepare(runner, log, start, reset, choice)
        except BaseException as error:
            if runner is None:
                services.capacity.give_back()
            else:
                services.background.start(runner.clear())
            ending = self._record_failure(log, error)
            if isinstance(error, Exception) and not isinstance(error, DamagedError):
                raise StartError(f"The episode could not start. {ending.reason}") from error
            raise
        steps = choice.parent.steps if choice.parent else []
        trajectory = Trajectory(start=start, ready=ready, steps=steps, labels=start.labels)
        return Episode(loaded, trajectory, log, runner, services, self._on_end)

    async def _prepare(
        self, runner: EpisodeRunner, log: EpisodeLog, start: Start, reset: Reset, choice: Choice
    ) -> Ready:
        if reset.snapshot is not None:
            return await self._begin_from(reset.snapshot, choice.parent, runner, log)
        definition = runner.definition
        # With no seed given, no other episode will have this one's.
        if (
            reset.seed is None
            or definition.setup is Environment.setup
            or definition.restore == "replay"
        ):
            return await _set_up(runner, log)

        key = (definition, start.task_version, start.image_digest, start.seed)
        if key in self._set_ups:
            snapshot = await asyncio.shield(self._set_ups[key])
            with contextlib.suppress(ExpiredError, DamagedError):
                if snapshot is not None:
                    return await self._begin_from(snapshot, None, runner, log)
            return await _set_up(runner, log)
        return await self._set_up_for_all(key, runner, log)

    async def _set_up_for_all(self, key: object, runner: EpisodeRunner, log: EpisodeLog) -> Ready:
        loop = asyncio.get_running_loop()
        self._set_ups[key] = shared = loop.create_future()
        snapshot, started = None, time.monotonic()
        try:
            ready = await _set_up(runner, log)
            if ready.restore == "state" and time.monotonic() - started >= WORTH_SHARING_S:
                origin = Origin(trajectory_id=log.trajectory_id, steps=0)
                with contextlib.suppress(StorageError):  # then each runs its own
                    snapshot = await runner.snapshot(origin, SHARED_FOR_S, SHARE_OF_BUDGET)
            return ready
        finally:
            shared.set_result(snapshot)
            loop.call_later(SHARED_FOR_S if snapshot else 0, self._set_ups.pop, key)

    async def _begin_from(
        self, snapshot: str, source: Trajectory | None, runner: EpisodeRunner, log: EpisodeLog
    ) -> Ready:
        snapshots = self._services.snapshots
        source = source or self._services.journal.read_up_to(snapshots.origin_of(snapshot))
        assert source.ready is not None
        await self._services.layer_checks.require_whole(snapshots.layers_of(snapshot))
        snapshots.fill(runner.directory.folder, snapshot)
        log.append(source.ready)
        await runner.wake()
        return source.ready

    def _record_failure(self, log: EpisodeLog | None, error: BaseException) -> End:
        ending = failure(error)
        self._services.counters.count(ending)
        if log is not None and self._services.journal.has(log.trajectory_id):
            with contextlib.suppress(JournalError):
                log.append(ending)
        return ending

    async def _describe(
        self, trajectory_id: str, loaded: LoadedEnvironment, reset: Reset, choice: Choice
    ) -> Start:
        task, parent, systems = choice.task, choice.parent, self._services.sandbox_specs
        if parent is None:
            image, digest = await systems.image_for(task)
            packages = await systems.packages_for(loaded, task)
        else:
            earlier = parent.start
            image, digest, packages = earlier.image, earlier.image_digest, earlier.packages
        origin = parent and Origin(
            trajectory_id=parent.start.trajectory_id, steps=len(parent.steps)
        )
        split = reset.split or loaded.catalog.split_of(task, reset.level)
        return Start(
            trajectory_id=trajectory_id,
            episode_id=reset.episode_id,
            parent=origin,
            request=request_digest(reset),
            environment=loaded.name,
            environment_version=loaded.definition.version,
            task_id=task.id,
            task_version=version_of(task),
            split=parent.start.split if parent else split,
            level=parent.start.level if parent else task.level or reset.level,
            seed=choice.seed,
            prompt=task.prompt,
            success_at=success_at(task),
            backend=self._services.sandboxes.backend.name,
            image=image,
            image_digest=digest,
            packages=packages,
            limits=self._services.limits.with_requested(task.limits).model_dump(),
            free_bytes=self._services.host_disk.free_bytes,
            **_tools_of(loaded, reset, choice),
            labels=_inherited_labels(parent) | reset.labels,
        )


def _tools_of(loaded: LoadedEnvironment, reset: Reset, choice: Choice) -> dict[str, Any]:
    if choice.parent is not None:
        return {name: getattr(choice.parent.start, name) for name in ("tools", "variety", "shown")}
    if reset.variety is None:
        return {"tools": [tool.description for tool in loaded.tools_for(choice.task).values()]}
    shown = loaded.shown_in(reset.variety, choice.task)
    tools = [loaded.every_tool[each.tool].description for each in shown]
    return {"tools": tools, "variety": reset.variety, "shown": shown}


def _inherited_labels(parent: Trajectory | None) -> dict[str, Any]:
    """A fork's steps so far were paid by its parent's weights, and played for its parent's ends."""
    labels = parent.start.labels if parent else {}
    return {name: labels[name] for name in INHERITED_LABELS if name in labels}


async def _set_up(runner: EpisodeRunner, log: EpisodeLog) -> Ready:
    ready = await runner.set_up()
    log.append(ready)
    return ready
