"""Turn a row of a task file into a function task. The row's fields tell its format."""

from envserver import Row
from envserver_coding.functions.formats import evalplus, evalplus_export, humaneval, mbpp, own
from envserver_coding.functions.formats.problem import Format
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask, function_prompt
from envserver_coding.rows import common_fields

_PLAIN = (own.FORMAT, humaneval.FORMAT, mbpp.SANITIZED, mbpp.FULL)
# EvalPlus adds to the fields of HumanEval and MBPP, and the first format that fits is taken.
_FORMATS = (own.FORMAT, evalplus.FORMAT, *evalplus_export.FORMATS, *_PLAIN[1:])


def parse_row(row: Row) -> FunctionTask:
    """None of the row's code is run."""
    problem = _format_of(row).read(row)
    return FunctionTask(
        prompt=function_prompt(problem.statement, problem.starter),
        files={SOLUTION_FILE: problem.starter},
        entry_points=problem.entry_points,
        setup=problem.setup,
        tests=problem.tests,
        solution=problem.solution,
        **{**common_fields(row), **problem.settings},
    )


def _format_of(row: Row) -> Format:
    for candidate in _FORMATS:
        if candidate.fits(row):
            return candidate
    nearest = max(_PLAIN, key=lambda each: each.likeness_to(row))
    needs = "; ".join(f"{each.name} needs {', '.join(each.needs)}" for each in _PLAIN)
    raise row.error(
        nearest.missing_from(row)[0],
        "is missing or empty, so the row fits no format. "
        f"It has {', '.join(row.fields) or 'no values'}; {needs}; a program needs prompt, cases; "
        "a repair needs FAIL_TO_PASS; a kernel needs reference, inputs. "
        "To read a field from another column, use --map FIELD=COLUMN",
    )
