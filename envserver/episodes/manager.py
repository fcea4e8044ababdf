"""The episodes of one process: creates them, resumes them, and parks or ends those that idle."""

import asyncio
import contextlib
import functools
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from envserver.environment.errors import SetupError
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.episode import Episode
from envserver.episodes.errors import DamagedError, ExpiredError, ResumeError, UnavailableError
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.host.archiving import keep_moving_to_lake, move_to_lake
from envserver.episodes.host.data_folder import image_store, prepare_data_folder
from envserver.episodes.host.open_files import allow_many_open_files
from envserver.episodes.lifecycle import Lifecycle, State
from envserver.episodes.limits import Limits
from envserver.episodes.membership import Membership
from envserver.episodes.proving.proofs import Proofs
from envserver.episodes.recovery import cleanup
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.recovery.keys import Keys, digest_of
from envserver.episodes.replicator import Replicator, Store
from envserver.episodes.rewards import PLAIN, RewardSettings
from envserver.episodes.services import Services
from envserver.episodes.spec import (
    EpisodeSpec,
    forked_spec,
    new_spec,
    recorded_spec,
    task_of,
    without_terminals,
)
from envserver.episodes.starting import EpisodeStarter
from envserver.episodes.users.endpoints import UserModels
from envserver.journal import Trajectory
from envserver.journal.errors import DamagedJournalError, UnknownTrajectoryError
from envserver.journal.records import End, Start
from envserver.lake.location import lake_of, settle_on
from envserver.llm.address import ModelAddress
from envserver.sandbox import SandboxSpec
from envserver.sandbox.backends import open_backend
from envserver.storage.locations import normalised
from envserver_protocol.errors import EnvserverError
from envserver_protocol.requests import Reset

# When the server stops, a running step gets this long before it is interrupted.
DRAIN_S = 5
# A neighbour that is only looking at an episode's directory, or parking it, soon unlocks it.
CLAIM_WITHIN_S = 2
LONGEST_TICK_S = 0.5
LONGEST_SWEEP_S = 30


