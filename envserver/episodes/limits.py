"""Every limit of a server, under the name that sets it."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from envserver.sandbox import SandboxLimits

LEAST_MB = 16
# The rest bound a server, and not one episode.
OF_AN_EPISODE = {*SandboxLimits.model_fields, "text_kb", "steps", "episode_s", "grading_s"}


class Limits(SandboxLimits):
    message_mb: int = Field(default=16, ge=1)
    text_kb: int = Field(default=16, ge=1)
    """Of one result, as shown to a model: half from its start, and half from its end."""
    steps: int = Field(default=100, ge=1)
    episode_s: float = Field(default=3600.0, gt=0)
    grading_s: float = Field(default=3600.0, gt=0)
    """For a verifier that hangs. Keep it above the verifier's own limits on a submission."""
    wait_s: float = Field(default=50.0, ge=0)
    """For a slot. It is under the 60 s after which OpenEnv's client gives up."""
    max_episodes: int = Field(default=1024, ge=1)
    lease_s: float = Field(default=300.0, gt=0)
    """How long an episode lives with no connection and no request."""
    key_s: float = Field(default=7 * 24 * 3600.0, gt=0)
    """How long after its reset a key still finds an episode that has ended."""
    park_s: float = Field(default=120.0, gt=0)
    """How long an episode may be idle or detached before it gives its sandbox and slot back."""
    snapshot_s: float = Field(default=3600.0, gt=0)
    snapshots_mb: int = Field(default=10240, ge=1)
    checkpoint_s: float = Field(default=10.0, gt=0)
    """In a fleet with a store: the least time between two copies of an episode's files."""
    lake_s: float = Field(default=60.0, gt=0)
    """How often finished episodes move from the journal to the lake."""
    free_mb: int = Field(default=128, ge=0)
    """With less disk than this, nothing new starts, so that what is running can be recorded."""
    client_episodes: int = Field(default=8, ge=1)
    client_rate: float = Field(default=20.0, gt=0)
    """Requests a second. Like `client_episodes`, it holds only on a public server."""
    client_mb: int = Field(default=256, ge=1)
    """What one client may add to the journal in a day."""

    def with_requested(self, requested: Mapping[Any, float]) -> Self:
        """Applies a task's limits. They override defaults, but never exceed a given value."""
        granted = {}
        for name, wanted in requested.items():
            value = min(wanted, getattr(self, name)) if name in self.model_fields_set else wanted
            least = LEAST_MB if name.endswith("_mb") else 1 if name == "steps" else None
            granted[name] = value if least is None else max(math.ceil(value), least)
        return self.model_copy(update=granted) if granted else self

    def for_episode(self, recorded: Mapping[str, float]) -> Self:
        """Those of the server, with an episode's recorded ones in place of its own."""
        own = self.model_dump(exclude=OF_AN_EPISODE, exclude_unset=True)
        return self.model_validate(own | {n: recorded[n] for n in OF_AN_EPISODE & recorded.keys()})
