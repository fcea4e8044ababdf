"""The connection to a Docker engine, which both the backend and the image commands use."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from envserver.sandbox.errors import SandboxError

if TYPE_CHECKING:
    from docker import APIClient

CONNECTIONS = 64
TIMEOUT_S = 600
GET_DOCKER = (
    "Install Docker (`apt install docker.io`, or Docker Desktop), start it, and join the group "
    "`docker`; or set DOCKER_HOST."
)


def connect_engine() -> "APIClient":
    """Raises SandboxError."""
    # Imported here, so that the other backends start without it.
    import docker
    from docker.utils import kwargs_from_env

    try:
        settings = kwargs_from_env()
        context = docker.ContextAPI.get_current_context()
        if "DOCKER_HOST" not in os.environ and context and context.Host:
            settings["base_url"] = context.Host
        return docker.APIClient(**settings, timeout=TIMEOUT_S, max_pool_size=CONNECTIONS)
    except (docker.errors.DockerException, OSError) as error:
        cause = "Permission denied" if "Permission denied" in str(error) else "no answer"
        raise SandboxError(f"No Docker engine can be reached ({cause}). {GET_DOCKER}") from error


@contextlib.contextmanager
def engine_errors(failure: str, kind: type[SandboxError] = SandboxError) -> Iterator[None]:
    """Turns the SDK's errors into ours."""
    from docker.errors import APIError, DockerException
    from requests import RequestException

    try:
        yield
    except (DockerException, RequestException) as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise kind(f"{failure}: {cause}") from error
