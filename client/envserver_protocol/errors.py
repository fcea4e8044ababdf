"""The root of envserver's errors."""


class EnvserverError(Exception):
    """A failure whose message is complete: commands print it as one line, with no traceback."""