class EpisodeManager:
    def __init__(
        self,
        services: Services,
        data: Path,
        member: Membership | None,
        replicator: Replicator | None,
    ) -> None:
        self.services = services
        self.data = data
        self.member = member
        self.replicator = replicator
        self.limits = services.limits
        self.journal = services.journal
        self.background = services.background
        self.backend = services.sandboxes.backend
        self.keys = Keys(data / "keys")
        self.proofs = Proofs(services, data)
        self.is_draining = False
        """Then it takes no new episode, and with a store it hands over those that it has."""
        self.keeps_resumable = True
        """Turn it off if nobody can come back for an episode once this process has stopped."""
        self.unready: dict[str, str] = {}
        """Why some of several environments could not run at the start. Their resets say it too."""
        self._starter = EpisodeStarter(services, self._forget)
        self._live: dict[str, Episode] = {}
        self._detached: dict[Episode, float] = {}
        """Since when, the longest first."""
        self._releasing: set[Episode] = set()
        self._just_ended: deque[str] = deque(maxlen=1024)
        """Their files may not have been deleted yet."""
        self._on_disk = 0
        """Episodes that no server has, as of the last sweep."""
        self._is_closing = False

    @property
    def room(self) -> int:
        """An episode that nobody plays gives up its slot as soon as a reset waits for one."""
        awake = (each for each in self._detached if each.state is State.READY)
        idle = sum(not (each.is_busy or each.awaits_grade) for each in awake)
        return self.services.capacity.free + idle

    @property
    def is_drained(self) -> bool:
        is_starting_one = self.services.capacity.free < self.limits.max_episodes
        keeps_some = self._live or self._releasing or (self._on_disk and self.replicator is None)
        return self.is_draining and not (is_starting_one or keeps_some)

    async def prepare(self, loaded: LoadedEnvironment) -> None:
        """Do now what its first reset would have to wait for. Raises ImageError or SetupError."""
        self.services.user_models.require_for(loaded)
        await self.services.sandbox_specs.packages_for(loaded)
        await self.services.shared.of(loaded)

    def spec_for(self, loaded: LoadedEnvironment, reset: Reset) -> EpisodeSpec:
        """Checks a reset, and changes nothing. Raises an EnvserverError that says what is wrong."""
        if reset.snapshot is None:
            is_broken = functools.partial(self.proofs.is_broken, loaded)
            spec = new_spec(loaded, reset, self.limits, self.services.rewards, is_broken)
            return spec if self.backend.has_terminals else without_terminals(spec)
        origin = self.services.snapshots.origin_of(reset.snapshot)
        try:
            parent = self.journal.read_up_to(origin)
        except (DamagedJournalError, UnknownTrajectoryError) as error:
            raise DamagedError("The snapshot's records") from error
        return forked_spec(self._spec_to_continue(loaded, parent.start), parent, reset)

    async def start_episode(
        self, spec: EpisodeSpec, reset: Reset, *, trusted: bool = False
    ) -> Episode:
        """A `trusted` one needs no proof. Raises StorageError, CapacityError or StartError."""
        episode = await self._starter.start(spec, reset)
        if not trusted:
            self._prove(spec, episode)
        self._live[episode.start.trajectory_id] = episode
        episode.clock.run()
        return episode

    async def open_episode(
        self, loaded: LoadedEnvironment, reset: Reset, *, trusted: bool = False
    ) -> Episode:
        return await self.start_episode(self.spec_for(loaded, reset), reset, trusted=trusted)

    def make_resumable(self, episode: Episode, key: str) -> None:
        """Raises FileExistsError if another episode has the key."""
        if episode.runner is not None and not episode.resumable:
            episode.runner.directory.write_lease(None)
        self.keys.add(key, episode.start.trajectory_id)
        if self.replicator and episode.replica is None and episode.end is None:
            self.replicator.register(episode)
        if episode.replica is not None:
            episode.replica.add_key(digest_of(key))
        episode.resumable = True

    async def resume(self, loaded: LoadedEnvironment, trajectory_id: str) -> Episode:
        """Here, parked or ended. Attach to it at once. Raises ExpiredError or ResumeError."""
        if loaded.catalog.is_on_demand and trajectory_id not in self._live:
            # So that its row is not parsed on the loop. `_load` says what is wrong.
            with contextlib.suppress(EnvserverError):
                read = self.journal.read
                await asyncio.to_thread(lambda: task_of(loaded, read(trajectory_id).start))
        deadline = time.monotonic() + CLAIM_WITHIN_S
        load = functools.partial(self._load, loaded, trajectory_id)
        while trajectory_id not in self._live:
            if self._is_closing or (self.is_draining and self.replicator):
                raise UnavailableError(
                    "The server is stopping. Resume the episode once it is back."
                )
            try:
                if self.replicator is None:
                    return load()
                async with self.replicator.turn_for(trajectory_id):
                    if trajectory_id not in self._live:
                        return await self.replicator.take_over(loaded, trajectory_id, load)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    message = "Another server on the same data folder has this episode."
                    raise UnavailableError(message) from None
                await asyncio.sleep(0.01)
        return self._live[trajectory_id]

    def attach(self, episode: Episode, holder: object) -> None:
        """The newest holder wins."""
        episode.holder = holder
        self._detached.pop(episode, None)
        if episode.end is None:
            episode.clock.run()

    def detach(self, episode: Episode) -> None:
        """It lives for the lease. A step that is running goes on."""
        episode.holder = None
        if episode.end is None and not episode.has_left:
            self._detached[episode] = time.monotonic()

    def live_episode(self, trajectory_id: str) -> Episode | None:
        return self._live.get(trajectory_id)

    def is_open(self, trajectory_id: str) -> bool:
        if trajectory_id in self._live:
            return True
        directory = self.services.directories / trajectory_id
        return trajectory_id not in self._just_ended and directory.exists()

    def stats(self) -> dict[str, object]:
        services = self.services
        awake = sum(each.state.has_slot for each in self._live.values())
        return {
            "episodes": len(self._live),
            "parked": len(self._live) - awake + self._on_disk,
            "sandboxes": len(services.sandboxes),
            "warm": services.sandboxes.warm,
            "shared": services.sandboxes.shared_count,
            "queued": services.capacity.queued,
            "awaiting_grader": services.graders.waiting,
            "max_episodes": self.limits.max_episodes,
            "ended": dict(services.counters.ended),
            "broken_tasks": self.proofs.found_broken,
            "backend": self.backend.name,
        }

    async def sweep(self, *, thorough: bool = False) -> None:
        """Clean up after dead servers, and after leases and snapshots that have expired."""
        loop, services = asyncio.get_running_loop(), self.services

        def count(end: End, trajectory_id: str) -> None:
            loop.call_soon_threadsafe(services.counters.count, end, trajectory_id)

        arguments = (self.journal, services.directories, set(self._live), count, thorough)
        self._on_disk = await asyncio.to_thread(cleanup.sweep, *arguments)
        await asyncio.to_thread(services.snapshots.remove_expired)
        await asyncio.to_thread(self.keys.forget_old, self.limits.key_s, self.is_open)
        await services.sandboxes.tidy()
        services.host_disk.renew_reserve()
        if self.replicator:
            await self.replicator.clean_up(self._live)

    async def run_housekeeping(self) -> None:
        shortest_s = min(self.limits.lease_s, self.limits.park_s, self.limits.snapshot_s)
        sweep_every_s = min(shortest_s / 2, LONGEST_SWEEP_S)
        sweeping, next_sweep = None, time.monotonic() + sweep_every_s
        while True:
            await asyncio.sleep(min(shortest_s / 4, LONGEST_TICK_S))
            self._check_idle_episodes()
            if time.monotonic() > next_sweep and (sweeping is None or sweeping.done()):
                sweeping = self.background.start(self.sweep())
                next_sweep = time.monotonic() + sweep_every_s

    def drain(self) -> None:
        """Begin to put each episode away: on disk if it can be resumed, or else to its end."""
        self._is_closing = True
        for episode in list(self._live.values()):
            if episode.resumable and self.keeps_resumable:
                self._release(episode, DRAIN_S)
            else:
                self.background.start(episode.abandon("The server stopped."))

    async def close(self) -> None:
        self.drain()
        await self.background.drain()
        await self.proofs.close()
        await self.services.close()

    def _prove(self, spec: EpisodeSpec, episode: Episode) -> None:
        episode.proof = self.proofs.begin(spec, episode.start, lambda: bool(episode.runner))

    def _check_idle_episodes(self) -> None:
        now, limits = time.monotonic(), self.limits
        freeing = sum(each.state.has_slot for each in self._releasing)
        wanted_slots = self.services.capacity.queued - freeing
        if self.replicator and self.is_draining:
            for episode in [each for each in self._live.values() if each.resumable]:
                self._release(episode, patience_s=limits.grading_s)
        # Those that would lose a running job are the last to make way.
        for episode, since in sorted(self._detached.items(), key=lambda each: each[0].has_jobs):
            if episode.awaits_grade:
                continue
            if now - since > limits.lease_s:
                del self._detached[episode]
                self._live.pop(episode.start.trajectory_id, None)
                self.background.start(episode.abandon(cleanup.expired(limits.lease_s)))
            elif not episode.is_busy:
                episode.clock.pause()
                if wanted_slots > 0:
                    wanted_slots -= episode.state.has_slot
                    self._release(episode, 0)
                elif now - max(since, episode.last_used) > limits.park_s:
                    self.background.start(self._release_if_quiet(episode))
        for episode in self._live.values():
            if episode.is_busy:
                continue
            if self.replicator:
                self.replicator.checkpoint_if_due(episode)
            if episode.awaits_grade:  # it has found no slot to wake in so far
                self.background.start(episode.end_when_free())
            elif episode.holder and now - episode.last_used > limits.park_s:
                self.background.start(episode.park_if_quiet())

    async def _release_if_quiet(self, episode: Episode) -> None:
        is_quiet = await episode.is_quiet()
        if is_quiet and episode in self._detached and episode.start.trajectory_id in self._live:
            self._release(episode, 0)

    def _release(self, episode: Episode, patience_s: float) -> None:
        detached_s = time.monotonic() - self._detached.pop(episode, time.monotonic())
        del self._live[episode.start.trajectory_id]
        self._on_disk += 1
        self._releasing.add(episode)
        lease_s = self.limits.lease_s - detached_s
        releasing = self.background.start(episode.release(lease_s, patience_s))
        releasing.add_done_callback(lambda _: self._releasing.discard(episode))

    def _load(self, loaded: LoadedEnvironment, trajectory_id: str) -> Episode:
        """One that lies on disk, or has ended. Raises BlockingIOError while another has it."""
        services = self.services
        try:
            directory = EpisodeDirectory.claim(services.directories / trajectory_id)
        except FileNotFoundError:
            try:
                trajectory = cleanup.read_ended(
                    self.journal, trajectory_id, services.counters.count
                )
            except UnknownTrajectoryError:
                raise ExpiredError("The episode has been deleted. Start another.") from None
            return self._episode_of(trajectory, None)
        try:
            trajectory = cleanup.settle(self.journal, directory, services.counters.count)
            if trajectory.end is None:
                spec = self._spec_to_continue(loaded, trajectory.start)
                directory.write_lease(None)
        except BaseException:
            directory.unlock()
            raise
        if trajectory.end is not None:
            self.background.start(asyncio.to_thread(directory.remove))
            return self._episode_of(trajectory, None)
        episode = self._episode_of(trajectory, EpisodeRunner(spec, trajectory, directory, services))
        self._prove(spec, episode)
        services.counters.resumes += 1
        self._live[trajectory_id], self._detached[episode] = episode, time.monotonic()
        self._on_disk = max(self._on_disk - 1, 0)
        return episode

    def _episode_of(self, trajectory: Trajectory, runner: EpisodeRunner | None) -> Episode:
        if trajectory.end is not None and trajectory.end.expired:
            raise ExpiredError(f"The episode has expired. {trajectory.end.reason} Start another.")
        log = self.journal.reopen(trajectory.start.trajectory_id)
        lifecycle = Lifecycle(State.PARKED if runner else State.ENDED)
        episode = Episode(trajectory, log, lifecycle, runner, self.services, self._forget)
        episode.resumable = True
        return episode

    def _spec_to_continue(self, loaded: LoadedEnvironment, start: Start) -> EpisodeSpec:
        """Raises ResumeError, which leaves the episode as it is."""
        task = task_of(loaded, start)
        try:
            self.services.user_models.require_for(loaded)
        except SetupError as error:
            raise ResumeError(str(error)) from error
        spec = recorded_spec(loaded, task, start, self.limits, self.services.rewards)
        self.services.sandbox_specs.require_able_to_continue(spec, start)
        return spec

    def _forget(self, episode: Episode) -> None:
        """It has ended, or has moved to another node."""
        self._live.pop(episode.start.trajectory_id, None)
        self._detached.pop(episode, None)
        if episode.end is not None:
            self._just_ended.append(episode.start.trajectory_id)
            self.services.counters.count(episode.end, episode.start.trajectory_id)


