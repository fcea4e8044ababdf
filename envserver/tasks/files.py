"""Tells the type of a task file, unpacks and decodes it, and gives its rows one by one."""

import bz2
import codecs
import gzip
import io
import itertools
import json
import lzma
import tomllib
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from envserver.sandbox.limits import MIB
from envserver.tasks.cells import printable
from envserver.tasks.json_rows import read_json
from envserver.tasks.records import Location, Record, TaskFileError
from envserver.tasks.tables import read_csv, read_workbook

FILE_TYPES = "JSON, JSON Lines, Parquet, Arrow, CSV, .xlsx or TOML"
COMPRESSED_ENDINGS = ("gz", "zst", "zstd", "bz2", "xz", "lz4")
# A file may unpack to the larger of these. Real sets shrink to a tenth or so.
MAX_UNPACKED_MB, MAX_GROWTH = 64, 200
# About what a row takes in memory, even one that takes no room in a Parquet file.
_ROW_BYTES = 500
_PIECE_BYTES = 2 * MIB
_BATCH_ROWS = 32


def _with_arrow(codec: str) -> Callable[[IO[bytes]], Any]:
    def unpack(file: IO[bytes]) -> Any:
        import pyarrow  # here and below, because it is slow to load

        return pyarrow.CompressedInputStream(file, codec)

    return unpack


_COMPRESSIONS: dict[bytes, tuple[str, Callable[[IO[bytes]], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"BZh": ("bzip2", bz2.open),
    b"\xfd7zXZ": ("xz", lzma.open),
    b"\x28\xb5\x2f\xfd": ("zstd", _with_arrow("zstd")),
    b"\x04\x22\x4d\x18": ("lz4", _with_arrow("lz4")),
}


def read_records(path: Path) -> Iterator[Record]:
    """Every row of the file, in order. Raises `TaskFileError`, also when there is none."""
    record = None
    try:
        with path.open("rb") as opened:
            file = opened if opened.seekable() else io.BytesIO(opened.read())
            for record in _read_by_type(path, file):
                record.bytes_read = record.bytes_read or file.tell()
                yield record
    except OSError as error:
        raise TaskFileError(f"{path}: cannot be read: {error.strerror}") from error
    if record is None:
        raise TaskFileError(f"{path}: holds no rows")


def _read_by_type(path: Path, file: IO[bytes]) -> Iterator[Record]:
    magic = file.read(8)
    file.seek(0)
    compression = next((how for each, how in _COMPRESSIONS.items() if magic.startswith(each)), None)
    pieces = _unpack(path, file, *compression) if compression else _pieces_of(file)
    start = next(pieces, b"")
    pieces = itertools.chain([start], pieces)
    endings = path.name.lower().split(".")[1:]
    ending = next((each for each in reversed(endings) if each not in COMPRESSED_ENDINGS), "")

    if read_binary := _binary_reader(start, ending):
        file = io.BytesIO(b"".join(pieces)) if compression else file
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        return read_binary(path, file, size)
    encoding: str = json.detect_encoding(start)
    if ending in ("csv", "tsv"):
        return read_csv(path, _decode(path, pieces, encoding, unify_line_ends=True))
    if ending == "toml":
        return _read_toml(path, "".join(_decode(path, pieces, encoding, unify_line_ends=True)))
    looks_like_json = start.decode(encoding, "ignore").lstrip().startswith(("[", "{"))
    if ending in ("json", "jsonl", "ndjson") or looks_like_json:
        encoding = encoding.removesuffix("-sig")  # a byte-order mark counts towards the offsets
        text = _decode(path, pieces, encoding, unify_line_ends=False)
        return read_json(path, text, is_plain=encoding == "utf-8" and not compression)
    raise TaskFileError(f"{path}: is not a {FILE_TYPES} file (a CSV file's name ends in .csv)")


def _binary_reader(
    start: bytes, ending: str
) -> Callable[[Path, IO[bytes], int], Iterator[Record]] | None:
    if start.startswith(b"PAR1") or ending == "parquet":
        return _read_parquet
    if start.startswith(b"ARROW1") or ending in ("arrow", "feather"):
        return _read_arrow
    return _read_xlsx if ending in ("xlsx", "xlsm") else None


def _pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_PIECE_BYTES), b"")


def _unpack(
    path: Path, file: IO[bytes], name: str, unpack: Callable[[IO[bytes]], Any]
) -> Iterator[bytes]:
    size = 0
    try:
        content = unpack(file)
        for piece in _pieces_of(content):
            size += len(piece)
            _require_no_bomb(path, file.tell(), size)
            yield piece
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise TaskFileError(f"{path}: is a damaged {name} file: {error}") from error


