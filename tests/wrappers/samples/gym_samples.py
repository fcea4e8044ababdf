"""Gymnasium environments for the tests to wrap. They run only in sandboxes."""

import os
import threading
import uuid
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

print("What a module prints disturbs nothing.")


class Panel(gymnasium.Env):
    """Set the controls.

    ## Arguments
    For programmers.
    """

    action_space = spaces.Dict(
        lever=spaces.Discrete(3, start=-1),
        dials=spaces.Box(np.float32([0, -1]), np.float32([1, 5])),
        keys=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 4])]),
        **{"from": spaces.Text(5)},
    )
    observation_space = spaces.Dict(last=action_space, screen=spaces.Box(0, 255, (32, 40, 3), "u1"))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.action_space.seed(seed)
        return self._seen(self.action_space.sample()), {"answer": "canary"}

    def step(self, action):
        assert action in self.action_space
        return self._seen(action), action["dials"][1], False, False, {"answer": "canary"}

    def _seen(self, action):
        return {"last": action, "screen": np.full((32, 40, 3), (1, 2, 3), "u1")}


class Moody(gymnasium.Env):
    """Each text is a way to behave. `options` choose a step at which it breaks by itself."""

    action_space = observation_space = spaces.Text(40)

    def __init__(self, unrepeatable=False):
        self._name = uuid.uuid4().hex if unrepeatable else "ready"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps, self._breaks_at = 0, (options or {}).get("breaks_at")
        self._only = (options or {}).get("only")
        return self._name, {}

    def step(self, action):
        self._steps += 1
        if self._steps == self._breaks_at:
            raise RuntimeError("the simulator is down")
        if action == "boom" or self._only not in (None, action):
            raise ValueError(f"cannot do {action}")
        if action == "exit":
            os._exit(3)
        if action == "hang":
            threading.Event().wait()
        if action == "write":
            Path("note").write_text("kept")
        reward = {"nan": float("nan"), "vast": 1e308, "lose": -1, "jackpot": 50}.get(action, 1)
        return f"step{self._steps}note{Path('note').exists()}", reward, action == "stop", False, {}


class Password(gymnasium.Env):
    """Raises the same error for every text but its seed."""

    action_space = observation_space = spaces.Text(40)

    def reset(self, *, seed=None, options=None):
        self._word = f"word{seed}"
        return self._word, {}

    def step(self, action):
        assert action == self._word
        return self._word, 1, False, False, {}


class Toll(gymnasium.Env):
    """Pays twice, and then takes some of it back."""

    action_space = observation_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self._rewards = [-1, 1, 1]
        return 0, {}

    def step(self, action):
        return 0, self._rewards.pop(), not self._rewards, False, {}


gymnasium.register("Password-v0", Password)
gymnasium.register("Toll-v0", Toll)
gymnasium.register("Panel-v0", Panel, max_episode_steps=2)
gymnasium.register("Moody-v0", Moody)
