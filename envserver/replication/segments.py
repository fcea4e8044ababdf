"""A log segment is a zip file of a header, new records, and the blobs that they name."""

import io
import zipfile
from dataclasses import dataclass, field
from typing import Self

from pydantic import BaseModel, ValidationError

from envserver.episodes.errors import StoreError
from envserver.journal import Journal
from envserver.journal.blobs import digests_in
from envserver.journal.records import Content, Origin

FORMAT = 1
BLOBS = "blobs/"


class Header(BaseModel):
    """All that is known of an episode as of one segment, besides its records."""

    format: int = FORMAT
    site: str
    """The id of the data folder that owns the episode."""
    member: str
    """The id of the server process that does."""
    size: int = 0
    """Of its journal, in bytes."""
    keys: list[str] = []
    base: list[str] = []
    """The layers under its disk on the node that owns it, the oldest first."""
    top: str | None = None
    """The layer of its last checkpoint."""
    saved_steps: int = 0
    """How many steps' effects the layers hold."""
    is_free: bool = False
    """Whether its owner has handed it over, so that any node may take it."""
    has_ended: bool = False
    origin: Origin | None = None
    """For a fork or a snapshot."""

    @property
    def layers(self) -> list[str]:
        return [*self.base, *filter(None, [self.top])]


@dataclass
class LogSegment:
    header: Header
    records: bytes = b""
    parent: bytes = b""
    """The trajectory up to its origin, as JSON."""
    blobs: list[bytes] = field(default_factory=list)

    @classmethod
    def of(cls, journal: Journal, header: Header, records: bytes, *, with_parent: bool) -> Self:
        parent = b""
        if with_parent and header.origin is not None:
            parent = journal.read_up_to(header.origin).model_dump_json().encode()
        named = (Content(size=0, sha256=digest) for digest in digests_in(records + parent))
        return cls(header, records, parent, [journal.blobs.read(each) or b"" for each in named])

    def copy_references_to(self, journal: Journal) -> None:
        """Stores the blobs that its records name, and the steps that a fork shares."""
        for blob in self.blobs:
            journal.blobs.keep_by_hash(blob)
        if self.parent and self.header.origin is not None:
            journal.remote_parents.add(self.header.origin, self.parent)

    def encode(self) -> bytes:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("header.json", self.header.model_dump_json())
            archive.writestr("records.jsonl", self.records)
            archive.writestr("parent.json", self.parent)
            for number, blob in enumerate(self.blobs):
                archive.writestr(f"{BLOBS}{number}", blob)
        return buffer.getvalue()

    @classmethod
    def decode(cls, content: bytes, path: str) -> Self:
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                header = archive.read("header.json")
                if (number := _Format.model_validate_json(header).format) > FORMAT:
                    raise StoreError(f"{path} has format {number}. Upgrade envserver.")
                return cls(
                    Header.model_validate_json(header),
                    archive.read("records.jsonl"),
                    archive.read("parent.json"),
                    [archive.read(name) for name in archive.namelist() if name.startswith(BLOBS)],
                )
        except (zipfile.BadZipFile, KeyError, ValidationError) as error:
            raise StoreError(f"{path} in the store is damaged.") from error


class _Format(BaseModel):
    format: int
