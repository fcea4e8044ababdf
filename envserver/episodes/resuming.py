"""Takes up an episode that lies on disk, or that has ended."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.choosing import task_of
from envserver.episodes.episode import Episode
from envserver.episodes.errors import ExpiredError
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.recovery import cleanup
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.services import Services
from envserver.journal import Trajectory, UnknownTrajectoryError


class Resumer:
    def __init__(
        self, directories: Path, services: Services, on_end: Callable[[Episode], None]
    ) -> None:
        self._directories = directories
        self._services = services
        self._on_end = on_end

    def take_up(self, loaded: LoadedEnvironment, trajectory_id: str) -> Episode:
        """Raises BlockingIOError while another has its directory."""
        try:
            directory = EpisodeDirectory.claim(self._directories / trajectory_id)
        except FileNotFoundError:
            journal, count = self._services.journal, self._services.counters.count
            try:
                trajectory = cleanup.read_ended(journal, trajectory_id, count)
            except UnknownTrajectoryError:
                raise ExpiredError("The episode has been deleted. Start another.") from None
            return self._ended_episode(loaded, trajectory)
        try:
            trajectory = cleanup.settle(
                self._services.journal, directory, self._services.counters.count
            )
            if trajectory.end is None:
                task = task_of(loaded, trajectory.start)
                self._services.sandbox_specs.require_able_to_continue(task, trajectory.start)
                directory.write_lease(None)
        except BaseException:
            directory.let_go()
            raise
        if trajectory.end is not None:
            self._services.background.start(asyncio.to_thread(directory.remove))
            return self._ended_episode(loaded, trajectory)
        self._services.counters.resumes += 1
        runner = EpisodeRunner(loaded, task, trajectory.start, directory, self._services)
        runner.replays = trajectory.needs_replay
        return self._episode(loaded, trajectory, runner)

    def _ended_episode(self, loaded: LoadedEnvironment, trajectory: Trajectory) -> Episode:
        assert trajectory.end is not None
        if trajectory.end.expired:
            raise ExpiredError(f"The episode has expired. {trajectory.end.reason} Start another.")
        return self._episode(loaded, trajectory, None)

    def _episode(
        self, loaded: LoadedEnvironment, trajectory: Trajectory, runner: EpisodeRunner | None
    ) -> Episode:
        log = self._services.journal.reopen(trajectory.start.trajectory_id)
        episode = Episode(loaded, trajectory, log, runner, self._services, self._on_end)
        episode.resumable = True
        return episode
