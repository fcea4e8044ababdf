"""Why a request was refused. Only an UnscoredError harms an episode that is running."""

from envserver_protocol.errors import EnvserverError


class OutOfTurnError(EnvserverError):
    """A step came before a reset, or after the end."""


class UnknownSessionError(EnvserverError):
    """The session never was, was closed, or outlived its lease."""


class CapacityError(EnvserverError):
    """No slot came free in time. The same request can be sent again."""

    def __init__(self, slots: int, wait_s: float) -> None:
        super().__init__(
            f"The server is at its limit of {slots} episodes (--max-episodes), and none ended "
            f"within {wait_s:g} s (wait_s). Try again."
        )
        self.slots = slots


class StartError(EnvserverError):
    """The sandbox or the environment's `setup` failed."""


class UnscoredError(EnvserverError):
    """Ends its episode, for a cause that `blame` has found not to be the agent's."""


class UserRefusedError(EnvserverError):
    """A user model that works gives no reply to what the agent wrote."""


class StepConflictError(EnvserverError):
    """A numbered step leaves a gap, or is not the action that had its number."""


class ResumeError(EnvserverError):
    """A key or a snapshot cannot be used with this reset, or on this server."""


class ExpiredError(EnvserverError):
    """A key's lease or a snapshot's lifetime is over."""


class UnavailableError(EnvserverError):
    """The episode is safe, but cannot be played here and now. Resume it a little later."""


class StorageError(EnvserverError):
    """The disk, or the share of it for snapshots, has no room."""


class MovedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("The episode has moved to another node. Resume it.")


class StoreError(StorageError):
    """The store that a fleet shares is out of reach, or damaged."""


class LabelError(EnvserverError):
    """A label of the reset that the server reads has a value that it cannot use."""


class DamagedError(ResumeError):
    """What was stored of an episode or a snapshot is no longer whole."""

    def __init__(self, subject: str) -> None:
        super().__init__(f"{subject} are incomplete or damaged, as after a power cut.")
