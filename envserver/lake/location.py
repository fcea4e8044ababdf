"""Which lake a data folder's episodes move to."""

import functools
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from envserver.journal import Journal
from envserver.lake.errors import LakeError

if TYPE_CHECKING:
    from envserver.lake.store.reading import Reader

POINTER = "lake.json"
FORMAT = 1
S3 = "s3://"


def default_data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "envserver")


def lake_of(data: Path) -> str:
    pointer = data / POINTER
    try:
        fields = json.loads(pointer.read_bytes())
        if fields["format"] > FORMAT:
            raise LakeError(f"{pointer} has format {fields['format']}. Upgrade envserver.")
        return normalised(fields["lake"])
    except (FileNotFoundError, NotADirectoryError):
        return normalised(data / "lake")
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise LakeError(f"{pointer} cannot be read ({error}). It names the lake.") from error


def normalised(place: str | os.PathLike[str]) -> str:
    text = os.fspath(place)
    if "://" not in text:
        return os.path.realpath(os.path.expanduser(text))
    # It is stored and shown, so it must hold no key.
    if not re.fullmatch(r"s3://[\w.-]+(/[\w./=-]*)?", text, re.ASCII):
        raise LakeError(
            "A lake is a folder, or s3://BUCKET/PREFIX in letters, digits and ._-=/. Give the "
            "endpoint and the keys as AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        )
    return text.rstrip("/")


def settle_on(data: Path, place: str | os.PathLike[str] | None) -> None:
    """From now on the data folder's episodes move there. It can have only one lake."""
    current = lake_of(data)
    if not place or (wanted := normalised(place)) == current:
        return
    if (data / POINTER).exists() or any(data.glob("lake/records/*/*")):
        leftover = data / POINTER if (data / POINTER).exists() else current
        raise LakeError(
            f"The episodes of {data} have moved to {current}. Choose another --data; or copy that "
            f"lake to {wanted}, and delete {leftover}."
        )
    from envserver.lake.store.files import Store

    Store(wanted).create()
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    unfinished = data / f".{POINTER}.{os.getpid()}"
    with unfinished.open("w") as file:
        json.dump({"format": FORMAT, "lake": wanted}, file)
        file.flush()
        os.fsync(file.fileno())  # no server could start if a power cut left it empty
    unfinished.replace(data / POINTER)


def adopt_if_new(data: Path, place: str | None) -> None:
    """A lake that exists may be someone else's, and is not given this journal in passing."""
    from envserver.lake.store.files import Store

    if place and (data / "journal").is_dir() and not Store(normalised(place)).exists():
        settle_on(data, place)


def adopt(data: Path, place: str | None) -> None:
    """For a command that writes to a lake through the journal."""
    if place and normalised(place) != lake_of(data) and Journal(data).files():
        raise LakeError(f"The episodes of {data} belong to another lake. Give an empty --data.")
    settle_on(data, place)


def open_journal(data: Path, place: str | None = None) -> Journal:
    """One that also finds the episodes that have moved."""
    return Journal(data, _LazyArchive(data, place))


class _LazyArchive:
    """Few servers ever read the lake, and Arrow is large."""

    def __init__(self, data: Path, place: str | None) -> None:
        self._data = data
        self._place = place

    def records_of(self, trajectory_id: str) -> bytes | None:
        return self._reader.records_of(trajectory_id) if self._exists() else None

    def newest_ids(self, prefix: str) -> list[str]:
        return self._reader.newest_ids(prefix) if self._exists() else []

    def blob(self, digest: str) -> bytes | None:
        return self._reader.blob(digest) if self._exists() else None

    def _exists(self) -> bool:
        return self._where().startswith(S3) or os.path.exists(self._where())

    def _where(self) -> str:
        return normalised(self._place) if self._place else lake_of(self._data)

    @functools.cached_property
    def _reader(self) -> "Reader":
        from envserver.lake.store.files import Store
        from envserver.lake.store.reading import Reader

        return Reader(Store(self._where()))
