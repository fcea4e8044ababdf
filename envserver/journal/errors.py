"""How the journal fails."""

from envserver_protocol.errors import EnvserverError


class JournalError(EnvserverError):
    """The journal cannot be written, or a trajectory cannot be read from it."""


class UnknownTrajectoryError(JournalError):
    """Neither the journal nor the lake has it."""


class DamagedJournalError(JournalError):
    """Its records are not as they were written. Reading them again will not help."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset
        """Where the first record that is wrong begins."""
