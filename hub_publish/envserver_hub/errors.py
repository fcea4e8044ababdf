"""Why a push failed."""

from envserver_protocol.errors import EnvserverError


class PushError(EnvserverError):
    """The message says what to do. The same push can then be repeated."""
