"""One environment for every kind of coding task. A task's format tells its kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envserver import Row, Task, TaskQuery
from envserver_coding.functions.environment import Functions
from envserver_coding.functions.formats import parse_row as parse_function
from envserver_coding.functions.generated import generated_tasks
from envserver_coding.harbor.environment import TerminalTasks
from envserver_coding.harbor.loading import parse_folder
from envserver_coding.harbor.task import TerminalTask
from envserver_coding.kernels.environment import Kernels
from envserver_coding.kernels.task import KernelTask, is_kernel, parse_kernel
from envserver_coding.programs.environment import Programs
from envserver_coding.programs.formats import is_program, parse_program
from envserver_coding.programs.task import ProgramTask
from envserver_coding.repair.environment import Repairs
from envserver_coding.repair.formats import is_repair, parse_repair
from envserver_coding.repair.task import RepairTask

SETS = Path(__file__).parent / "task_sets"


class Coding(Functions):
    """Write and repair code in a Linux sandbox with a shell and file tools. Hidden tests grade the
    work.
    """

    splits = ("train", "validation", "test")
    answer_description = "Code to grade in place of your file. Leave it empty to submit your work."
    families = {  # noqa: RUF012
        ProgramTask: Programs,
        RepairTask: Repairs,
        TerminalTask: TerminalTasks,
        KernelTask: Kernels,
    }
    task_sets = {  # noqa: RUF012
        "terminal": SETS / "terminal",
        "repair": SETS / "repair" / "tasks.toml",
        "kernels": SETS / "kernels.toml",
        "triton": SETS / "triton.toml",
    }

    @classmethod
    def tasks(cls, query: TaskQuery) -> Sequence[Any]:
        if query.source is None:
            return generated_tasks()
        return query.source.load_folders("task.toml", parse_folder) or query.source.load(parse_row)


def parse_row(row: Row) -> Task:
    if is_repair(row):
        return parse_repair(row)
    if is_kernel(row):
        return parse_kernel(row)
    return parse_program(row) if is_program(row) else parse_function(row)
