"""OpenEnv's own server, with a synchronous environment that does nothing. Give it a port."""

import sys
from typing import Any

import uvicorn
from openenv.core.env_server import create_fastapi_app
from openenv.core.env_server.interfaces import Environment
from openenv.core.env_server.types import Action, Observation, State


class Idle(Environment):  # type: ignore[misc]
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed: int | None = None, episode_id: str | None = None) -> Any:
        return Observation()

    def step(self, action: Any) -> Any:
        return Observation()

    @property
    def state(self) -> Any:
        return State()


app = create_fastapi_app(Idle, Action, Observation, max_concurrent_envs=1024)
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
