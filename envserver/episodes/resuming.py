"""Takes up an episode that lies on disk, or that has ended."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes import recovery
from envserver.episodes.berth import Berth
from envserver.episodes.choosing import task_of
from envserver.episodes.episode import Episode
from envserver.episodes.errors import ExpiredError
from envserver.episodes.homes import Home
from envserver.episodes.resources import Resources
from envserver.journal import Trajectory, UnknownTrajectoryError


class Resumer:
    def __init__(
        self, homes: Path, resources: Resources, on_end: Callable[[Episode], None]
    ) -> None:
        self._homes = homes
        self._resources = resources
        self._on_end = on_end

    def take_up(self, loaded: LoadedEnvironment, trajectory_id: str) -> Episode:
        """Raises BlockingIOError while another has its home."""
        try:
            home = Home.claim(self._homes / trajectory_id)
        except FileNotFoundError:
            journal, count = self._resources.journal, self._resources.tally.count
            try:
                trajectory = recovery.read_ended(journal, trajectory_id, count)
            except UnknownTrajectoryError:
                raise ExpiredError("The episode has been deleted. Start another.") from None
            return self._ended_episode(loaded, trajectory)
        try:
            trajectory = recovery.settle(self._resources.journal, home, self._resources.tally.count)
            if trajectory.end is None:
                task = task_of(loaded, trajectory.start)
                self._resources.systems.require_able_to_continue(task, trajectory.start)
                home.write_lease(None)
        except BaseException:
            home.let_go()
            raise
        if trajectory.end is not None:
            self._resources.background.start(asyncio.to_thread(home.remove))
            return self._ended_episode(loaded, trajectory)
        self._resources.tally.resumes += 1
        berth = Berth(loaded, task, trajectory.start, home, self._resources)
        berth.replays = trajectory.needs_replay
        return self._episode(loaded, trajectory, berth)

    def _ended_episode(self, loaded: LoadedEnvironment, trajectory: Trajectory) -> Episode:
        assert trajectory.end is not None
        if trajectory.end.expired:
            raise ExpiredError(f"The episode has expired. {trajectory.end.reason} Start another.")
        return self._episode(loaded, trajectory, None)

    def _episode(
        self, loaded: LoadedEnvironment, trajectory: Trajectory, berth: Berth | None
    ) -> Episode:
        log = self._resources.journal.reopen(trajectory.start.trajectory_id)
        episode = Episode(loaded, trajectory, log, berth, self._resources, self._on_end)
        episode.resumable = True
        return episode
