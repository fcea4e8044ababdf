"""One row as a task file holds it, and the error that points at a location in that file."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envserver.tasks.cells import is_blank
from envserver_protocol.errors import EnvserverError

# pandas saves its index under these names. It is not content, and changes with the order.
_ROW_NUMBERS = ("", "unnamed:_0", "__index_level_0__")


class TaskFileError(EnvserverError):
    """A task file cannot be used. One line names the file and, where known, the row and field."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))


class Location(NamedTuple):
    """Where a row is. Rows count from 1, without the header and blank lines."""

    path: Path
    row: int | None = None
    """None where the whole file is one task."""
    line: int | None = None

    def __str__(self) -> str:
        if self.row is None:
            return str(self.path)
        line = "" if self.line is None else f" (line {self.line})"
        return f"{self.path}, row {self.row}{line}"


@dataclass(slots=True)
class Record:
    """A row's values by normalized column name."""

    location: Location
    cells: dict[str, object]
    problem: TaskFileError | None = None
    """Why the row cannot be read, although the rest of its file can."""
    size: int = 0
    """In bytes, roughly."""
    json: bytes | None = None
    """Its spelling, if it comes from JSON."""
    offset: int | None = None
    """Where that spelling lies in the file, unless it had to be unpacked or decoded."""
    bytes_read: int = 0
    """Of its file, so far."""
    file_split: str | None = None
    """The one that its file's name gives."""
    looks_outside: bool = False
    """Whether its parser has asked for its folder or for a variable of the host."""

    @classmethod
    def broken(cls, location: Location, problem: str) -> "Record":
        return cls(location, {}, TaskFileError(f"{location}: {problem}"))

    @classmethod
    def from_cells(
        cls, location: Location, cells: Iterable[tuple[str, object]], size: int
    ) -> "Record":
        by_name: dict[str, object] = {}
        for column, value in cells:
            name = normalize_name(column)
            if name in by_name:
                problem = TaskFileError(f"{location}, field {name!r}: two columns have this name")
                return cls(location, {}, problem)
            if name not in _ROW_NUMBERS:
                by_name[name] = value
        return cls(location, by_name, None, size)

    def default_to_split(self, split: str | None) -> None:
        self.file_split = split
        if split and is_blank(self.cells.get("split")):
            self.cells["split"] = split


@functools.lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """The spelling under which `Entry Point`, `entry-point` and `entry_point` are one name."""
    return re.sub(r"[\s-]+", "_", name.strip().casefold())
