"""What both kinds of synthesis work with: sandboxes, the audit, and the folder of results."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from envserver.check.soundness import check_tasks
from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.environment.task import Task
from envserver.episodes.host.data_folder import image_store
from envserver.episodes.limits import Limits
from envserver.episodes.manager import EpisodeManager, open_manager
from envserver.sandbox import Sandbox
from envserver.sandbox.images.store import ImageStore
from envserver.synth.collection import Collection, open_collection
from envserver.synth.folders import NewTask, as_folder
from envserver.tasks.choice import TaskChoice
from envserver.tasks.source import TaskFileError
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems
from envserver_protocol.requests import Reset

PLAYS_HARBOR_FOLDERS = "coding"
AGAINST_FORGERY = "Run the agent's programs in `observe`, and have the verifier only read."

Trial = Callable[[EpisodeManager, LoadedEnvironment, NewTask], Awaitable[None]]
"""Raises RejectedError."""


@dataclass(frozen=True)
class Settings:
    out: Path
    data: Path
    backend: str
    image: str | None
    images: Path | None
    limits: Limits
    repeats: int
    strict: bool = False


class RejectedError(Exception):
    """A candidate makes no sound task. The message says why."""

    def __init__(self, reason: str, trajectory_id: str | None = None) -> None:
        super().__init__(reason)
        self.trajectory_id = trajectory_id


@dataclass(frozen=True)
class Workshop:
    settings: Settings
    manager: EpisodeManager
    collection: Collection
    _loaded: LoadedEnvironment
    _images: ImageStore
    on_accepted: Callable[[], None]
    with_warnings: list[str] = field(default_factory=list)
    """Of the tasks that this run has accepted."""

    @contextlib.asynccontextmanager
    async def sandbox(self, packages: tuple[str, ...] = ()) -> AsyncIterator[Sandbox]:
        """A new one, like those in which a task with these packages is played."""
        services = self.manager.services
        system = await services.sandbox_specs.shared_spec(self._loaded)
        wanting = Task(id="synth", prompt="", packages=packages)
        if layer := await services.sandbox_specs.packages_for(self._loaded, wanting):
            system = replace(system, packages=self._images.use(layer))
        async with services.sandboxes.fresh(system, scratch=False) as sandbox:
            yield sandbox

    @contextlib.contextmanager
    def playable(self, task: NewTask) -> Iterator[LoadedEnvironment]:
        """Raises RejectedError."""
        with self.collection.staged(task.name, as_folder(task, self.settings.image)) as folder:
            try:
                loaded = load_environment(PLAYS_HARBOR_FOLDERS, TaskChoice(str(folder)))
            except TaskFileError as error:
                problem = str(error).replace(f"{folder}/", "")
                raise RejectedError(f"It does not load. {problem}") from error
            yield loaded

    async def audited(self, task: NewTask, first: Trial | None = None) -> NewTask:
        """With the audit in its provenance. Raises RejectedError."""
        self.require_new(task)
        repeats, strict = self.settings.repeats, self.settings.strict
        with self.playable(task) as loaded:
            if first:
                await first(self.manager, loaded, task)
            resets = [Reset(task_id=task.name, seed=0)]
            report = await check_tasks(self.manager, loaded, resets, repeats=repeats, strict=strict)
        (audit,) = report.audits
        if audit.rejection:
            raise RejectedError(audit.rejection.reason, audit.rejection.trajectory_id)
        # Only a task that is labelled `in_process` owns up to a reward that can be forged.
        if audit.paying_cheats and not task.in_process:
            cheat = audit.paying_cheats[0]
            raise RejectedError(f"{cheat.reason} {AGAINST_FORGERY}", cheat.trajectory_id)
        record = {
            "backend": self.manager.backend.name,
            "repeats": repeats,
            "trials": audit.trials,
            "warnings": [warning.reason for warning in audit.warnings],
        }
        provenance = {**task.provenance, "audit": record}
        return replace(task, provenance=provenance, has_warnings=bool(audit.warnings))

    def accept(self, task: NewTask) -> None:
        """Raises RejectedError, if its twin was accepted while it was being audited."""
        self.require_new(task)
        self.collection.accept(task.name, as_folder(task, self.settings.image))
        if task.has_warnings:
            self.with_warnings.append(task.name)
        self.on_accepted()

    def reject(self, task: NewTask, error: RejectedError) -> None:
        provenance = {**task.provenance, "trajectory_id": error.trajectory_id}
        folder = as_folder(task, self.settings.image)
        self.collection.reject(task.name, str(error), provenance, folder)

    def require_new(self, task: NewTask) -> None:
        """Raises RejectedError."""
        twin = self.collection.twin_of(as_folder(task, self.settings.image))
        if twin or (self.collection.folder / task.name).exists():
            raise RejectedError(f"It is a duplicate of {twin or task.name}.")


def checked_packages(names: list[str] | None) -> tuple[str, ...]:
    try:
        return Task(id="synth", prompt="", packages=tuple(names or ())).packages
    except ValidationError as error:
        raise EnvserverError(f"Bad --package. {describe_problems(error.errors())}.") from error


@contextlib.asynccontextmanager
async def open_workshop(
    settings: Settings, on_accepted: Callable[[], None]
) -> AsyncIterator[Workshop]:
    loaded = load_environment(PLAYS_HARBOR_FOLDERS)
    opening = open_manager(
        [loaded], settings.data, settings.backend, settings.limits, settings.image, settings.images
    )
    with open_collection(settings.out) as collection:
        async with opening as manager:
            with contextlib.closing(image_store(manager.data, settings.images)) as images:
                yield Workshop(settings, manager, collection, loaded, images, on_accepted)
