"""Files and long outputs, each kept once under the hash of its content."""

import contextlib
import hashlib
import os
import re
from pathlib import Path

from envserver.journal.archive import Archive
from envserver.journal.errors import DamagedJournalError, JournalError
from envserver.journal.records import Content
from envserver.storage.files import write_atomically

MAX_INLINE_BYTES = 4096
_DIGEST = re.compile(rb'"sha256":"([0-9a-f]{64})"')


def digests_in(records: bytes) -> set[str]:
    """The blobs that they name. It also works on records that are damaged."""
    return {digest.decode() for digest in _DIGEST.findall(records)}


class Blobs:
    def __init__(self, folder: Path, archive: Archive | None = None) -> None:
        self.folder = folder
        self._archive = archive

    def keep(self, data: bytes) -> Content:
        """Inline if that is possible."""
        if len(data) <= MAX_INLINE_BYTES:
            with contextlib.suppress(UnicodeDecodeError):
                return Content(size=len(data), text=data.decode())
        return self.keep_by_hash(data)

    def keep_by_hash(self, data: bytes) -> Content:
        digest = hashlib.sha256(data).hexdigest()
        path = self.path_of(digest)
        with contextlib.suppress(OSError):
            os.utime(path)  # so that it does not move to the lake before its record is written
            if path.read_bytes() == data:  # a power cut may have left it incomplete
                return Content(size=len(data), sha256=digest)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
        except OSError as error:
            raise JournalError(f"Cannot write {path}: {error.strerror}.") from error
        return Content(size=len(data), sha256=digest)

    def read(self, content: Content) -> bytes | None:
        """None if only the size was kept."""
        if content.sha256 is None:
            return None if content.text is None else content.text.encode()
        try:
            return self.read_here(content.sha256)
        except JournalError:
            if self._archive and (moved := self._archive.blob(content.sha256)) is not None:
                return moved
            raise

    def read_here(self, digest: str) -> bytes:
        """Raises JournalError."""
        path = self.path_of(digest)
        try:
            data = path.read_bytes()
        except OSError as error:
            kind = DamagedJournalError if isinstance(error, FileNotFoundError) else JournalError
            raise kind(f"Cannot read {path}: {error.strerror}.") from error
        if hashlib.sha256(data).hexdigest() != digest:
            raise DamagedJournalError(f"{path} is damaged (its hash differs).")
        return data

    def read_text(self, content: Content) -> str | None:
        """None also if it is not UTF-8."""
        data = self.read(content)
        with contextlib.suppress(UnicodeDecodeError):
            return None if data is None else data.decode()
        return None

    def path_of(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest
