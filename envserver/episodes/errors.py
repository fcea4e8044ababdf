"""Why a request was refused. None of these harms an episode that is running."""

from envserver.errors import EnvserverError


class OutOfTurnError(EnvserverError):
    """A step came before a reset, or after the end."""


class UnknownSessionError(EnvserverError):
    """The session never was, was closed, or outlived its lease."""


class CapacityError(EnvserverError):
    """No place came free in time. The same request can be sent again."""


class StartError(EnvserverError):
    """The sandbox or the environment's `setup` failed."""
