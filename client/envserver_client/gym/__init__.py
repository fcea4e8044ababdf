"""Importing this registers `envserver/Coding-v0`, and the like for each installed environment.

`envserver/Env-v0` plays whichever environment its `url` serves.
"""

from importlib.metadata import entry_points

import gymnasium

__all__: list[str] = []


def _register(name: str, environment: str | None) -> None:
    gymnasium.register(
        f"envserver/{name}-v0",
        entry_point="envserver_client.gym.env:GymEnv",
        vector_entry_point="envserver_client.gym.vector:GymVectorEnv",
        kwargs={"environment": environment},
    )


_register("Env", None)
for _environment in sorted(entry_points(group="envserver.environments").names):
    _register(_environment.title().replace("_", "").replace("-", ""), _environment)
