"""BigCodeBench and its Hard subset: a function to complete, and unittest classes in its module."""

from envserver import Row, TaskFormat
from envserver_coding.functions.formats.problem import (
    Problem,
    function_format,
    function_name,
    join,
    python,
)
from envserver_coding.functions.formats.published import published
from envserver_coding.functions.snippet import parsed

TIME_LIMIT_S = 240.0


def read(row: Row) -> Problem:
    """`--map prompt=instruct_prompt` chooses the prompt in words."""
    name = function_name(row, row.text("entry_point"))
    prompt = row.text("prompt" if "prompt" in row else "complete_prompt")
    statement, starter = prompt, row.text("code_prompt")
    if (code := parsed(prompt)) and name in code.functions():
        statement, starter = f"Complete the function `{name}`.", prompt
    solution = python(row, "canonical_solution", f"{starter}\n{row.text('canonical_solution')}")
    if name not in solution.functions():
        raise row.error("entry_point", f"the prompt defines no function {name!r}")
    # Some solutions use a module that only their tests import.
    lacking = solution.used_names() - solution.bound_names()
    if imports := python(row, "test", row.text("test")).imports_of(lacking):
        starter = join([*imports, starter])
        solution = python(row, "canonical_solution", join([*imports, solution.source]))
    return published(
        row, statement, starter, solution, "test", [name], TIME_LIMIT_S, as_of_2023=True
    )


def _restate_first_layout(row: Row) -> dict[str, str]:
    same = {field: row.text(field) for field in ("prompt", "entry_point", "test")}
    return {**same, "code_prompt": row.text("prompt_wo_doc")}


FORMATS = (
    function_format("BigCodeBench", ("code_prompt", "entry_point", "test"), read),
    TaskFormat(
        "BigCodeBench's first layout",
        ("prompt", "prompt_wo_doc", "entry_point", "test"),
        _restate_first_layout,
    ),
)
