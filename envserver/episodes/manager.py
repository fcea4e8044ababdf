"""The episodes of one process: opens them, resumes them, and parks or ends those that are left."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from envserver.environment.errors import SetupError
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.background import Background
from envserver.episodes.episode import Episode
from envserver.episodes.errors import UnavailableError
from envserver.episodes.host.archiving import keep_moving_to_lake, move_to_lake
from envserver.episodes.host.counters import Counters
from envserver.episodes.host.data_folder import image_store, prepare_data_folder
from envserver.episodes.host.disk import HostDisk
from envserver.episodes.host.open_files import allow_many_open_files
from envserver.episodes.limits import Limits
from envserver.episodes.membership import Membership
from envserver.episodes.provisioning.capacity import Capacity
from envserver.episodes.provisioning.graders import Graders
from envserver.episodes.provisioning.sandbox_specs import SandboxSpecs
from envserver.episodes.provisioning.sandboxes import Sandboxes
from envserver.episodes.provisioning.shared import SharedObjects
from envserver.episodes.recovery import cleanup
from envserver.episodes.recovery.keys import Keys, digest_of
from envserver.episodes.recovery.layers import Layers
from envserver.episodes.recovery.manifests import LayerChecks
from envserver.episodes.recovery.snapshots import Snapshots
from envserver.episodes.resuming import Resumer
from envserver.episodes.rewards import PLAIN, RewardSettings
from envserver.episodes.services import Services
from envserver.episodes.starting import Opener
from envserver.journal.records import End
from envserver.lake.location import lake_of, normalised, open_journal, settle_on
from envserver.protocol.requests import Reset
from envserver.replication.replica import Replica
from envserver.replication.replicator import StoreReplicator
from envserver.replication.writer import ReplicaWriter
from envserver.sandbox import Backend, SandboxSpec
from envserver.sandbox.backends import open_backend
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.own_cgroups import usable_cpus

# When the server stops, a running step gets this long before it is interrupted.
DRAIN_S = 5
# A neighbour that is only looking at a directory, or parking it, soon lets go.
CLAIM_WITHIN_S = 2
LONGEST_TICK_S = 0.5
LONGEST_SWEEP_S = 30

logger = logging.getLogger(__name__)


class EpisodeManager:
    def __init__(
        self,
        backend: Backend,
        data: Path,
        limits: Limits,
        images: ImageStore,
        image: str | None,
        rewards: RewardSettings,
        member: Membership | None,
        store: str | None,
    ) -> None:
        self.member = member
        self.mark = f"{member.id}." if member else ""
        """What its secrets begin with, so that a gateway can tell whose they are."""
        self.backend = backend
        self.data = data
        self.limits = limits
        self.default_image = image
        self.journal = open_journal(data)
        self.keys = Keys(data / "keys")
        self.graders = Graders(usable_cpus())
        self.background = Background()
        self.counters = Counters()
        layers = Layers(data / "layers")
        systems = SandboxSpecs(backend, limits, images, image)
        sandboxes = Sandboxes(backend, limits, self.background, systems)
        self.services = Services(
            limits,
            rewards,
            self.journal,
            systems,
            sandboxes,
            SharedObjects(sandboxes),
            HostDisk(backend.folder, backend.other_folders),
            layers,
            LayerChecks(),
            Snapshots(data / "snapshots", layers, backend, limits, self.mark),
            Capacity(limits.max_episodes, limits.wait_s),
            self.graders,
            self.counters,
            self.background,
        )
        self._directories = data / "episodes"
        self.opener = Opener(self._directories, self.services, self._on_end)
        self._resumer = Resumer(self._directories, self.services, self._on_end)
        self.replicator = None
        if member and store:
            self.replicator = StoreReplicator(store, member, self._directories, self.services)
        self.is_draining = False
        """Then it takes no new episode, and with a store it hands over those that it has."""
        self._releasing: set[Episode] = set()
        self._live: dict[str, Episode] = {}
        self._detached: dict[Episode, float] = {}
        """Since when, the longest first."""
        self._just_ended: deque[str] = deque(maxlen=1024)
        """Their files may not have been deleted yet."""
        self._on_disk = 0
        """Episodes that no server has, as of the last sweep."""
        self._is_closing = False
        self.keeps_resumable = True
        """Turn it off if nobody can come back for an episode once this process has stopped."""
        self.unready: dict[str, str] = {}
        """Why some of several environments could not run at the start. Their resets say it too."""

    @property
    def room(self) -> int:
        """An episode that nobody plays gives up its place as soon as a reset waits for one."""
        awake = (each for each in self._detached if each.runner and each.runner.live)
        idle = sum(not (each.is_busy or each.awaits_grade) for each in awake)
        return self.services.capacity.free + idle

    @property
    def is_drained(self) -> bool:
        is_starting_one = self.services.capacity.free < self.limits.max_episodes
        keeps_some = self._live or self._releasing or (self._on_disk and self.replicator is None)
        return self.is_draining and not (is_starting_one or keeps_some)

    async def prepare(self, loaded: LoadedEnvironment) -> None:
        """Do now what its first reset would have to wait for. Raises ImageError or SetupError."""
        await self.services.sandbox_specs.packages_for(loaded)
        await self.services.shares.of(loaded)

    async def open_episode(self, loaded: LoadedEnvironment, reset: Reset) -> Episode:
        """Raises what `Opener.open` does."""
        episode = await self.opener.open(loaded, reset)
        self._live[episode.start.trajectory_id] = episode
        episode.clock.run()
        return episode

    def make_resumable(self, episode: Episode, key: str) -> None:
        """Raises FileExistsError if another episode has the key."""
        if episode.runner is not None and not episode.resumable:
            episode.runner.directory.write_lease(None)
        self.keys.add(key, episode.start.trajectory_id)
        if self.replicator and episode.writer is None and episode.end is None:
            self._guard(episode, self.replicator.registry.enter(episode.start))
        if episode.writer is not None:
            episode.writer.replica.add_key(digest_of(key))
        episode.resumable = True

    async def resume(self, loaded: LoadedEnvironment, trajectory_id: str) -> Episode:
        """Here, parked or ended. Attach to it at once. Raises ExpiredError or ResumeError."""
        deadline = time.monotonic() + CLAIM_WITHIN_S
        while trajectory_id not in self._live:
            try:
                return await self._bring_and_take_up(loaded, trajectory_id)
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
        if episode.end is None and not episode.is_released:
            self._detached[episode] = time.monotonic()

    def live_episode(self, trajectory_id: str) -> Episode | None:
        return self._live.get(trajectory_id)

    def is_open(self, trajectory_id: str) -> bool:
        on_disk = (
            trajectory_id not in self._just_ended and (self._directories / trajectory_id).exists()
        )
        return trajectory_id in self._live or on_disk

    def stats(self) -> dict[str, object]:
        awake = sum(bool(each.runner and each.runner.live) for each in self._live.values())
        return {
            "episodes": len(self._live),
            "parked": len(self._live) - awake + self._on_disk,
            "sandboxes": len(self.services.sandboxes),
            "warm": self.services.sandboxes.warm,
            "shared": self.services.sandboxes.shared_count,
            "queued": self.services.capacity.queued,
            "awaiting_grader": self.graders.waiting,
            "max_episodes": self.limits.max_episodes,
            "ended": dict(self.counters.ended),
            "backend": self.backend.name,
        }

    async def sweep(self, *, thorough: bool = False) -> None:
        """Clean up after dead servers, and after leases and snapshots that have expired."""
        loop = asyncio.get_running_loop()

        def count(end: End, trajectory_id: str) -> None:
            loop.call_soon_threadsafe(self.counters.count, end, trajectory_id)

        arguments = (self.journal, self._directories, set(self._live), count, thorough)
        self._on_disk = await asyncio.to_thread(cleanup.sweep, *arguments)
        await asyncio.to_thread(self.services.snapshots.remove_expired)
        await asyncio.to_thread(self.keys.forget_old, self.limits.key_s, self.is_open)
        await self.services.sandboxes.tidy()
        self.services.host_disk.renew_reserve()
        if self.replicator:
            await self.replicator.cleaner.tidy(self._live)

    async def keep_house(self) -> None:
        shortest_s = min(self.limits.lease_s, self.limits.park_s, self.limits.snapshot_s)
        sweep_every_s = min(shortest_s / 2, LONGEST_SWEEP_S)
        sweeping, next_sweep = None, time.monotonic() + sweep_every_s
        while True:
            await asyncio.sleep(min(shortest_s / 4, LONGEST_TICK_S))
            self._tend()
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
        try:
            await self.services.shares.close()
        finally:
            self.services.host_disk.release_reserve()
            await asyncio.gather(
                self.services.sandboxes.close(), self.services.sandbox_specs.close()
            )

    def _tend(self) -> None:
        now, limits = time.monotonic(), self.limits
        freeing = sum(bool(each.runner and each.runner.has_slot) for each in self._releasing)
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
                    wanted_slots -= bool(episode.runner and episode.runner.has_slot)
                    self._release(episode, 0)
                elif now - max(since, episode.last_used) > limits.park_s:
                    self.background.start(self._release_if_quiet(episode))
        for episode in self._live.values():
            if episode.is_busy:
                continue
            if self.replicator:
                self.replicator.checkpoint_if_due(episode)
            if episode.awaits_grade:  # it has found no place to wake in so far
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

    async def _bring_and_take_up(self, loaded: LoadedEnvironment, trajectory_id: str) -> Episode:
        if self._is_closing or (self.is_draining and self.replicator):
            raise UnavailableError("The server is stopping. Resume the episode once it is back.")
        if self.replicator is None:
            return self._keep(self._resumer.take_up(loaded, trajectory_id))
        async with self.replicator.registry.turn_for(trajectory_id):
            if trajectory_id in self._live:
                return self._live[trajectory_id]
            replica = await self.replicator.bring(loaded, trajectory_id)
            episode = self._resumer.take_up(loaded, trajectory_id)
            if replica is not None:
                self._guard(episode, replica)
            return self._keep(episode)

    def _keep(self, episode: Episode) -> Episode:
        if episode.end is None:
            self._live[episode.start.trajectory_id] = episode
            self._detached[episode] = time.monotonic()
            self._on_disk = max(self._on_disk - 1, 0)
        return episode

    def _guard(self, episode: Episode, replica: Replica) -> None:
        def on_moved() -> None:
            episode.give_up()
            self._live.pop(episode.start.trajectory_id, None)
            self._detached.pop(episode, None)

        assert self.replicator is not None
        episode.writer = ReplicaWriter(self.replicator.registry, replica, on_moved)

    def _on_end(self, episode: Episode) -> None:
        assert episode.end is not None
        self._live.pop(episode.start.trajectory_id, None)
        self._just_ended.append(episode.start.trajectory_id)
        self._detached.pop(episode, None)
        self.counters.count(episode.end, episode.start.trajectory_id)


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
    store: str | None = None,
) -> AsyncIterator[EpisodeManager]:
    """On leaving, every episode has ended or lies on disk, and every sandbox has gone.

    `image` is for the tasks that name none. `images` is the store, if not the data folder's own.
    Without `fetch_packages`, an environment's sandbox packages wait for its first reset.
    `lake` is where the data folder's finished episodes go from now on.
    A member serves behind a gateway, and may keep its episodes in a fleet's `store`.
    """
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
        slots = [lake_of(data), *([normalised(store)] if store else [])]
        secrets += filter(Path.is_absolute, map(Path, slots))  # unless it is a bucket
        system = SandboxSpec(own_images.use(image) if image else None)
        backend = await open_backend(backend_name, data / "sandboxes", own_images, secrets, system)
        stack.callback(backend.close)
        member = Membership(data) if as_member else None
        manager = EpisodeManager(backend, data, limits, own_images, image, rewards, member, store)
        if as_member and lake:  # its machine may be about to go
            stack.push_async_callback(move_to_lake, data, 0)
        stack.push_async_callback(manager.close)
        if manager.replicator:
            await manager.replicator.registry.require_working_store()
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
        stack.callback(asyncio.create_task(manager.services.host_disk.keep_watch()).cancel)
        stack.callback(asyncio.create_task(manager.keep_house()).cancel)
        await stack.enter_async_context(keep_moving_to_lake(data, limits.lake_s))
        yield manager
