"""What a client raises. Each message says what to do next."""

from envserver_protocol.errors import EnvserverError


class ClientError(EnvserverError):
    """The root of these errors."""


class UnreachableError(ClientError):
    """No OpenEnv server answers at the address, or the private one could not start."""


class AccessDeniedError(ClientError):
    """The server refused the token, or wants one."""


class RequestError(ClientError):
    """The request was wrong, and changed nothing: an unknown task, or a step after the end."""


class CapacityError(ClientError):
    """The server is full. The same reset can be sent again."""


class EpisodeLostError(ClientError):
    """The server or the connection failed. The episode has no reward; reset to go on."""


class UnavailableError(EpisodeLostError):
    """The server is stopping. A client rides this out by itself, within its patience."""


class ToolCallError(ClientError):
    """A result was asked of a step that gave an error. The episode goes on."""


def error_for(code: object, message: str) -> ClientError:
    """For a refusal with one of OpenEnv's codes."""
    match code:
        case "UNAVAILABLE":
            return UnavailableError(message)
        case "STEP_CONFLICT":
            return RequestError(message)
        case "CAPACITY_REACHED":
            return CapacityError(message)
        case "INVALID_JSON" | "UNKNOWN_TYPE" | "VALIDATION_ERROR" | "EXECUTION_ERROR":
            return RequestError(message)
    return EpisodeLostError(f"{message} Reset to start a new episode.")
