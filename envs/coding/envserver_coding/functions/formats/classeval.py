"""ClassEval: the skeleton of a class, and unittest classes in its module."""

import re

from envserver import Row
from envserver_coding.functions.formats.problem import Problem, function_format, join, python
from envserver_coding.functions.formats.published import published
from envserver_coding.functions.snippet import parsed

TIME_LIMIT_S = 5.0
"""For each class of tests."""
_UNMARKED_STATIC = re.compile(r"(?<=\n\n)(?=    def \w+\((?!\s*(?:self|cls)\b))")


def read(row: Row) -> Problem:
    name = row.text("class_name").strip()
    solution = python(row, "solution_code", row.text("solution_code"))
    if name not in solution.definitions():
        raise row.error("class_name", f"`solution_code` defines no class {name!r:.60}")
    # Its makers' grader adds the imports and the decorator to every answer.
    skeleton = _UNMARKED_STATIC.sub("    @staticmethod\n", row.text("skeleton"))
    imports = row.texts("import_statement") if "import_statement" in row else []
    imports = [line.strip() for line in imports if line != "[]"]
    starter = join([*(line for line in imports if line not in skeleton), skeleton])
    statement = f"Complete the class `{name}`."
    if not parsed(starter):  # a few have a docstring that is badly quoted or indented
        statement += f"\n\n```python\n{skeleton.strip()}\n```"
        starter = join([*imports, solution.stubs([name])])
    limit_s = TIME_LIMIT_S * max(len(row.texts("test_classes")) if "test_classes" in row else 0, 2)
    return published(row, statement, starter, solution, "test", [name], limit_s, as_of_2023=True)


FORMAT = function_format("ClassEval", ("skeleton", "solution_code", "class_name", "test"), read)
