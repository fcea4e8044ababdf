"""Starts a new episode: from nothing, from a snapshot, or from a set-up that its group shares."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from envserver.environment.base import Environment
from envserver.episodes.blame import unscored_ending
from envserver.episodes.episode import Episode
from envserver.episodes.errors import DamagedError, ExpiredError, StartError, StorageError
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.lifecycle import Lifecycle, State
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.services import Services
from envserver.episodes.spec import EpisodeSpec, request_digest
from envserver.journal import EpisodeLog, JournalError, Trajectory
from envserver.journal.records import FORMAT, FORMAT_WITHOUT_USER, Origin, Ready, Start
from envserver.sandbox.limits import MIB
from envserver_protocol.requests import Reset

# A quicker set-up is cheaper to run again than to copy.
WORTH_SHARING_S = 0.2
SHARED_FOR_S = 300
# So that set-ups never take the room that users' own snapshots need.
SHARE_OF_BUDGET = 0.5


class EpisodeStarter:
    def __init__(self, services: Services, on_gone: Callable[[Episode], None]) -> None:
        self._services = services
        self._on_gone = on_gone
        self._set_ups: dict[object, asyncio.Future[str | None]] = {}
        """For each task and seed, the snapshot after its set-up, if it was worth one."""

    async def start(self, spec: EpisodeSpec, reset: Reset) -> Episode:
        """Raises StorageError, CapacityError or StartError."""
        services = self._services
        is_low = services.layers.free_bytes() < services.limits.free_mb * MIB
        if is_low or services.host_disk.is_full:
            raise StorageError(
                f"The server's disk has under {services.limits.free_mb} MiB free (free_mb), or no "
                "free inodes, so no episode can start. Running ones go on."
            )
        lifecycle = Lifecycle(State.QUEUED)
        await services.capacity.take()
        lifecycle.enter(State.STARTING)
        log = runner = None
        try:
            log = services.journal.new_log()
            start = await self._describe(log.trajectory_id, spec, reset)
            steps = spec.parent.steps if spec.parent else []
            trajectory = Trajectory(start=start, steps=steps, labels=start.labels)
            directory = EpisodeDirectory.create(services.directories / log.trajectory_id)
            runner = EpisodeRunner(spec, trajectory, directory, services, has_slot=True)
            log.append(start)
            async with asyncio.timeout(services.limits.episode_s):
                trajectory.ready = await self._prepare(runner, log, start, reset)
        except BaseException as error:
            if runner is None:
                services.capacity.give_back()
            else:
                services.background.start(runner.clear())
            ending = unscored_ending(error)
            services.counters.count(ending)
            if log is not None and services.journal.has(log.trajectory_id):
                with contextlib.suppress(JournalError):
                    log.append(ending)
            if isinstance(error, Exception) and not isinstance(error, DamagedError):
                raise StartError(f"The episode could not start. {ending.reason}") from error
            raise
        lifecycle.enter(State.READY)
        return Episode(trajectory, log, lifecycle, runner, services, self._on_gone)

    async def _prepare(
        self, runner: EpisodeRunner, log: EpisodeLog, start: Start, reset: Reset
    ) -> Ready:
        if reset.snapshot is not None:
            return await self._begin_from(reset.snapshot, runner.spec.parent, runner, log)
        definition = runner.spec.definition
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
        snapshots, journal = self._services.snapshots, self._services.journal
        source = source or journal.read_up_to(snapshots.origin_of(snapshot))
        assert source.ready is not None
        await self._services.layer_checks.require_whole(snapshots.layers_of(snapshot))
        snapshots.fill(runner.directory.folder, snapshot)
        log.append(source.ready)
        await runner.restore(journal.read(log.trajectory_id))
        return source.ready

    async def _describe(self, trajectory_id: str, spec: EpisodeSpec, reset: Reset) -> Start:
        task, parent, sandbox_specs = spec.task, spec.parent, self._services.sandbox_specs
        origin, user_models = None, self._services.user_models
        user_models.require_for(spec.loaded)
        user = user_models.of(spec.loaded)
        user_model = spec.original.start.user_model if spec.original else user and user.model
        if parent is None:
            image, digest = await sandbox_specs.image_for(task)
            packages = await sandbox_specs.packages_for(spec.loaded, task)
        else:
            earlier = parent.start
            image, digest, packages = earlier.image, earlier.image_digest, earlier.packages
            origin = Origin(trajectory_id=earlier.trajectory_id, steps=len(parent.steps))
        return Start(
            format=FORMAT if user_model else FORMAT_WITHOUT_USER,
            trajectory_id=trajectory_id,
            episode_id=reset.episode_id,
            parent=origin,
            request=request_digest(reset),
            environment=spec.loaded.name,
            environment_version=spec.loaded.definition.version,
            task_id=task.id,
            task_version=spec.loaded.catalog.version_of(task),
            split=spec.split,
            level=spec.level,
            seed=spec.seed,
            prompt=task.prompt,
            success_at=spec.success_at,
            backend=self._services.sandboxes.backend.form,
            image=image,
            image_digest=digest,
            packages=packages,
            limits=spec.limits.model_dump(),
            given_limits=spec.server_limits.model_dump(exclude_unset=True),
            rewards=spec.rewards.for_journal(),
            user_model=user_model,
            free_bytes=self._services.host_disk.free_bytes,
            tools=spec.tools,
            variety=spec.variety,
            shown=spec.shown,
            labels=spec.labels,
        )


async def _set_up(runner: EpisodeRunner, log: EpisodeLog) -> Ready:
    ready = await runner.set_up()
    log.append(ready)
    return ready
