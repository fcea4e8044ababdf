"""Reads rows of our own, and CodeContests rows as DeepMind and SandboxFusion write them."""

import math

from envserver import Row, TaskFormat
from envserver_coding.programs.formats.cases import (
    cases_of,
    function_called_by,
    pairs_in,
    require_unicode,
)
from envserver_coding.programs.formats.problem import Problem, languages_in, program_task
from envserver_coding.programs.languages import language_of
from envserver_coding.programs.task import DEFAULT_MEMORY_MB, DEFAULT_TIME_S, Case, ProgramTask
from envserver_coding.rows import optional_text

STATEMENTS = ("prompt", "description", "content")
CONTEST_CASES = ("public_tests", "private_tests", "generated_tests")
# By CodeContests' numbers, the best first. Its 1 is Python 2, and its Java classes have any name.
CONTEST_LANGUAGES = {2: "cpp", 3: "python"}


def parse(row: Row) -> ProgramTask:
    statement_field = next((field for field in STATEMENTS if field in row), "prompt")
    fields = [field for field in ("cases", *CONTEST_CASES) if field in row] or ["test"]
    solution, language, accepted = _solutions(row)
    is_named = row.id_field is None and "name" in row
    problem = Problem(
        statement=row.text(statement_field),
        statement_field=statement_field,
        cases=[case for field in fields for case in _cases_in(row, field)],
        cases_field=fields[0],
        time_limit_s=_time_s(row),
        memory_mb=_memory_mb(row),
        solution=solution,
        solution_language=language,
        accepted=accepted,
        ignore_case="cases" not in row,
        settings={"id": row.text("name").strip()} if is_named else {},
    )
    return program_task(row, problem)


def _cases_in(row: Row, field: str) -> list[Case]:
    given = row.nested(field)
    if function_called_by(given) is not None:
        raise row.error(field, "a case calls a function, which a program's cannot")
    return cases_of(row, field, pairs_in(row, field, given))


def _solutions(row: Row) -> tuple[str | None, str | None, list[str]]:
    """The reference, its language, and the accepted solutions in Python 3."""
    if solution := optional_text(row, "solution"):
        guess = language_of(solution)
        return solution, guess.name if guess else None, []
    match row.nested("solutions") if "solutions" in row else None:
        case {"language": list(numbers), "solution": list(sources)}:
            pairs = [(n, s) for n, s in zip(numbers, sources, strict=False) if isinstance(s, str)]
            accepted = [source for n, source in pairs if CONTEST_LANGUAGES.get(n) == "python"]
            for number, name in CONTEST_LANGUAGES.items():
                first = next((source for n, source in pairs if n == number), None)
                if first and name in languages_in(row):
                    require_unicode(row, "solutions", first)
                    return first, name, accepted
    return None, None, []


def _time_s(row: Row) -> float:
    match row.nested("time_limit") if "time_limit" in row else None:
        case dict(parts) if any(isinstance(n, int) and abs(n) >= 2**63 for n in parts.values()):
            raise row.error("time_limit", "expected seconds and nanos that fit 64 bits")
        case {"seconds": int(seconds), "nanos": int(nanos)}:
            return seconds + nanos / 1e9 or DEFAULT_TIME_S
        case {"seconds": int(seconds)}:
            return seconds or DEFAULT_TIME_S
        case None:
            return DEFAULT_TIME_S
    return row.number("time_limit")


def _memory_mb(row: Row) -> int:
    size = row.number("memory_limit_bytes") if "memory_limit_bytes" in row else 0
    return math.ceil(size / 1e6) or DEFAULT_MEMORY_MB


FORMATS = (
    TaskFormat("a program", ("cases",), parse),
    *(TaskFormat("CodeContests", (column,), parse) for column in CONTEST_CASES),
    TaskFormat("SandboxFusion's CodeContests", ("content", "test"), parse),
)
