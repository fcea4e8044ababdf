"""Opens episodes within a process's capacity, and sees that each is taken down."""

import asyncio
import contextlib
import hashlib
import logging
import random
import resource
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from pydantic_core import to_json

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task
from envserver.episodes.background import Background
from envserver.episodes.capacity import Capacity
from envserver.episodes.data import prepare_data_folder
from envserver.episodes.episode import Episode
from envserver.episodes.errors import StartError
from envserver.episodes.graders import Graders
from envserver.episodes.journal import Journal, JournalError
from envserver.episodes.journal.records import End, Start
from envserver.episodes.limits import Limits
from envserver.episodes.resources import Resources
from envserver.episodes.sandboxes import Sandboxes
from envserver.episodes.stage import Stage
from envserver.errors import EnvserverError
from envserver.protocol.requests import Reset
from envserver.protocol.text import encodable
from envserver.sandbox import Backend
from envserver.sandbox.backends import open_backend
from envserver.sandbox.own_cgroups import usable_cpus

logger = logging.getLogger(__name__)


class Runtime:
    def __init__(self, backend: Backend, journal: Journal, limits: Limits) -> None:
        self.backend = backend
        self.journal = journal
        self.limits = limits
        self.graders = Graders(usable_cpus())
        self.background = Background()
        self._sandboxes = Sandboxes(backend, limits, self.background)
        self._resources = Resources(limits, journal, self._sandboxes, self.graders, self.background)
        self._capacity = Capacity(limits.max_episodes, limits.wait_s)
        self._live: set[Episode] = set()
        self._ended = dict.fromkeys(("submitted", "truncated", "error", "abandoned"), 0)

    async def open_episode(self, loaded: LoadedEnvironment, reset: Reset) -> Episode:
        """Raises UnknownTaskError, CapacityError or StartError."""
        task, seed = choose_task(loaded, reset)
        await self._capacity.take()
        log = stage = None
        try:
            log = self.journal.new_log()
            start = self._describe(log.trajectory_id, loaded, reset, task, seed)
            log.append(start)
            async with asyncio.timeout(self.limits.episode_s):
                stage = await Stage.build(loaded.definition, task, seed, self._resources)
                await stage.set_up()
        except BaseException as error:
            self.background.start(self._release(stage))
            ending = _failed_start(error)
            self._ended[ending.status] += 1
            if log is not None and not isinstance(error, JournalError):
                with contextlib.suppress(JournalError):
                    log.append(ending)
            if isinstance(error, Exception):
                raise StartError(f"The episode could not start. {ending.reason}") from error
            raise
        episode = Episode(loaded, start, log, stage, self._resources, self._on_end)
        self._live.add(episode)
        return episode

    def stats(self) -> dict[str, object]:
        return {
            "episodes": len(self._live),
            "sandboxes": len(self._sandboxes),
            "queued": self._capacity.queued,
            "awaiting_grader": self.graders.waiting,
            "max_episodes": self.limits.max_episodes,
            "ended": dict(self._ended),
            "backend": self.backend.name,
        }

    async def close(self) -> None:
        for episode in list(self._live):
            self.background.start(episode.abandon("The server stopped."))
        await self.background.drain()

    def _describe(
        self, trajectory_id: str, loaded: LoadedEnvironment, reset: Reset, task: Task, seed: int
    ) -> Start:
        return Start(
            trajectory_id=trajectory_id,
            episode_id=reset.episode_id,
            environment=loaded.name,
            environment_version=loaded.definition.version,
            task_id=task.id,
            task_version=hashlib.sha256(to_json(task, bytes_mode="hex")).hexdigest()[:16],
            split=task.split or reset.split,
            level=task.level or reset.level,
            seed=seed,
            prompt=task.prompt,
            backend=self.backend.name,
            image_digest=self.backend.image_digest,
            limits=self.limits.model_dump(),
            tools=loaded.tool_descriptions,
            labels=reset.labels,
        )

    def _on_end(self, episode: Episode, stage: Stage) -> None:
        self._live.discard(episode)
        self._ended[episode.status] += 1
        self.background.start(self._release(stage))

    async def _release(self, stage: Stage | None) -> None:
        try:
            if stage is not None:
                await stage.take_down()
        finally:
            self._capacity.give_back()


def choose_task(loaded: LoadedEnvironment, reset: Reset) -> tuple[Task, int]:
    """The task and the seed. Raises UnknownTaskError."""
    # Not the module's own generator, which a trainer in this process may have seeded.
    seed = random.SystemRandom().getrandbits(31) if reset.seed is None else reset.seed
    catalog = loaded.catalog
    if reset.task_id is not None:
        return catalog.with_id(reset.task_id, reset.split, reset.level), seed
    if reset.index is not None:
        return catalog.at(reset.index, reset.split, reset.level), seed
    tasks = catalog.tasks(reset.split, reset.level)
    return tasks[seed % len(tasks)], seed


@contextlib.asynccontextmanager
async def open_runtime(
    environments: Sequence[LoadedEnvironment], data: Path, backend_name: str, limits: Limits
) -> AsyncIterator[Runtime]:
    """On leaving, every episode has ended and every sandbox has gone."""
    data = prepare_data_folder(data)
    _allow_many_open_files()
    secrets = [data, *(path for loaded in environments for path in loaded.secrets)]
    backend = await open_backend(backend_name, data / "sandboxes", secrets)
    runtime = Runtime(backend, Journal(data), limits)
    try:
        yield runtime
    finally:
        try:
            await runtime.close()
        finally:
            backend.close()


def _failed_start(error: BaseException) -> End:
    if not isinstance(error, Exception):
        return End(status="abandoned", reason="The reset was cancelled.")
    if isinstance(error, EnvserverError):
        logger.warning("An episode could not start. %s", error)
        return End(status="error", reason=encodable(str(error)))
    logger.error("An episode could not start.", exc_info=error)
    return End(status="error", reason=f"Its setup failed with {type(error).__name__}; see the log.")


def _allow_many_open_files() -> None:
    """Each episode takes a socket to its client and one to its sandbox. Shells allow 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
