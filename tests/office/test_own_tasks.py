"""Users' own tasks: folders of their own, and SpreadsheetBench's layout."""

import datetime
import json
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from envserver.check.soundness import check_tasks
from envserver.environment.loading import load_environment
from envserver.tasks.choice import TaskChoice
from envserver.tasks.records import TaskFileError
from envserver_protocol.requests import Reset
from tests.programs import need_data

TASK = {"instruction": "Double column A.", "answer_position": "'my, data'!B1:B2"}
IS_BOLD = "import openpyxl\nassert openpyxl.load_workbook('workbook.xlsx').active['B1'].font.b"


def write_case(folder, numbers, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    book = openpyxl.Workbook()
    book.active.title = "My, data"
    for number in numbers:
        book.active.append([number])
    book.save(folder / f"{prefix}input.xlsx")
    for row in (1, 2):
        book.active.cell(row, 2, f"=2*A{row}").font = openpyxl.styles.Font(bold=True)
    book.save(folder / f"{prefix}answer.xlsx")


def write_task(folder, **fields):
    write_case(folder, [1, 2])
    (folder / "task.json").write_text(json.dumps(TASK | fields, indent=2))


async def reward_for(clerk, task_id, *writes):
    await clerk.reset(task_id=task_id)
    for address, value in writes:
        await clerk.do("write_range", path="workbook.xlsx", range=address, values=[[value]])
    return (await clerk.score()).reward


@pytest.mark.slow
async def test_folders_are_checked_and_judged_by_their_ranges_and_their_own_checks(
    connect, tmp_path
):
    tasks = tmp_path / "tasks"
    write_task(tasks / "plain")
    write_task(tasks / "live", recompute=True)
    write_case(tasks / "live", [5, 7], "extra_")
    write_task(tasks / "bold")
    (tasks / "bold" / "check.py").write_text(IS_BOLD)
    clerk = await connect(TaskChoice(str(tasks)))
    resets = [Reset(task_id=name) for name in ("plain", "live", "bold")]
    assert (await check_tasks(clerk.manager, clerk.loaded, resets, lambda: None)).rejected == []

    typed, formulas = [("B1", 2), ("B2", "4.001")], [("B1:B2", "=A1+A1")]
    assert await reward_for(clerk, "plain", *typed) == 1
    assert await reward_for(clerk, "plain", *typed, ("A1", 9)) == 0.5
    assert await reward_for(clerk, "plain", ("B1", 2)) == 0
    assert [await reward_for(clerk, "live", *each) for each in (typed, formulas)] == [0, 1]
    assert await reward_for(clerk, "bold", *formulas) == 0


async def test_spreadsheetbenchs_layout_is_read(connect, tmp_path):
    for case in (1, 2):
        write_case(tmp_path / "set/spreadsheet/59-1", [case, 3], f"{case}_59-1_")
    row = TASK | {"id": "59-1", "spreadsheet_path": "spreadsheet/59-1", "answer_position": "B1, B2"}
    (tmp_path / "set/dataset.json").write_text(json.dumps([row]))
    clerk = await connect(TaskChoice(str(tmp_path / "set")))
    assert await reward_for(clerk, "59-1", ("B1", 2), ("B2", 6)) == 1


def test_one_bad_task_is_left_out_and_splits_may_share_names(tmp_path):
    for name in ("train/1", "test/1", "train/cut"):
        write_task(tmp_path / name)
    write_task(tmp_path / "train/odd", answer_position="the top")
    (tmp_path / "train/cut/task.json").write_text("{")
    (tmp_path / "test/1/answer.xlsx").rename(tmp_path / "test/1/other_golden.xlsx")
    catalog = load_environment("office", TaskChoice(str(tmp_path))).catalog
    assert [[task.id for task in catalog.tasks(s)] for s in catalog.splits] == [["1"], ["test/1"]]
    assert [Path(name).parent.name for name in catalog.left_out] == ["cut", "odd"]


def test_every_row_of_the_spreadsheetbench_sample_loads():
    choice = TaskChoice(str(need_data("spreadsheetbench/dataset.json")))
    catalog = load_environment("office", choice).catalog
    assert (len(catalog.tasks()), catalog.left_out) == (40, {})


@pytest.mark.slow
@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
async def test_a_whole_column_is_compared_by_the_kind_of_each_cell(connect, tmp_path, epoch):
    write_task(tmp_path / "kinds", answer_position="\u201cMy, data\u201d!B:B")
    book = openpyxl.load_workbook(tmp_path / "kinds/input.xlsx")
    book.epoch = epoch
    book.save(tmp_path / "kinds/input.xlsx")
    values = [datetime.time(9, 30), 0.004, "00501", "Nan", datetime.date(2024, 1, 31), True]
    for row, value in enumerate(values, 1):
        book.active.cell(row, 2, value)
    book.active["B2"].number_format = "0.0%"
    book.save(tmp_path / "kinds/answer.xlsx")
    clerk = await connect(TaskChoice(str(tmp_path / "kinds")))
    answers = ["=TIME(9,30,0)", "=4/1000", "00501", "Nan", "2024-01-31", "=1<2"]
    right = [(f"B{row}", answer) for row, answer in enumerate(answers, 1)]
    assert await reward_for(clerk, "kinds", *right) == 1
    for wrong in [("B1", "=TIME(9,37,0)"), ("B2", 0), ("B3", 501), ("B900", "left over")]:
        assert await reward_for(clerk, "kinds", *right, wrong) == 0, wrong


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"answer_position": "the top"}, "is no range"),
        ({"answer_position": "A1:ZZ99999"}, "200,000 cells"),
        ({"spreadsheet_path": "elsewhere"}, "has 0 files named"),
        ({"recompute": True}, "needs a second input"),
        ({"instruction": ""}, "instruction"),
    ],
)
def test_a_bad_task_is_named(tmp_path, fields, message):
    write_task(tmp_path, **fields)
    with pytest.raises(TaskFileError, match=message):
        load_environment("office", TaskChoice(str(tmp_path)))
