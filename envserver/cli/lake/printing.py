"""Rows as a table, as CSV or as JSON."""

import csv
import io
import sys
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

import typer
from pydantic_core import to_json, to_jsonable_python
from rich.cells import cell_len, set_cell_size

from envserver.cli.output import print_json, printable, say, warn
from envserver_protocol.errors import EnvserverError

Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
WIDEST_CELL = 140
# A spreadsheet would run a cell that starts so.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def print_rows(rows: Sequence[dict[str, Any]], as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise EnvserverError("Give --json or --csv, not both.")
    if as_json:
        print_json(_plain(rows))
    elif not rows:
        warn("Nothing matches.")
    elif as_csv:
        _print_csv(rows)
    else:
        _print_table(rows)


def _print_csv(rows: Sequence[dict[str, Any]]) -> None:
    for values in [rows[0].keys(), *(_plain(row).values() for row in rows)]:
        line = io.StringIO()
        csv.writer(line).writerow(map(_inert, values))
        text = line.getvalue()
        sys.stdout.buffer.write(
            (printable(text[:-2]) + "\n" if sys.stdout.isatty() else text).encode()
        )


def _inert(value: object) -> object:
    if isinstance(value, list | dict):
        return to_json(value).decode()
    if isinstance(value, str) and (
        value.startswith(_FORMULA_STARTS) or value.lstrip().startswith("=")
    ):
        return f"'{value}"
    return value


def _print_table(rows: Sequence[dict[str, Any]]) -> None:
    lines = [list(map(_shown, rows[0])), *(list(map(_shown, row.values())) for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(set_cell_size, line, widths)).rstrip())


def _shown(value: object) -> str:
    match value:
        case None:
            return "-"
        case float():
            return f"{value:.4g}" if abs(value) < 10_000 else f"{value:.0f}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case list():
            text = ", ".join(map(_shown, value))
        case _:
            text = str(_plain(value))
    text = printable(text[: WIDEST_CELL + 1]).replace("\n", "\\n").replace("\t", "\\t")
    return text if len(text) <= WIDEST_CELL else f"{text[: WIDEST_CELL - 1]}…"


def _plain(value: Any) -> Any:
    """What JSON can hold."""
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Decimal):
        return float(value)
    return to_jsonable_python(value, bytes_mode="hex", fallback=str)
