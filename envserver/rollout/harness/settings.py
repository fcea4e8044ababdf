"""What a trainer says of its harness sessions. It is pickled, and needs no OpenEnv until used."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.limits import Limits
from envserver.episodes.manager import EpisodeManager, open_manager
from envserver.episodes.rewards import read_reward_settings
from envserver.episodes.users.endpoints import user_model_at
from envserver.lake.location import default_data_folder
from envserver.rollout.harness.definition import Harness
from envserver.tasks.choice import TaskChoice
from envserver.wrappers.host import Host
from envserver_protocol.owners import user_variables


@dataclass(frozen=True)
class SessionSettings:
    environment: str
    url: str
    model: str
    harnesses: Sequence[Harness]
    tasks: TaskChoice
    split: str | None
    limits: Limits
    labels: Mapping[str, object]
    grade_last_message: bool

    @property
    def data(self) -> Path:
        return Path(_variable("DATA") or default_data_folder()).expanduser()

    @property
    def host(self) -> Host:
        return Host(self.data, _variable("BACKEND") or "auto", limits=self.limits)

    def opening(self, loaded: LoadedEnvironment) -> AbstractAsyncContextManager[EpisodeManager]:
        rewards = _variable("REWARDS")
        return open_manager(
            [loaded],
            self.data,
            self.host.backend,
            self.limits,
            rewards=read_reward_settings(Path(rewards) if rewards else None),
            lake=_variable("LAKE"),
            user_model=user_model_at(*user_variables()),
        )


def _variable(name: str) -> str | None:
    return os.environ.get(f"ENVSERVER_{name}") or None
