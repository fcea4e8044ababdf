"""`harness_sessions`, which can be imported without OpenEnv and gives what can be pickled."""

import functools
import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from envserver.episodes.limits import Limits
from envserver.rollout.harness.definition import load_harnesses
from envserver.rollout.harness.library import SERIES
from envserver.rollout.harness.settings import SessionSettings
from envserver.tasks.choice import TaskChoice
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems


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
    trust_tasks: bool = False,
    split: str | None = None,
    limits: Mapping[str, float] | None = None,
    labels: Mapping[str, object] | None = None,
    grade_last_message: bool = True,
) -> Callable[..., Any]:
    """The `harness_session_factory` of TRL's `HarnessAsyncGRPOTrainer`.

    Args:
        url, model: The trainer's vLLM server, and the name under which that serves the model.
        harness, command: As for `envserver run`. Of several, each group draws one.
        tasks, columns, holdout, trust_tasks: A task file, as `trl.dataset` was given it.
        split: As for `trl.dataset`: by default the first that has tasks.
        limits: By name, such as `{"episode_s": 600}`.
        grade_last_message: Whether the model's last message, if plain text, is the answer.
    """
    # TRL imports the library itself, and must see the same classes, so our own copy will not do.
    if importlib.util.find_spec("openenv") is None:
        raise ModuleNotFoundError(
            "This needs openenv. Beside vLLM, run: pip install fastmcp && "
            f"pip install --no-deps 'openenv=={SERIES}.*'",
            name="openenv",
        )
    harnesses = load_harnesses([harness] if isinstance(harness, str) else harness, command)
    choice = TaskChoice(
        os.fspath(tasks) if tasks else None, columns or {}, holdout, trusted=trust_tasks
    )
    try:
        bounds = Limits.model_validate(limits or {})
    except ValidationError as error:
        raise EnvserverError(f"Bad limit. {describe_problems(error.errors())}.") from error
    settings = SessionSettings(
        environment, url, model, harnesses, choice, split, bounds, labels or {}, grade_last_message
    )
    return functools.partial(_open_factory, settings)


def _open_factory(settings: SessionSettings, sampling: Mapping[str, object] | None = None) -> Any:
    from envserver.rollout.harness.sessions import SessionFactory

    return SessionFactory(settings, sampling or {})
