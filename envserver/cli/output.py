"""Results go to standard output, and progress to standard error."""

import contextlib
import io
import re
import select
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from pydantic_core import to_json

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


_reserved: TextIO | None = None


class _WaitingFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        """Any process that shares a pipe can make it non-blocking, at any time."""
        while (written := super().write(data)) is None:
            select.select([], [self], [])
        return written


def write_streams_whole() -> None:
    """With PYTHONUNBUFFERED, Python's own streams drop whatever one `write` call leaves over."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        with contextlib.suppress(AttributeError, OSError):  # it is closed, or is no file
            buffer = io.BufferedWriter(_WaitingFile(stream.fileno(), "w", closefd=False))
            whole = io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
            stream.flush()
            setattr(sys, name, whole)


def reserve_standard_output() -> None:
    """What a library prints from now on goes to standard error."""
    global _reserved
    _reserved, sys.stdout = _reserved or sys.stdout, sys.stderr


def print_json(value: object) -> None:
    output = _reserved or sys.stdout
    output.buffer.write(to_json(value, indent=2, inf_nan_mode="null") + b"\n")
    output.flush()


def say(text: str = "") -> None:
    output = _reserved or sys.stdout
    encodable = printable(text).encode(output.encoding, "backslashreplace").decode(output.encoding)
    print(encodable, file=output, flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """What a task or a sandbox wrote must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


@contextlib.contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function that advances it. It shows only on a terminal."""
    # Imported here, so that `serve` starts without it.
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
    hidden = not console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=hidden) as progress:
        bar = progress.add_task(title, total=total)
        yield lambda: progress.advance(bar)
