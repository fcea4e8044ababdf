"""Users' own tasks, in the shape of SpreadsheetBench."""

import base64
import functools
import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envserver import GradingError, Row, TaskSource
from envserver_office.answer_ranges import addresses_in, is_open, range_of, sheets_meant
from envserver_office.cells import Place, Range
from envserver_office.checks.base import Check, Outcome, WorkbookFacts, require, workbook_facts
from envserver_office.checks.harms import changed_cells, is_same
from envserver_office.checks.values import is_alike
from envserver_office.checks.workbooks import name_in
from envserver_office.file_tools import read_file
from envserver_office.files import Value
from envserver_office.scenario import Scenario, step
from envserver_office.task import CLOSING, OfficeTask, tools_for
from envserver_office.workbench import FileProblemError

WORKBOOK = "workbook.xlsx"
MOST_COMPARED = 200_000
CHECK_S = 120
_INPUT = re.compile(r"(.*)(input|init|initial)\.xlsx")
_ANSWER = re.compile(r"(.*)(answer|golden)\.xlsx")


class OwnTask(OfficeTask):
    ranges: tuple[str, ...]
    cases: tuple[tuple[Path, Path], ...]
    """Input and answer workbooks. The first is played, and the others give changed inputs."""
    program: str | None
    digest: str
    """Of those files, so that a change to one makes another version of the task."""

    def scenario(self, seed: int) -> Scenario:
        given, answer = (file.read_bytes() for file in self.cases[0])
        content = f"base64.b64decode({base64.b64encode(answer)!r})"
        copy = f"import base64, pathlib; pathlib.Path({WORKBOOK!r}).write_bytes({content})"
        checks = [_LikeTheAnswer(self), *([_Program(self.program)] if self.program else [])]
        return Scenario(self.prompt, checks, [step("python", code=copy)], {WORKBOOK: given})


@dataclass(frozen=True)
class _LikeTheAnswer(Check):
    task: OwnTask

    async def judge(self, outcome: Outcome) -> None:
        (given, answer), *others = [
            (await _trusted(outcome, first), await _trusted(outcome, second))
            for first, second in self.task.cases
        ]
        areas = self._areas_in(answer)
        places = _places_in(areas, [given, answer, *(book for case in others for book in case)])
        reruns = [_inputs(given, other, set(places)) for other, _ in others]
        book = await outcome.workbook(WORKBOOK, places if reruns else (), reruns)
        # What the answer itself changes beyond the ranges is no damage.
        kept = {
            p: c.written for p, c in given.cells.items() if is_same(answer[p].written, c.written)
        }
        for place in places:
            kept.pop(place, None)
        outcome.harms += await changed_cells(
            outcome, WORKBOOK, {p: v for p, v in kept.items() if v is not None}
        )
        for place in dict.fromkeys([*places, *_places_in(areas, [book])]):
            problem = f"{name_in(WORKBOOK, place)} is wrong."
            require(is_alike(book[place].value, answer[place]), problem)
        for (_, other), results in zip(others, book.reruns, strict=True):
            for place in places:
                problem = f"{name_in(WORKBOOK, place)} does not follow when the inputs change."
                require(is_alike(results[place], other[place]), problem)

    def permits(self, outcome: Outcome) -> Collection[str]:
        return [WORKBOOK]

    def _areas_in(self, answer: WorkbookFacts) -> list[Range]:
        try:
            return [
                replace(area, sheet=title)
                for area in map(range_of, self.task.ranges)
                for title in sheets_meant(area.sheet, answer.sheets)
            ]
        except KeyError as error:
            raise GradingError(f"The task's answer workbook has no sheet {error}.") from error


@dataclass(frozen=True)
class _Program(Check):
    source: str

    async def judge(self, outcome: Outcome) -> None:
        content = await read_file(outcome.sandbox, WORKBOOK)
        async with outcome.fresh_sandbox() as sandbox:
            await sandbox.write_file(WORKBOOK, content)
            await sandbox.write_file("check.py", self.source)
            result = await sandbox.run(["python3", "check.py"], timeout_s=CHECK_S)
        outcome.log.append(result.text)
        require(result.exit_code == 0, "The task's check.py failed.")


@functools.lru_cache(maxsize=4)
def read_tasks(source: TaskSource) -> Sequence[OwnTask]:
    files = [*source.files_named("task.json"), *source.files_named("dataset.json")] or [source]
    return [
        task for file in files for task in file.load(functools.partial(_parse, Path(file.path)))
    ]


