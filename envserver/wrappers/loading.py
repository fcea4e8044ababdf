"""Loads an environment of any kind."""

from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.tasks.choice import TaskChoice
from envserver.wrappers.host import Host
from envserver_protocol.addresses import is_wrapped


def load_any(name: str, choice: TaskChoice | None, host: Host) -> LoadedEnvironment:
    """Like `load_environment`, but it also takes the address of one that is to be wrapped."""
    if not is_wrapped(name):
        return load_environment(name, choice)
    # Imported here, so that other environments start no later.
    from envserver.wrappers.building import LoadedWrapper

    return LoadedWrapper(name, choice, host)
