"""Reads CodeContests rows, as DeepMind and SandboxFusion write them, and rows of our own."""

import math
import re

from envserver import Row, TaskFormat
from envserver.toolkit import backstop_s
from envserver_coding.programs.languages import LANGUAGES, language_named, language_of
from envserver_coding.programs.task import DEFAULT_MEMORY_MB, DEFAULT_TIME_S, Case, ProgramTask
from envserver_coding.rows import common_fields, optional_text

STATEMENTS = ("prompt", "description", "content")
CONTEST_CASES = ("public_tests", "private_tests", "generated_tests")
# By CodeContests' numbers, the best first. Its 1 is Python 2, and its Java classes have any name.
CONTEST_LANGUAGES = {2: "cpp", 3: "python"}
DEFAULT_TOLERANCE = 1e-6
# What a compiler or a language's runtime may need beside the program's own memory.
SPARE_MB, ROOMY_MB = 512, 1024
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_DECIMAL = re.compile(r"(?<!\S)-?\d+\.\d+(?!\S)")
_STATED_TOLERANCE = re.compile(
    r"""
    \b(?:error|differ|precision|accura|toleran)[^.]{0,100}?
    (?: (?:10\ ?\^?\ ?[{(]?\ ?|1e)[-\u2212]\ ?(?P<power>\d{1,2}) | 0\.(?P<zeros>0+)1 )\b
    """,
    re.IGNORECASE | re.VERBOSE,
)


def parse_program(row: Row) -> ProgramTask:
    for field in filter(row.__contains__, ("input_file", "output_file")):
        raise row.error(field, "is not supported: programs read standard input and print")
    if (optional_text(row, "input_mode") or "stdio").strip() != "stdio":
        raise row.error("input_mode", "must be stdio: programs read standard input and print")
    statement = row.text(next((field for field in STATEMENTS if field in row), "prompt")).strip()
    cases = _cases(row)
    fields = {"time_limit_s": _contest_time_s(row)} | common_fields(row)
    if row.id_field is None and "name" in row:
        fields["id"] = row.text("name").strip()
    solution, languages = _solution_and_languages(row)
    time_s, memory_mb = fields["time_limit_s"], _memory_mb(row)
    limits = {"grading_s": 3600 + len(cases) * backstop_s(time_s)}
    if memory_mb + SPARE_MB > ROOMY_MB:
        limits["memory_mb"] = memory_mb + SPARE_MB
    return ProgramTask(
        prompt=f"{statement}\n\n{_how_to_answer(languages, time_s, memory_mb)}",
        cases=cases,
        languages=languages,
        solution=solution,
        reference_reward=1.0 if solution else None,
        memory_mb=memory_mb,
        tolerance=_tolerance(row, statement, cases),
        ignore_case="cases" not in row,
        limits=limits,
        **fields,
    )


def _cases(row: Row) -> list[Case]:
    fields = [field for field in ("cases", *CONTEST_CASES) if field in row] or ["test"]
    cases = [case for field in fields for case in _cases_in(row, field)]
    if not any(case.output.strip() for case in cases):
        raise row.error(fields[0], "has no case with an output, so an empty program would pass")
    return cases


def _cases_in(row: Row, field: str) -> list[Case]:
    given = row.nested(field)
    match given:
        case {"input": list(inputs), "output": list(outputs)} if len(inputs) == len(outputs):
            given = [{"input": a, "output": b} for a, b in zip(inputs, outputs, strict=True)]
    cases = []
    for number, case in enumerate(given if isinstance(given, list) else [given], 1):
        match case:
            case {"testtype": "functional"} | {"type": "function_call"}:
                raise row.error(field, f"case {number} calls a function, which a program's cannot")
            case {"input": str(stdin), "output": str(stdout)} | {
                "input": {"stdin": str(stdin)},
                "output": {"stdout": str(stdout)},
            }:
                if half := _HALF_A_PAIR.search(stdin + stdout):
                    raise row.error(field, f"case {number} holds {half[0]!r}, which is not Unicode")
                cases.append(Case(input=stdin, output=stdout))
            case _:
                expected = 'expected {"input": TEXT, "output": TEXT}'
                raise row.error(field, f"case {number}: {expected}, found {case!r:.60}")
    return cases


def _solution_and_languages(row: Row) -> tuple[str | None, list[str]]:
    languages = []
    for label in ",".join(row.texts("language")).split(",") if "language" in row else ():
        if (language := language_named(label)) is None:
            raise row.error("language", f"expected {', '.join(LANGUAGES)}; found {label!r:.40}")
        languages.append(language.name)
    languages = languages or ["python", *LANGUAGES]

    solution = optional_text(row, "solution")
    written_in = (guess := language_of(solution or "")) and guess.name
    match row.nested("solutions") if "solutions" in row and not solution else None:
        case {"language": list(numbers), "solution": list(sources)}:
            for number, name in CONTEST_LANGUAGES.items():
                if number in numbers[: len(sources)] and name in languages and not solution:
                    solution, written_in = sources[numbers.index(number)], name
    if isinstance(solution, str) and (half := _HALF_A_PAIR.search(solution)):
        raise row.error("solutions", f"holds {half[0]!r}, which is not Unicode")
    first = [written_in] if written_in in languages else []
    return solution, list(dict.fromkeys([*filter(None, first), *languages]))


def _contest_time_s(row: Row) -> float:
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
    if "memory_mb" in row:
        row.ignore("memory_limit_bytes")  # ours replaces it, as `time_limit_s` does `time_limit`
        if (megabytes := row.number("memory_mb")) % 1:
            raise row.error("memory_mb", f"expected a whole number, found {megabytes:g}")
        return int(megabytes)
    size = row.number("memory_limit_bytes") if "memory_limit_bytes" in row else 0
    return math.ceil(size / 1e6) or DEFAULT_MEMORY_MB


def _tolerance(row: Row, statement: str, cases: list[Case]) -> float:
    if "tolerance" in row:
        return row.number("tolerance")
    if stated := _STATED_TOLERANCE.search(statement):
        return 10.0 ** -(int(stated["power"]) if stated["power"] else len(stated["zeros"]) + 1)
    # None where all answers are whole, or a large one could be missed by a little.
    return DEFAULT_TOLERANCE if any(_DECIMAL.search(case.output) for case in cases) else 0.0


def _how_to_answer(languages: list[str], time_s: float, memory_mb: int) -> str:
    """In a fixed order, which does not tell the solution's language."""
    *others, last = [f"`{each.file}`" for each in LANGUAGES.values() if each.name in languages]
    files = (
        f"one of {', '.join(others)} or {last}, if its language is installed" if others else last
    )
    return (
        "Write a program that reads standard input and prints the answer. Each hidden case may "
        f"take {time_s:g} s and {memory_mb} MB. Save it as {files}, and call `submit`; or give it "
        "as `submit`'s answer, in a fenced block that names its language."
        + (" In Java, the class is `Main`." if "java" in languages else "")
    )


FORMATS = (
    TaskFormat("a program", ("cases",), parse_program),
    *(TaskFormat("CodeContests", (column,), parse_program) for column in CONTEST_CASES),
    TaskFormat("SandboxFusion's CodeContests", ("content", "test"), parse_program),
)