def _require_no_bomb(path: Path, size: int, unpacked_size: int) -> None:
    if unpacked_size > max(MAX_UNPACKED_MB * MIB, MAX_GROWTH * size):
        raise TaskFileError(
            f"{path}: unpacks to over {MAX_UNPACKED_MB} MiB and over {MAX_GROWTH} times its size; "
            "if that is meant, save it as plain JSON Lines"
        )


def _decode(
    path: Path, pieces: Iterator[bytes], encoding: str, *, unify_line_ends: bool
) -> Iterator[str]:
    decoder: Any = codecs.getincrementaldecoder(encoding)()
    if unify_line_ends:  # also inside cells of several lines
        decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
    line = 1
    try:
        for piece in pieces:
            yield decoder.decode(piece)
            line += piece.count(b"\n")
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise TaskFileError(
            f"{path}, line {line}: is not UTF-8 text; save the file in UTF-8"
        ) from error


def _read_toml(path: Path, text: str) -> Iterator[Record]:
    try:
        rows = printable(tomllib.loads(text).get("tasks"))
    except (ValueError, RecursionError) as error:
        raise TaskFileError(f"{path}: is not valid TOML: {error}") from error
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise TaskFileError(f"{path}: holds no rows; begin each with the line [[tasks]]")
    for number, row in enumerate(rows, start=1):
        yield Record.from_cells(Location(path, number), row.items(), len(text) // len(rows))


def _read_xlsx(path: Path, file: IO[bytes], size: int) -> Iterator[Record]:
    try:
        parts = zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise TaskFileError(f"{path}: is not a readable .xlsx workbook: {error}") from error
    _require_no_bomb(path, size, sum(part.file_size for part in parts))
    return read_workbook(path, file)


def _read_parquet(path: Path, file: IO[bytes], size: int) -> Iterator[Record]:
    import pyarrow.parquet

    row_count = 0

    def batches() -> Iterator[Any]:
        nonlocal row_count
        # With these settings it holds a page of each column, and never a whole row group.
        table = pyarrow.parquet.ParquetFile(file, buffer_size=MIB // 4, pre_buffer=False)
        row_count = table.metadata.num_rows
        groups = list(map(table.metadata.row_group, range(table.num_row_groups)))
        unpacked = sum(group.total_byte_size + group.num_rows * _ROW_BYTES for group in groups)
        _require_no_bomb(path, size, unpacked)
        for number, group in enumerate(groups):
            fitting = _PIECE_BYTES * group.num_rows // max(group.total_byte_size, 1)
            batch_rows = min(max(fitting, 1), _BATCH_ROWS)
            yield from table.iter_batches(batch_rows, row_groups=[number], use_threads=False)

    for number, record in enumerate(_read_batches(path, "Parquet", batches()), start=1):
        record.bytes_read = size * number // max(row_count, 1)  # its columns are read side by side
        yield record


def _read_arrow(path: Path, file: IO[bytes], size: int) -> Iterator[Record]:
    import pyarrow.ipc

    def whole_batches() -> Iterator[Any]:
        is_stream = file.read(6) != b"ARROW1"  # as `save_to_disk` writes it
        file.seek(0)
        if is_stream:
            yield from pyarrow.ipc.open_stream(file)
        else:
            table = pyarrow.ipc.open_file(file)
            yield from map(table.get_batch, range(table.num_record_batches))

    def batches() -> Iterator[Any]:
        unpacked = 0
        for batch in whole_batches():
            batch.validate(full=True)  # or a damaged offset could crash the process
            unpacked += batch.nbytes + batch.num_rows * _ROW_BYTES
            _require_no_bomb(path, size, unpacked)
            for start in range(0, batch.num_rows, _BATCH_ROWS):
                yield batch.slice(start, _BATCH_ROWS)

    return _read_batches(path, "Arrow", batches())


def _read_batches(path: Path, kind: str, batches: Iterator[Any]) -> Iterator[Record]:
    import pyarrow

    numbers = itertools.count(1)
    try:
        for batch in batches:
            size = batch.nbytes // max(batch.num_rows, 1)
            for row in batch.to_pylist():
                yield Record.from_cells(Location(path, next(numbers)), row.items(), size)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise TaskFileError(f"{path}: is not a readable {kind} file: {error}") from error
    pyarrow.default_memory_pool().release_unused()
