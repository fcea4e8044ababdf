"""What a trainer says of its harness sessions. It is pickled, and needs no OpenEnv until used."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.limits import Limits
from envserver.episodes.manager import EpisodeManager, open_manager
from envserver.episodes.rewards import read_reward_settings
from envserver.lake.location import default_data_folder
from envserver.rollout.harness.definition import Harness, load_harnesses
from envserver.tasks.choice import TaskChoice
from envserver_client.extras import require
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems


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

    def __call__(self, sampling: Mapping[str, object] | None = None) -> Any:
        from envserver.rollout.harness.sessions import SessionFactory

        return SessionFactory(self, sampling or {})

    def opening(self, loaded: LoadedEnvironment) -> AbstractAsyncContextManager[EpisodeManager]:
        data, backend, rewards = map(_variable, ("DATA", "BACKEND", "REWARDS"))
        return open_manager(
            [loaded],
            Path(data or default_data_folder()).expanduser(),
            backend or "auto",
            self.limits,
            rewards=read_reward_settings(Path(rewards) if rewards else None),
            lake=_variable("LAKE"),
        )


def harness_sessions(
    environment: str,
    url: str,
    model: str,
    harness: str | Sequence[str],
    *,
    command: str | None = None,
    tasks: str | os.PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
    holdout: float = 0.0,
    split: str | None = None,
    limits: Mapping[str, float] | None = None,
    labels: Mapping[str, object] | None = None,
    grade_last_message: bool = True,
) -> SessionSettings:
    """The `harness_session_factory` of TRL's `HarnessAsyncGRPOTrainer`.

    Args:
        url, model: The trainer's vLLM server, and the name under which that serves the model.
        harness, command: As for `envserver run`. Of several, each group draws one.
        tasks, columns, holdout: A task file, as `trl.dataset` was given it.
        split: As for `trl.dataset`: by default the first that has tasks.
        limits: By name, such as `{"episode_s": 600}`.
        grade_last_message: Whether the model's last message, if plain text, is the answer.
    """
    require("openenv", "openenv")
    harnesses = load_harnesses([harness] if isinstance(harness, str) else harness, command)
    choice = TaskChoice(os.fspath(tasks) if tasks else None, columns or {}, holdout)
    try:
        bounds = Limits.model_validate(limits or {})
    except ValidationError as error:
        raise EnvserverError(f"Bad limit. {describe_problems(error.errors())}.") from error
    return SessionSettings(
        environment, url, model, harnesses, choice, split, bounds, labels or {}, grade_last_message
    )


def _variable(name: str) -> str | None:
    return os.environ.get(f"ENVSERVER_{name}") or None
