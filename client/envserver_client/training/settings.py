"""What a user tells the adapters for verl and slime, under the key `envserver` of a YAML file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from envserver_client.errors import RequestError
from envserver_client.target import Target
from envserver_client.training.observations import SMALLEST_OBSERVATION

_KINDS = {
    "url": (str, Mapping),
    "token": str,
    "labels": Mapping,
    "max_turns": int,
    "max_observation_bytes": int,
    "grade_last_message": bool,
}
_SMALLEST = {"max_turns": 1, "max_observation_bytes": SMALLEST_OBSERVATION}


@dataclass(frozen=True)
class Settings:
    url: str | Mapping[str, str]
    """A server, or one for each environment."""
    token: str | None = field(default=None, repr=False)
    labels: Mapping[str, object] = field(default_factory=dict)
    max_turns: int | None = None
    max_observation_bytes: int | None = None
    grade_last_message: bool = True

    @classmethod
    def of(cls, given: Any, place: str) -> Self:
        """`place` is the trainer's option that names the file."""
        if not isinstance(given, Mapping) or not given.get("url"):
            raise RequestError(
                f"Give the server's address in the file of {place}, as in "
                "`envserver: {url: http://localhost:8000}`."
            )
        given = {name: value for name, value in given.items() if value is not None}
        for name, value in given.items():
            if name not in _KINDS:
                known = ", ".join(each.name for each in fields(cls))
                raise RequestError(f"envserver has no setting {name!r}. It has: {known}.")
            if not isinstance(value, _KINDS[name]):  # type: ignore[arg-type]
                raise RequestError(f"The setting {name} cannot be a {type(value).__name__}.")
            if name in _SMALLEST and value < _SMALLEST[name]:
                raise RequestError(f"The setting {name} must be at least {_SMALLEST[name]}.")
        return cls(**given)

    def target(self, environment: str) -> Target:
        url = self.url.get(environment) if isinstance(self.url, Mapping) else self.url
        if not url:
            raise RequestError(f"The setting url has no server for {environment!r}.")
        return Target.of(environment, url, self.token)
