"""Plays an environment of Gymnasium's registry."""

import importlib
from typing import Any

import gymnasium
import numpy

from .showing import ACT, description_of, text_of
from .spaces import member_of, plain, schema_of

EXAMPLES = 3


class Adapter:
    def __init__(self, settings: dict[str, Any]) -> None:
        if settings["module"]:
            importlib.import_module(settings["module"])
        self._env = gymnasium.make(settings["target"], **settings["arguments"])
        space = self._env.action_space
        self._is_named = isinstance(space, gymnasium.spaces.Dict)
        self._arguments: Any = space if self._is_named else gymnasium.spaces.Dict(action=space)

    def describe(self) -> dict[str, Any]:
        schema, spec = schema_of(self._arguments), self._env.spec
        self._arguments.seed(0)
        samples = [plain(self._arguments.sample()) for _ in range(EXAMPLES)]
        kinds = {name: each["type"] for name, each in schema["properties"].items()}
        return {
            "text": description_of(type(self._env.unwrapped)),
            "tools": [{"name": ACT, "description": "Take one action.", "input_schema": schema}],
            "examples": [{"tool": ACT, "arguments": each} for each in samples],
            "speech": next(iter(kinds)) if list(kinds.values()) == ["string"] else None,
            "time_limit": spec and spec.max_episode_steps,
        }

    def reset(self, seed: int, options: dict[str, Any]) -> dict[str, Any]:
        observation, _info = self._env.reset(seed=seed, options=options or None)
        return self._shown(observation)

    def step(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            given = member_of(self._arguments, arguments)
        except ValueError as error:
            return {"text": f"The action is not valid: {error}", "refused": True}
        action = given if self._is_named else given["action"]
        observation, reward, terminated, truncated, _info = self._env.step(action)
        ending = {
            "reward": numpy.asarray(reward, float).item(),
            "done": bool(terminated or truncated),
        }
        return self._shown(observation) | ending

    def _shown(self, observation: object) -> dict[str, Any]:
        images: list[dict[str, str]] = []
        text = text_of(plain(observation, images))
        if self._env.render_mode == "ansi":
            text += f"\n{self._env.render()}"
        elif self._env.render_mode == "rgb_array":
            plain(self._env.render(), images)
        return {"text": text, "images": images}
