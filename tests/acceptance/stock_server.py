"""Two environments written with OpenEnv alone. Serves them on the socket whose number is given."""

import socket
import sys

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import create_fastapi_app
from openenv.core.env_server.interfaces import Environment
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation
from openenv.core.env_server.types import Action, Observation, State


class Move(Action):
    distance: int


class Position(Observation):
    position: int
    goal: int


class Walk(Environment):
    """Starts at the seed, and ends at the goal."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed=0, episode_id=None, goal=10):
        self._state = State(episode_id=episode_id)
        self._position, self._goal = seed, goal
        return Position(position=seed, goal=goal)

    def step(self, action):
        self._state.step_count += 1
        self._position += action.distance
        done = self._position == self._goal
        return Position(
            position=self._position,
            goal=self._goal,
            done=done,
            reward=1.0 if done else -0.25,
            metadata={"moved": action.distance},
        )

    @property
    def state(self):
        return self._state


class Notebook(MCPEnvironment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self):
        self._notes = []
        tools = FastMCP("notebook")

        @tools.tool
        def note(text: str) -> str:
            """Add a note, and read them all."""
            self._notes.append(text)
            return ", ".join(self._notes)

        super().__init__(tools)

    def reset(self, seed=None, episode_id=None):
        self._notes.clear()
        return Observation()

    def _step_impl(self, action, timeout_s=None):
        raise TypeError("This environment has only tools.")

    @property
    def state(self):
        return State()


if __name__ == "__main__":
    # One process serves them all, since importing OpenEnv takes seconds.
    app = FastAPI()
    app.mount("/walk", create_fastapi_app(Walk, Move, Position, max_concurrent_envs=16))
    app.mount("/one-place", create_fastapi_app(Walk, Move, Position))
    app.mount(
        "/notebook",
        create_fastapi_app(Notebook, CallToolAction, CallToolObservation, max_concurrent_envs=16),
    )
    listener = socket.socket(fileno=int(sys.argv[1]))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
