"""Reads what a file holds, also where that is compressed."""

import contextlib
import io
import lzma
import zipfile
from collections.abc import Iterator
from pathlib import PurePath
from typing import IO, Any

import pyarrow
import pyarrow.parquet

CHUNK_BYTES = 16 * 1024 * 1024
# So that no secret is cut in two.
OVERLAP_BYTES = 8192
MOST_NESTED = 3
_CODECS = {".gz": "gzip", ".tgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def contents_of(file: IO[bytes], name: str, depth: int = 0) -> Iterator[bytes]:
    """Its bytes in pieces that overlap, and then those of all that is packed in it."""
    tail, first = b"", file.read(CHUNK_BYTES)
    chunk = first
    while chunk:
        yield tail + chunk
        tail, chunk = chunk[-OVERLAP_BYTES:], file.read(CHUNK_BYTES)
    if depth < MOST_NESTED and (depth == 0 or len(first) < CHUNK_BYTES):
        whole = file if depth == 0 else io.BytesIO(first)
        whole.seek(0)
        # What cannot be unpacked, such as a task's broken archive, has been searched as it is.
        with contextlib.suppress(Exception):
            yield from _unpacked(whole, PurePath(name), first[:4], depth + 1)


def _as_bytes(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode(errors="replace")


def _unpacked(file: Any, name: PurePath, magic: bytes, depth: int) -> Iterator[bytes]:
    if magic == b"PK\x03\x04":
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                with archive.open(member) as packed:
                    yield from contents_of(packed, member, depth)
    elif magic == b"PAR1":
        for rows in pyarrow.parquet.ParquetFile(file).iter_batches(batch_size=256):
            for column in rows.columns:
                yield from (_as_bytes(value) for value in column.to_pylist())
    elif name.suffix == ".xz":
        with lzma.open(file) as packed:
            yield from contents_of(packed, name.stem, depth)
    elif name.suffix in _CODECS:
        packed = pyarrow.CompressedInputStream(file, _CODECS[name.suffix])
        yield from contents_of(packed, name.stem, depth)