@contextlib.asynccontextmanager
async def open_manager(
    environments: Sequence[LoadedEnvironment],
    data: Path,
    backend_name: str,
    limits: Limits,
    image: str | None = None,
    images: Path | None = None,
    *,
    fetch_packages: bool = True,
    rewards: RewardSettings = PLAIN,
    lake: str | None = None,
    as_member: bool = False,
    store: Store | None = None,
    user_model: ModelAddress | None = None,
    only_replays: bool = False,
) -> AsyncIterator[EpisodeManager]:
    """On leaving, every episode has ended or lies on disk, and every sandbox has gone.

    `image` is for the tasks that name none. `images` is the store, if not the data folder's own.
    Without `fetch_packages`, an environment's sandbox packages wait for its first reset.
    `lake` is where the data folder's finished episodes go from now on.
    A member serves behind a gateway, and may keep its episodes in a fleet's `store`.
    One that `only_replays` stored episodes can do without a `user_model`.
    """
    user_models = UserModels(user_model, is_optional=only_replays)
    for loaded in environments if fetch_packages else ():  # each was asked for by name
        user_models.require_for(loaded)
    data = prepare_data_folder(data)
    settle_on(data, lake)
    allow_many_open_files()
    async with contextlib.AsyncExitStack() as stack:
        own_images = stack.enter_context(contextlib.closing(image_store(data, images)))
        secrets = [
            data,
            own_images.folder,
            *(path for each in environments for path in each.secrets),
        ]
        locations = [lake_of(data), *([normalised(store.location)] if store else [])]
        secrets += filter(Path.is_absolute, map(Path, locations))  # unless it is a bucket
        default = SandboxSpec(own_images.use(image) if image else None)
        backend = await open_backend(backend_name, data / "sandboxes", own_images, secrets, default)
        stack.callback(backend.close)
        member = Membership(data) if as_member else None
        prefix = member.secret_prefix if member else ""
        services = Services(backend, data, limits, rewards, own_images, image, prefix, user_models)
        replicator = await store.open(member, services) if member and store else None
        manager = EpisodeManager(services, data, member, replicator)
        if as_member and lake:  # its machine may be about to go
            stack.push_async_callback(move_to_lake, data, 0)
        stack.push_async_callback(manager.close)
        for loaded in environments:
            if loaded.definition.sandbox_packages and not fetch_packages:
                continue
            try:
                await manager.prepare(loaded)
            except SetupError as error:
                if len(environments) == 1:
                    raise
                manager.unready[loaded.name] = str(error)
        await manager.sweep(thorough=True)
        stack.callback(asyncio.create_task(services.host_disk.keep_watch()).cancel)
        stack.callback(asyncio.create_task(manager.run_housekeeping()).cancel)
        await stack.enter_async_context(keep_moving_to_lake(data, limits.lake_s))
        yield manager
