"""Checks layers on their way into the store. None gets there unless all of an image's are sound."""

import gzip
import hashlib
import itertools
import lzma
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.overlay import Archive, UnsafeLayerError, entries
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.limits import MIB

DEFAULT_MAX_MB = 32 * 1024
SMALLEST_FILE_BYTES = 4096
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
CORRUPTION_ERRORS = (
    tarfile.TarError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    gzip.BadGzipFile,
    ValueError,
)


class Staging:
    """For one image. Its methods raise ImageError."""

    def __init__(self, store: ImageStore, incoming: Path, max_mb: int) -> None:
        self.store = store
        self._incoming = incoming
        self._max_mb = max_mb
        self._unpacked_bytes = 0
        self._numbers = itertools.count()
        self._checked: dict[Path, Path] = {}

    def new_file(self) -> Path:
        return self._incoming / str(next(self._numbers))

    def receive(self, chunks: Iterable[bytes], subject: str, digest: str | None = None) -> Path:
        """Copy to a new file, within the limit. Where a digest is given, it must be right."""
        file = self.new_file()
        _require_digest(subject, digest, self._write(chunks, file))
        return file

    def add_layer(self, file: Path, digest: str | None = None) -> str:
        """Takes over a tar file, compressed or not, and gives the digest of its content."""
        subject = f"The layer {digest[:19]}" if digest else "The layer"
        plain = self.new_file()
        try:
            with open_decompressed(file) as content:
                found = self._write(chunks_of(content), plain)
            _require_digest(subject, digest, found)
            self._check(plain)
        except UnsafeLayerError as error:
            raise ImageError(f"{subject} is refused: {error}.") from error
        except (*CORRUPTION_ERRORS, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise ImageError(f"{subject} is not a whole tar file ({error}).") from error
        file.unlink()
        self._checked[plain] = self.store.layer_file(found)
        return found

    def commit(self) -> None:
        while self._checked:
            self.store.move_in(*self._checked.popitem())

    def require_room(self, size: int) -> None:
        if self._unpacked_bytes + size > self._max_mb * MIB:
            raise ImageError(f"Unpacked, the image is larger than {self._max_mb} MiB (--max-mb).")

    def _write(self, chunks: Iterable[bytes], file: Path) -> str:
        digest = hashlib.sha256()
        with file.open("wb") as copy:
            for chunk in chunks:
                self.require_room(copy.tell() + len(chunk))
                digest.update(chunk)
                copy.write(chunk)
        return f"sha256:{digest.hexdigest()}"

    def _check(self, file: Path) -> None:
        with file.open("rb") as content:
            with Archive(fileobj=content) as archive:
                # A sparse file or an empty one takes more room than it does in the archive.
                for _, entry in entries(archive):
                    self._unpacked_bytes += max(entry.size, SMALLEST_FILE_BYTES)
                    self.require_room(0)
                end = archive.offset
            # `tarfile` takes a damaged header for the end.
            content.seek(end)
            if content.read(tarfile.BLOCKSIZE).strip(b"\0"):
                raise tarfile.ReadError(f"a header is damaged at byte {end}")


def chunks_of(file: IO[bytes]) -> Iterable[bytes]:
    return iter(lambda: file.read(MIB), b"")


def open_decompressed(file: Path) -> Any:
    with file.open("rb") as content:
        magic = content.read(6)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if magic == b"\xfd7zXZ\0":
        return lzma.open(file)
    if magic.startswith(ZSTD_MAGIC):
        import pyarrow

        return pyarrow.input_stream(file, compression="zstd")
    return file.open("rb")


def _require_digest(subject: str, expected: str | None, found: str) -> None:
    if expected not in (None, found):
        raise ImageError(f"{subject} has the wrong digest: {found}, and not {expected}.")
