"""Importing this registers `envserver/Coding-v0`, and the like for each known environment.

`envserver/Env-v0` plays whichever environment its `url` serves.

`gymnasium.make` gives a `GymEnv`, and `make_vec` a `GymVectorEnv`. Their spaces are `AnyText` and
`ToolCalls`.
"""

from importlib.metadata import entry_points

from envserver_client.extras import require
from envserver_protocol.addresses import ENTRY_POINTS

__all__: list[str] = []

# Without the server they have no entry points, but can be played at a URL.
_BUNDLED = {"browser", "coding", "math", "mlops", "office", "reasoning", "research"}


def _register(name: str, environment: str | None) -> None:
    import gymnasium

    gymnasium.register(
        f"envserver/{name}-v0",
        entry_point="envserver_client.gym.env:GymEnv",
        vector_entry_point="envserver_client.gym.vector:GymVectorEnv",
        kwargs={"environment": environment},
    )


require("gymnasium", "gym")
_register("Env", None)
for _environment in sorted(_BUNDLED | entry_points(group=ENTRY_POINTS).names):
    _register(_environment.title().replace("_", "").replace("-", ""), _environment)
