"""How the lake fails."""

import reprlib
from types import UnionType

from envserver.journal import JournalError


class LakeError(JournalError):
    """The lake cannot be read or written, or what was asked of it makes no sense."""


class DamagedFileError(LakeError):
    def __init__(self, path: str, cause: object) -> None:
        super().__init__(f"{path} is damaged ({' '.join(str(cause).split())[:200]}).")
        self.path = path


def require_type(name: str, value: object, wanted: type | UnionType, in_words: str) -> None:
    """Or the mistake would surface far from its cause, in DuckDB or NumPy."""
    if not isinstance(value, wanted):
        raise LakeError(f"`{name}` must be {in_words}, not {reprlib.repr(value)}.")
