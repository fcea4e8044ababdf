"""How a sandbox fails. Who could have caused a failure decides how the episode is scored."""

import os

from envserver_protocol.errors import EnvserverError


class SandboxError(EnvserverError):
    """The host failed to start or keep a sandbox. The episode ends unscored."""


class SandboxBrokenError(SandboxError):
    """The sandbox was lost in a way that code inside can bring about. The episode is scored."""


class NoTerminalsError(SandboxError, OSError):
    """The host has none to give. It is an OSError for code that can do without one."""


class LostFilesError(SandboxError):
    """What a sandbox had written has been deleted from outside."""


class ImageError(SandboxError):
    """An image is missing, or cannot be read, built or stored."""


def sandbox_os_error(number: int, subject: str, reason: str | None = None) -> OSError:
    """The built-in error for a file or port inside a sandbox, marked as coming from there."""
    error = OSError(number, reason or os.strerror(number), subject)
    vars(error)["from_sandbox"] = True
    return error


def is_sandbox_os_error(error: BaseException) -> bool:
    """Tells the state of a sandbox, which the agent controls, from a fault on the host."""
    return "from_sandbox" in vars(error)
