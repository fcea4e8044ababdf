"""open-r1/codeforces: a statement in parts, the contest's limits, and often a checker."""

import bisect
import math
from collections.abc import Iterator

from envserver import Row, TaskFormat
from envserver_coding.programs.formats.cases import Pair, as_published, cases_of, pairs_in
from envserver_coding.programs.formats.judgeable import flag
from envserver_coding.programs.formats.problem import Problem, program_task
from envserver_coding.programs.task import DEFAULT_MEMORY_MB, DEFAULT_TIME_S, ProgramTask
from envserver_coding.rows import written_id

# The ratings at which the levels from 2 start.
RATINGS = (1200, 1600, 2000, 2400)


def parse(row: Row) -> ProgramTask:
    is_interactive = "interaction_format" in row  # the better reason, which is given later
    if "executable" in row and not flag(row, "executable") and not is_interactive:
        raise row.error("executable", "is false: its makers found that its cases cannot judge it")
    pairs = pairs_in(row, "official_tests", row.nested("official_tests")) + _generated_tests(row)
    memory_mb = row.number("memory_limit") if "memory_limit" in row else DEFAULT_MEMORY_MB
    problem = Problem(
        statement="\n\n".join(_statement(row)),
        statement_field="description",
        cases=cases_of(row, "official_tests", as_published(pairs)),
        cases_field="official_tests",
        time_limit_s=row.number("time_limit") if "time_limit" in row else DEFAULT_TIME_S,
        memory_mb=math.ceil(memory_mb),
        ignore_case="yes and no",
    )
    return program_task(row, problem)


def identify(row: Row) -> dict[str, object]:
    rating = row.number("rating") if "rating" in row else 0
    return {"level": bisect.bisect(RATINGS, rating) + 1 if rating else None}


def _statement(row: Row) -> Iterator[str]:
    if "title" in row:
        yield f"# {row.text('title').strip()}"
    yield row.text("description").strip()
    for heading, field in (("Input", "input_format"), ("Output", "output_format")):
        if field in row:
            yield f"## {heading}\n\n{row.text(field).strip()}"
    examples = pairs_in(row, "examples", row.nested("examples")) if "examples" in row else []
    for case in cases_of(row, "examples", as_published(examples)):
        blocks = (f"```\n{text.rstrip()}\n```" for text in (case.input, case.output))
        yield "## Example\n\nInput\n\n{}\n\nOutput\n\n{}".format(*blocks)
    if "note" in row:
        yield f"## Note\n\n{row.text('note').strip()}"


def _generated_tests(row: Row) -> list[Pair]:
    """Codeforces shows only its small cases whole. The set has large ones in files of their own."""
    is_complete = "official_tests_complete" in row and flag(row, "official_tests_complete")
    if "generated_tests" not in row or not (count := row.number("generated_tests")):
        return []
    contest = written_id(row).partition("/")[0]
    name = f"generated_tests/test_cases_{contest:0>4}.parquet"
    for folder in (row.folder, row.folder.parent):
        if contest.isdigit() and (folder / name).is_file():
            import pyarrow.parquet as pq

            wanted = [("problem_id", "==", written_id(row))]
            table = pq.read_table(folder / name, columns=["input", "output"], filters=wanted)
            if len(table) >= count or is_complete:
                return pairs_in(row, "generated_tests", table.to_pydict())
    if is_complete:
        return []
    raise row.error(
        "generated_tests",
        f"the official tests are incomplete, and the {count:g} others are not in {name}, beside "
        "this file or its folder. Download that, or grade on the small official tests alone with "
        "--map ignore=generated_tests",
    )


FORMAT = TaskFormat(
    "open-r1/codeforces", ("description", "official_tests"), parse, identify=identify
)
