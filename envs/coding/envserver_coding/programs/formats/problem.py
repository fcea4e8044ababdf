"""What the formats of programs share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envserver import Row
from envserver.toolkit import backstop_s
from envserver_coding.programs.checkers import CHECKER_S
from envserver_coding.programs.formats.checker import checker_in
from envserver_coding.programs.formats.comparison import rule_for_case, rule_for_numbers
from envserver_coding.programs.formats.judgeable import (
    flag,
    refuse_interactive,
    refuse_several_answers,
)
from envserver_coding.programs.formats.solutions import packages_of
from envserver_coding.programs.formats.statement import Statement
from envserver_coding.programs.languages import LANGUAGES, language_named
from envserver_coding.programs.task import Case, IgnoreCase, ProgramTask
from envserver_coding.rows import common_fields, optional_text

# What a compiler or a language's runtime may need beside the program's own memory.
SPARE_MB, ROOMY_MB = 512, 1024


@dataclass(frozen=True)
class Problem:
    """The parts of a task that each format keeps in its own way."""

    statement: str
    statement_field: str
    cases: Sequence[Case]
    cases_field: str
    time_limit_s: float
    memory_mb: int
    solution: str | None = None
    solution_language: str | None = "python"
    accepted: Sequence[str] = ()
    """All of the row's solutions."""
    ignore_case: IgnoreCase = False
    """As the set's makers have it."""
    is_lenient: bool = False
    """Whether its makers import common modules for a program, and take 2.0 for 2."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Other fields of the task."""


def program_task(row: Row, problem: Problem) -> ProgramTask:
    _refuse_files(row)
    statement, cases = Statement(problem.statement), problem.cases
    refuse_interactive(row, problem.statement_field, statement)
    if not any(case.output and not case.output.isspace() for case in cases):
        message = "has no case with an output, so an empty program would pass"
        raise row.error(problem.cases_field, message)
    if (checker := checker_in(row)) is None:
        refuse_several_answers(row, problem.statement_field, statement, cases)

    fields = {"time_limit_s": problem.time_limit_s, **common_fields(row), **problem.settings}
    if not (fields["packages"] or fields["image"]):
        own = problem.solution if problem.solution_language == "python" else None
        fields["packages"] = packages_of(own or "", problem.accepted)
    time_s, memory_mb = fields["time_limit_s"], _memory_mb(row, problem)
    case_s = backstop_s(time_s) + (2 * backstop_s(CHECKER_S) if checker else 0)
    limits = {"grading_s": 3600 + len(cases) * case_s}
    if memory_mb + SPARE_MB > ROOMY_MB:
        limits["memory_mb"] = memory_mb + SPARE_MB
    languages = languages_in(row)
    if problem.solution and problem.solution_language in languages:
        languages.sort(key=lambda name: name != problem.solution_language)
    return ProgramTask(
        prompt=f"{problem.statement.strip()}\n\n{_how_to_answer(languages, time_s, memory_mb)}",
        cases=cases,
        languages=languages,
        solution=problem.solution,
        reference_reward=1.0 if problem.solution else None,
        memory_mb=memory_mb,
        checker=checker,
        implicit_imports=problem.is_lenient,
        limits=limits,
        **_comparison(row, problem, statement),
        **fields,
    )


def languages_in(row: Row) -> list[str]:
    languages = []
    for label in ",".join(row.texts("language")).split(",") if "language" in row else ():
        if (language := language_named(label)) is None:
            raise row.error("language", f"expected {', '.join(LANGUAGES)}; found {label!r:.40}")
        languages.append(language.name)
    return list(dict.fromkeys(languages or ["python", *LANGUAGES]))


def _refuse_files(row: Row) -> None:
    for name in filter(row.__contains__, ("input_file", "output_file")):
        raise row.error(name, "is not supported: programs read standard input and print")
    if (optional_text(row, "input_mode") or "stdio").strip() != "stdio":
        raise row.error("input_mode", "must be stdio: programs read standard input and print")


def _memory_mb(row: Row, problem: Problem) -> int:
    if "memory_mb" not in row:
        return problem.memory_mb
    if (megabytes := row.number("memory_mb")) % 1:
        raise row.error("memory_mb", f"expected a whole number, found {megabytes:g}")
    return int(megabytes)


def _comparison(row: Row, problem: Problem, statement: Statement) -> dict[str, Any]:
    if "tolerance" in row:
        rule: dict[str, Any] = {"tolerance": row.number("tolerance")}
    else:
        rule = rule_for_numbers(statement, problem.cases, by_value=problem.is_lenient)
    if "ignore_case" in row:
        return rule | {"ignore_case": flag(row, "ignore_case")}
    return rule | {"ignore_case": rule_for_case(statement, problem.cases, problem.ignore_case)}


def _how_to_answer(languages: list[str], time_s: float, memory_mb: int) -> str:
    """In a fixed order, which does not tell the solution's language."""
    *others, last = [f"`{each.file}`" for each in LANGUAGES.values() if each.name in languages]
    files = (
        f"one of {', '.join(others)} or {last}, if its language is installed" if others else last
    )
    return (
        "Write a program that reads standard input and prints the answer. Each hidden case may "
        f"take {time_s:g} s and {memory_mb} MB. Save it as {files}; or, if you cannot, give it "
        "as your answer, in a fenced block that names its language."
        + (" In Java, the class is `Main`." if "java" in languages else "")
    )
