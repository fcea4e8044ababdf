"""OpenEnv environments for the tests to wrap. They run only in sandboxes."""

import enum
import random

from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State
from openenv.core.env_server.mcp_environment import MCPEnvironment
from pydantic import BaseModel, Field


class Side(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


class Stake(BaseModel):
    coins: int = Field(ge=1, le=3)


class Bet(Action):
    """Bet on a side."""

    side: Side
    stake: Stake = Field(default_factory=lambda: Stake(coins=1))


class Unused(Action):
    pass


class Table(Observation):
    came: str | None
    rounds: int


class Betting(Environment):
    """Guess the side, twice."""

    state = State()

    def reset(self):
        self._rounds = 2
        return Table(came=None, rounds=2, metadata={"answer": "canary"})

    def step(self, action: Bet):
        came, self._rounds = random.choice(["left", "right"]), self._rounds - 1
        reward = action.stake.coins * (1 if came == action.side.value else -1)
        return Table(came=came, rounds=self._rounds, reward=reward, done=not self._rounds)


class Unclear(Betting):
    def step(self, action):
        return super().step(action)


class Quiz(MCPEnvironment):
    state = State()

    def __init__(self):
        server = FastMCP("quiz")

        @server.tool
        def add(a: int, b: int = 0) -> int:
            """Add two numbers."""
            return a + b

        @server.tool
        def submit(total: int) -> str:
            """Give the total."""
            self._given = total
            return "Noted."

        super().__init__(server)

    def reset(self, seed=None, **options):
        self._given, self._total = None, seed + 2
        return Observation(metadata={"question": f"What is {seed} + 2?"})

    def step(self, action, **options):
        observation = super().step(action, **options)
        if getattr(self, "_given", None) is not None:
            observation.done, observation.reward = True, self._given == self._total
        return observation

    def _step_impl(self, action, **options):
        raise NotImplementedError
