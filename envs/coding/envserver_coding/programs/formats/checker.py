"""Reads a row's checker program."""

import functools
import re
from pathlib import Path

from envserver import Row
from envserver_coding.functions.formats.problem import python
from envserver_coding.functions.snippet import parsed
from envserver_coding.programs.languages import language_of
from envserver_coding.programs.task import Checker

MOST_HEADER_BYTES = 2 * 1024 * 1024
_INCLUDES_TESTLIB = re.compile(r'#\s*include\s*["<]testlib\.h[">]')


def checker_in(row: Row) -> Checker | None:
    """The column's name tells the convention."""
    if "checker" in row:
        return _by_testlib(row, row.text("checker"))
    if "generated_checker" in row:
        code = python(row, "generated_checker", row.text("generated_checker")).source
        return Checker(code=code, language="python", convention="open-r1")
    return None


def _by_testlib(row: Row, code: str) -> Checker:
    if _INCLUDES_TESTLIB.search(code):
        return Checker(code=code, language="cpp", convention="testlib", testlib=_testlib(row))
    # An #include is a comment in Python, but no whole program in C parses as Python.
    language = None if parsed(code) else language_of(code)
    if language and language.name != "python":
        return Checker(code=code, language=language.name, convention="testlib")
    python(row, "checker", code)
    if not re.search(r"exit|quit|\bassert\b|\braise\b", code, re.IGNORECASE):
        raise row.error(
            "checker",
            "never exits with a code, so it would accept anything. If it prints its verdict, as "
            "open-r1's checkers do, put it in the column generated_checker",
        )
    return Checker(code=code, language="python", convention="testlib")


def _testlib(row: Row) -> str | None:
    file = row.folder / "testlib.h"
    if file.is_file() and (status := file.stat()).st_size <= MOST_HEADER_BYTES:
        return _text_of(file, status.st_mtime_ns)
    if "image" in row:
        return None
    message = "includes testlib.h; put that file beside this one, or name an image that has it"
    raise row.error("checker", message)


@functools.lru_cache(maxsize=4)
def _text_of(file: Path, _changed_ns: int) -> str:
    """One copy for all tasks."""
    return file.read_text(encoding="utf-8", errors="replace")
