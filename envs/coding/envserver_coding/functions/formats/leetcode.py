"""LeetCodeDataset: `query` is the statement, and `prompt` has imports, node classes and helpers."""

import re

from envserver import Row
from envserver_coding.functions.formats.problem import Problem, function_format, python
from envserver_coding.functions.formats.published import level_of

_ENTRY_POINT = re.compile(r"(\w+)\(\)\.\w+")


def read(row: Row) -> Problem:
    row.ignore("input_output")  # the same cases as in `test`
    entry_point = row.text("entry_point").strip()
    if not (found := _ENTRY_POINT.fullmatch(entry_point)):
        raise row.error("entry_point", f"expected Solution().method, found {entry_point!r:.60}")
    name = found[1]
    helpers = python(row, "prompt", row.text("prompt"))
    completion = python(row, "completion", row.text("completion"))
    if name not in completion.definitions():
        raise row.error("completion", f"defines no class {name!r}")
    tests = python(row, "test", row.text("test"))
    if "check" not in tests.functions():
        raise row.error("test", "defines no function `check`")

    given = helpers.without_functions()
    method = entry_point.rpartition(".")[2]
    return Problem(
        statement=row.text("query"),
        starter=f"{given}\n\n{completion.stubs([name], only_methods={method})}",
        entry_points=[name],
        setup=helpers.source,
        tests=f"{tests.source}\n\ncheck({entry_point})\n",
        solution=f"{given}\n\n{completion.source}",
        settings={"written_for_one_process": True},
    )


def _identify(row: Row) -> dict[str, object]:
    """Before version 0.3.1, the difficulty is in `meta`."""
    if "difficulty" in row:
        return {"level": level_of(row.text("difficulty"))}
    meta = row.nested("meta") if "meta" in row else None
    return {"level": level_of(meta.get("difficulty"))} if isinstance(meta, dict) else {}


FORMAT = function_format(
    "LeetCodeDataset",
    ("prompt", "entry_point", "test", "query", "completion"),
    read,
    identify=_identify,
)
