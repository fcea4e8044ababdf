"""KodCode: a question, a solution, and tests for pytest. Its contest problems are programs."""

from dataclasses import replace

from envserver import Row, TaskFormat
from envserver_coding.functions.formats.problem import Problem, function_format, join, python
from envserver_coding.functions.formats.published import level_of, published, taken_by
from envserver_coding.functions.snippet import parsed
from envserver_coding.rows import optional_text

TIME_LIMIT_S = 30.0


def read(row: Row) -> Problem:
    field = "test" if "test" in row else "test_code"
    solution = python(row, "solution", row.text("solution"))
    names = taken_by(python(row, field, row.text(field)), solution)
    statement, starter = row.text("question").strip(), ""
    # In the style `complete`, the question is the code to go on from.
    if (code := parsed(statement)) and code.definitions():
        statement, starter = "Complete the code.", f"{statement}\n"
    given = code.top_level_names() if code else set()
    # Many questions never name what the tests call.
    starter = join([solution.stubs(names, with_records=True, without=given), starter])
    if constants := [name for name in names if name not in {*solution.definitions(), *given}]:
        statement += f"\n\nThe tests also use {', '.join(f'`{name}`' for name in constants)}."
    problem = published(row, statement, starter, solution, field, names, TIME_LIMIT_S)
    return replace(problem, libraries=["pytest"])  # which decides what counts as a test


def _identify(row: Row) -> dict[str, object]:
    level = level_of(optional_text(row, "gpt_difficulty"))
    return {"id": optional_text(row, "question_id"), "level": level}


def _is_program(row: Row) -> bool:
    return row.text("style").strip() == "online_judge"


def _restate_program(row: Row) -> dict[str, object]:
    match row.nested("test"):
        case {"stdin": list(inputs), "stdout": list(outputs)} if len(inputs) == len(outputs):
            cases = [{"input": i, "output": o} for i, o in zip(inputs, outputs, strict=True)]
        case other:
            raise row.error("test", f"expected lists `stdin` and `stdout`, found {other!r:.60}")
    return {"prompt": row.text("question"), "solution": row.text("solution"), "cases": cases}


FORMATS = (
    function_format("KodCode", ("question", "solution", "test"), read, identify=_identify),
    function_format("KodCode", ("question", "solution", "test_code"), read, identify=_identify),
    TaskFormat(
        "KodCode's programs",
        ("question", "solution", "test", "style"),
        _restate_program,
        _is_program,
        _identify,
    ),
)
