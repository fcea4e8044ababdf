"""One environment for every kind of coding task. A task's format tells its kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envserver import TaskQuery
from envserver_coding.functions.environment import Functions
from envserver_coding.functions.generated import generated_tasks
from envserver_coding.functions.task import FunctionTask
from envserver_coding.harbor.environment import TerminalTasks
from envserver_coding.harbor.loading import parse_folder
from envserver_coding.harbor.task import TerminalTask
from envserver_coding.kernels.environment import Kernels
from envserver_coding.kernels.task import KernelTask
from envserver_coding.programs.environment import Programs
from envserver_coding.programs.task import ProgramTask
from envserver_coding.repair.environment import Repairs
from envserver_coding.repair.task import RepairTask
from envserver_coding.run_code import RUN_CODE

SETS = Path(__file__).parent / "task_sets"


class Coding(Functions):
    """Write and repair code in a Linux sandbox with a shell and file tools. Hidden tests grade the
    work.
    """

    splits = ("train", "validation", "test")
    answer_description = "Code to grade in place of your file. Leave it empty to submit your work."
    system_packages = ("g++", "git", "make", "patch")
    families = {  # noqa: RUF012
        ProgramTask: Programs,
        RepairTask: Repairs,
        TerminalTask: TerminalTasks,
        KernelTask: Kernels,
    }
    routes = {"/run_code": RUN_CODE}  # noqa: RUF012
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
        folders = query.source.load_folders("task.toml", parse_folder)
        return folders or query.source.load_formats("coding", FunctionTask, *cls.families)
