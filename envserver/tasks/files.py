"""Read the rows of a JSON, JSON Lines, Parquet, CSV or TOML file, gzipped or not."""

import csv
import gzip
import io
import json
import re
import tomllib
import zlib
from collections.abc import Iterator
from pathlib import Path

from envserver.sandbox.limits import MIB
from envserver.tasks.cells import printable
from envserver.tasks.records import Location, Record, TaskFileError

FILE_TYPES = "JSON, JSON Lines, Parquet or CSV"
_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
# A file may unpack to the larger of these. Real sets shrink to a tenth or so.
MAX_UNPACKED_MB, MAX_GROWTH = 64, 200
# About what a row takes in memory, even one that takes no room in a Parquet file.
_ROW_BYTES = 500
_CSV_DELIMITERS = ",;\t|"
# Joining files with `cat` leaves byte-order marks between rows.
_JSON_VALUE_START = re.compile(r"[^\s\ufeff]")
_NEXT_ROW = re.compile(r"\n(?=\ufeff?\{)")
# More are a fault of the whole file, and each error costs a pass over it to find its line.
_MAX_BROKEN_ROWS = 100


def read_records(path: Path) -> list[Record]:
    """Every row of the file, in order. Raises `TaskFileError`, also when there is none."""
    records = list(_read_by_type(path, _read_bytes(path)))
    if not records:
        raise TaskFileError(f"{path}: holds no rows")
    return records


def _read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TaskFileError(f"{path}: cannot be read: {error.strerror}") from error
    if not data.startswith(_GZIP_MAGIC):
        return data
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    try:
        with gzip.open(packed) as content:
            while unpacked.write(content.read(MIB)):
                _require_no_bomb(path, packed.tell(), unpacked.tell())
            return unpacked.getvalue()
    except (OSError, EOFError, zlib.error) as error:
        raise TaskFileError(f"{path}: is a damaged gzip file: {error}") from error


def _require_no_bomb(path: Path, size: int, unpacked_size: int) -> None:
    if unpacked_size > max(MAX_UNPACKED_MB * MIB, MAX_GROWTH * size):
        raise TaskFileError(
            f"{path}: unpacks to over {MAX_UNPACKED_MB} MiB and over {MAX_GROWTH} times its size; "
            "if that is meant, save it as plain JSON Lines"
        )


def _read_by_type(path: Path, data: bytes) -> Iterator[Record]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if data.startswith(_PARQUET_MAGIC) or suffix == ".parquet":
        return _read_parquet(path, data)
    text = _decode(path, data)
    if suffix in (".csv", ".tsv"):
        return _read_csv(path, text)
    if suffix == ".toml":
        return _read_toml(path, text)
    if suffix in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith(("[", "{")):
        return _read_json(path, text)
    raise TaskFileError(f"{path}: is not a {FILE_TYPES} file (a CSV file's name ends in .csv)")


def _decode(path: Path, data: bytes) -> str:
    try:
        # Follows a byte-order mark, and turns CRLF into LF, also inside multi-line cells.
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TaskFileError(
            f"{path}, line {line}: is not UTF-8 text; save the file as {FILE_TYPES} in UTF-8"
        ) from error


def _read_parquet(path: Path, data: bytes) -> Iterator[Record]:
    # Imported here because it is slow to load, and most task files are not Parquet.
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size + group.num_rows * _ROW_BYTES for group in groups)
        _require_no_bomb(path, len(data), size)
        rows = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise TaskFileError(f"{path}: is not a readable Parquet file: {error}") from error
    for number, row in enumerate(rows, start=1):
        yield Record.from_cells(Location(path, number), row.items())


def _read_json(path: Path, text: str) -> Iterator[Record]:
    """Read a run of objects or lists of objects, which covers both JSON and JSON Lines."""
    decoder = json.JSONDecoder()
    rows_read, broken, line, start, end = 0, 0, 1, 0, 0
    while found := _JSON_VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if found[0] == "[" or broken == _MAX_BROKEN_ROWS:
                raise TaskFileError(f"{path}: is not valid JSON: {error}") from error
            rows_read, broken = rows_read + 1, broken + 1
            yield Record.broken(Location(path, rows_read, line), f"is not valid JSON: {error}")
            following = _NEXT_ROW.search(text, start)
            end = following.end() if following else len(text)
            continue

        is_list = isinstance(value, list)
        for row in value if is_list else [value]:
            rows_read += 1
            location = Location(path, rows_read, None if is_list else line)
            if isinstance(row, dict):
                yield Record.from_cells(location, row.items())
            else:
                yield Record.broken(location, f"expected an object with fields, found {row!r:.40}")


def _read_toml(path: Path, text: str) -> Iterator[Record]:
    try:
        rows = printable(tomllib.loads(text).get("tasks"))
    except (ValueError, RecursionError) as error:
        raise TaskFileError(f"{path}: is not valid TOML: {error}") from error
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise TaskFileError(f"{path}: holds no rows; begin each with the line [[tasks]]")
    for number, row in enumerate(rows, start=1):
        yield Record.from_cells(Location(path, number), row.items())


def _read_csv(path: Path, text: str) -> Iterator[Record]:
    lines = _split_csv(path, text)
    _, header = next(lines, (None, []))
    for location, cells in lines:
        if len(cells) > len(header):
            yield Record.broken(
                location,
                f"has {len(cells)} cells, but the header ({', '.join(header):.200}) has "
                f"{len(header)}; start the file with its header, and put double quotes around "
                "any cell that holds the delimiter",
            )
            continue
        padding = [""] * (len(header) - len(cells))
        yield Record.from_cells(location, zip(header, cells + padding, strict=True))


def _split_csv(path: Path, text: str) -> Iterator[tuple[Location, list[str]]]:
    """The header and then each row that is not blank, without its trailing empty cells."""
    # csv.Sniffer is misled by the code in the cells, so only the first line decides.
    first_line = text.lstrip().partition("\n")[0]
    delimiter = max(_CSV_DELIMITERS, key=first_line.count)
    # The default of 128 KiB a cell is less than some test suites.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        # Leading spaces are indentation, unless the header shows that they are padding.
        skipinitialspace=f"{delimiter} " in first_line,
        strict=True,
    )
    row, line = 0, 1
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            is_excel_delimiter_hint = line == 1 and cells == ["sep="]
            if cells and not is_excel_delimiter_hint:
                yield Location(path, row, line), cells
                row += 1
            line = reader.line_num + 1
    except csv.Error as error:
        where = Location(path, row, line) if row else f"{path}, header"
        raise TaskFileError(
            f"{where}: is not valid CSV ({error}); close each quoted cell, and double the "
            "quotes inside it"
        ) from error
