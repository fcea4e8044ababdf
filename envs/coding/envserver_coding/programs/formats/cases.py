"""Reads inputs and outputs, in the shapes that data sets give them."""

import re
from collections.abc import Sequence

from envserver import Row
from envserver_coding.programs.task import Case

Pair = tuple[object, object]
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")


def pairs_in(row: Row, field: str, given: object) -> list[Pair]:
    """From a list of cases, or from a list of inputs beside one of outputs."""
    match given:
        case {"input": list(inputs), "output": list(outputs)} | {
            "inputs": list(inputs),
            "outputs": list(outputs),
        }:
            if len(inputs) != len(outputs):
                raise row.error(field, f"has {len(inputs)} inputs and {len(outputs)} outputs")
            return list(zip(inputs, outputs, strict=True))
    pairs: list[Pair] = []
    for number, case in enumerate(given if isinstance(given, list) else [given], 1):
        match case:
            case {"input": {"stdin": stdin}, "output": {"stdout": stdout}} | {
                "input": stdin,
                "output": stdout,
            }:
                pairs.append((stdin, stdout))
            case _:
                raise _bad_case(row, field, number, case)
    return pairs


def function_called_by(given: object) -> str | None:
    """Empty if the cases call a function without naming it."""
    for holder in given if isinstance(given, list) else [given]:
        match holder:
            case {"fn_name": str(name)} | {"metadata": {"func_name": str(name)}} if name.strip():
                return name.strip()
            case {"testtype": "functional"} | {"type": "function_call"}:
                return ""
    return None


def cases_of(row: Row, field: str, pairs: Sequence[Pair]) -> list[Case]:
    cases = []
    for number, (stdin, stdout) in enumerate(pairs, 1):
        if not (isinstance(stdin, str) and isinstance(stdout, str)):
            raise _bad_case(row, field, number, {"input": stdin, "output": stdout})
        require_unicode(row, field, stdin, stdout)
        cases.append(Case(input=stdin, output=stdout))
    return cases


def as_published(pairs: Sequence[Pair]) -> list[Pair]:
    """Public sets also have lists of lines, bare numbers and the line ends of Windows."""
    return [(_text(stdin), _text(stdout)) for stdin, stdout in pairs]


def require_unicode(row: Row, field: str, *texts: str) -> None:
    for text in texts:
        if not text.isascii() and (half := _HALF_A_PAIR.search(text)):
            raise row.error(field, f"holds {half[0]!r}, which is not Unicode")


def _text(value: object) -> object:
    lines = value if isinstance(value, list) else [value]
    if not all(isinstance(line, str | int | float) for line in lines):
        return value
    return "\n".join(map(str, lines)).replace("\r\n", "\n")


def _bad_case(row: Row, field: str, number: int, case: object) -> Exception:
    expected = 'expected {"input": TEXT, "output": TEXT}'
    return row.error(field, f"case {number}: {expected}, found {case!r:.60}")
