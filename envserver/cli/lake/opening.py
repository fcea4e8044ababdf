"""Opens the lake for a command, and only then loads DuckDB and Arrow."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envserver.lake import Lake


def open_lake(data: Path, location: str | None) -> "Lake":
    from envserver.lake import Lake

    return Lake(data, location)