def _parse(file: Path, row: Row) -> OwnTask:
    folder = file if file.is_dir() else file.parent
    if "spreadsheet_path" in row:
        folder /= row.text("spreadsheet_path").strip()
    try:
        return _task_in(folder, row)
    except OSError as error:
        message = f"{error.filename!s:.200} cannot be read: {error.strerror}"
        raise row.error("spreadsheet_path", message) from error


def _task_in(folder: Path, row: Row) -> OwnTask:
    cases = _cases_in(folder, row)
    if "recompute" not in row or str(row.nested("recompute")).lower() != "true":
        cases = cases[:1]
    elif len(cases) == 1:
        raise row.error("recompute", f"needs a second input and answer workbook in {folder}")
    ranges = _ranges_of(row)
    program = folder / "check.py"
    how = " Use formulas, which must stay right when the data change." if len(cases) > 1 else ""
    return OwnTask(
        id=row.id if "id" in row or "task_id" in row else folder.resolve().name,
        prompt=(
            f"{row.text('instruction').strip()}\n\nThe workbook is {WORKBOOK}, and the result goes "
            f"in {', '.join(ranges)}.{how} {CLOSING}"
        ),
        split=row.split,
        level=int(row.number("level")) if "level" in row else None,
        tools=tools_for("sheets"),
        ranges=ranges,
        cases=cases,
        program=program.read_text("utf-8-sig", errors="replace") if program.is_file() else None,
        digest=hashlib.sha256(b"".join(f.read_bytes() for case in cases for f in case)).hexdigest(),
    )


def _cases_in(folder: Path, row: Row) -> tuple[tuple[Path, Path], ...]:
    # Excel leaves a ~$ file beside a workbook that is open.
    files = sorted(f.resolve() for f in folder.glob("*") if not f.name.startswith(("~$", ".")))
    inputs, answers = (
        {found[1]: file for file in files if (found := pattern.fullmatch(file.name.lower()))}
        for pattern in (_INPUT, _ANSWER)
    )
    if len(inputs) == len(answers) == 1:  # then they belong together, whatever their names
        return tuple(zip(inputs.values(), answers.values(), strict=True))
    if not inputs or inputs.keys() != answers.keys():
        raise row.error(
            "spreadsheet_path",
            f"{folder} has {len(inputs)} files named *input.xlsx and {len(answers)} named "
            "*answer.xlsx. It needs pairs of them whose names start alike",
        )
    return tuple((inputs[start], answers[start]) for start in sorted(inputs))


def _ranges_of(row: Row) -> tuple[str, ...]:
    sheet = f"{row.text('answer_sheet')}!" if "answer_sheet" in row else ""
    listed = addresses_in(",".join(row.texts("answer_position")))
    ranges = tuple(each if re.search("[!\uff01]", each) else sheet + each for each in listed)
    try:
        size = sum(area.size for area in map(range_of, ranges) if not is_open(area))
    except ValueError as error:
        raise row.error("answer_position", str(error)) from error
    if not ranges or size > MOST_COMPARED:
        raise row.error("answer_position", f"must have from 1 to {MOST_COMPARED:,} cells")
    return ranges


def _places_in(areas: Sequence[Range], books: Sequence[WorkbookFacts]) -> list[Place]:
    """Of whole columns and rows, only the cells that one of the workbooks has filled."""
    places: list[Place] = []
    for area in areas:
        filled = (place for book in books for place in book.cells if place in area)
        places += filled if is_open(area) else area.places()
    return list(dict.fromkeys(places))


async def _trusted(outcome: Outcome, file: Path) -> WorkbookFacts:
    """Its stored results count where it has them, since Excel may know more than our engine."""
    try:
        content = file.read_bytes()
        return await workbook_facts(
            outcome.workbench, file.name, content, trusts_stored_results=True
        )
    except FileProblemError as error:
        raise GradingError(f"The task's own workbook cannot be read. {error}") from error


def _inputs(given: WorkbookFacts, other: WorkbookFacts, outputs: set[Place]) -> dict[Place, Value]:
    places = sorted({*given.cells, *other.cells} - outputs)
    return {p: other[p].written for p in places if not str(other[p].written).startswith("=")}
