"""DeepCoder: `tests` keeps the shape of the set from which each row was taken."""

from envserver import Row, Task, TaskFormat
from envserver_coding.programs.formats import livecodebench
from envserver_coding.programs.formats.either import task_of
from envserver_coding.programs.formats.published import Published, function_in_metadata
from envserver_coding.programs.formats.solutions import solutions_in
from envserver_coding.rows import optional_text

TIME_S = 12.0


def parse(row: Row) -> Task:
    tests = row.nested("tests")
    given = Published(
        statement=row.text("problem"),
        statement_field="problem",
        tests=tests,
        tests_field="tests",
        time_limit_s=time_limit_s(tests),
        starter=optional_text(row, "starter_code") or "",
        function=function_in_metadata(row),
        solutions=solutions_in(row),
    )
    return task_of(row, given)


def time_limit_s(tests: object) -> float:
    match tests:
        case [{"testtype": str()}, *_]:
            return livecodebench.TIME_S
    return TIME_S


FORMAT = TaskFormat("DeepCoder", ("problem", "tests"), parse)
