"""Which lake a data folder's episodes move to."""

import functools
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from envserver.journal import Journal
from envserver.lake.errors import LakeError
from envserver.lake.store.files import Store
from envserver.storage.files import write_atomically
from envserver.storage.locations import S3, normalised

if TYPE_CHECKING:
    from envserver.lake.store.reading import Reader

POINTER = "lake.json"
FORMAT = 1


def default_data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "envserver")


def lake_of(data: Path) -> str:
    pointer = data / POINTER
    try:
        fields = json.loads(pointer.read_bytes())
        if fields["format"] > FORMAT:
            raise LakeError(f"{pointer} has format {fields['format']}. Upgrade envserver.")
        return lake_at(fields["lake"])
    except (FileNotFoundError, NotADirectoryError):
        return lake_at(data / "lake")
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise LakeError(f"{pointer} cannot be read ({error}). It names the lake.") from error


def lake_at(location: str | os.PathLike[str]) -> str:
    return normalised(location, LakeError)


def settle_on(data: Path, location: str | os.PathLike[str] | None) -> None:
    """From now on the data folder's episodes move there. It can have only one lake."""
    current = lake_of(data)
    if not location or (wanted := lake_at(location)) == current:
        return
    if (data / POINTER).exists() or any(data.glob("lake/records/*/*")):
        leftover = data / POINTER if (data / POINTER).exists() else current
        raise LakeError(
            f"The episodes of {data} have moved to {current}. Choose another --data; or copy that "
            f"lake to {wanted}, and delete {leftover}."
        )
    Store(wanted).initialise()
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    pointer = json.dumps({"format": FORMAT, "lake": wanted}).encode()
    # No server could start if a power cut left it empty.
    write_atomically(data / POINTER, pointer, durable=True)


def adopt_if_new(data: Path, location: str | None) -> None:
    """A lake that exists may be someone else's, and is not given this journal in passing."""
    if location and (data / "journal").is_dir() and not Store(lake_at(location)).exists():
        settle_on(data, location)


def adopt(data: Path, location: str | None) -> None:
    """For a command that writes to a lake through the journal."""
    if location and lake_at(location) != lake_of(data) and Journal(data).files():
        raise LakeError(f"The episodes of {data} belong to another lake. Give an empty --data.")
    settle_on(data, location)


def open_journal(data: Path, location: str | None = None) -> Journal:
    """One that also finds the episodes that have moved."""
    return Journal(data, _LazyArchive(data, location))


class _LazyArchive:
    """Few servers ever read the lake, and Arrow is large."""

    def __init__(self, data: Path, location: str | None) -> None:
        self._data = data
        self._location = location

    def records_of(self, trajectory_id: str) -> bytes | None:
        return self._reader.records_of(trajectory_id) if self._exists() else None

    def newest_ids(self, prefix: str) -> list[str]:
        return self._reader.newest_ids(prefix) if self._exists() else []

    def blob(self, digest: str) -> bytes | None:
        return self._reader.blob(digest) if self._exists() else None

    def _exists(self) -> bool:
        return self._where().startswith(S3) or os.path.exists(self._where())

    def _where(self) -> str:
        return lake_at(self._location) if self._location else lake_of(self._data)

    @functools.cached_property
    def _reader(self) -> "Reader":
        from envserver.lake.store.reading import Reader

        return Reader(Store(self._where()))
