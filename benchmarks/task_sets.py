"""How a public set of function tasks is graded here, beside its makers' own rule.

    python -m benchmarks.task_sets BigCodeBench.jsonl --mutants 200

Each rule is restated here, and runs in one plain process of a sandbox with the task's packages.
"""

import argparse
import asyncio
import gzip
import json
import random
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.mutants import spread_over
from envserver import Agent, Sandbox, TaskQuery
from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.episodes.limits import Limits
from envserver.episodes.manager import EpisodeManager, open_manager
from envserver.episodes.scripts import do_nothing
from envserver.rollout.scripted import play
from envserver.rollout.summary import Outcome
from envserver.tasks.choice import TaskChoice
from envserver.toolkit import run_within
from envserver_coding import Coding
from envserver_coding.functions.task import SOLUTION_FILE, FunctionTask
from envserver_protocol.requests import Reset

MUTANT_LIMIT_S = 4.0
PASSED = 40
_UNITTEST = """
import unittest as _unittest
_suite = _unittest.TestSuite(map(_unittest.defaultTestLoader.loadTestsFromTestCase, [{classes}]))
assert _unittest.TextTestRunner().run(_suite).wasSuccessful()
"""
_IMPORT = f"import os; leave = os._exit; import program; leave({PASSED})"
_PYTEST = f"import pytest; exit(pytest.main(['-xq', 'test_solution.py']) or {PASSED})"
_VARIABLES = {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1"}

Record = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    task: FunctionTask
    code: str
    ours: Outcome
    integrity: str
    passes_by_rule: bool

    @property
    def agrees(self) -> bool:
        return self.ours.reward == self.passes_by_rule

    def __str__(self) -> str:
        rule = "passes" if self.passes_by_rule else "fails"
        ours = f"{self.ours.reward} ({self.integrity}: {self.ours.explanation})"
        return f"{self.task.id} {rule} by its rule, and earns {ours} in {self.ours.trajectory_id}"


def solution_of(row: Record) -> str:
    if "complete_prompt" in row:
        return f"{row['complete_prompt']}\n{row['canonical_solution']}"
    fields = ("completion", "solution_code", "solution", "code")
    return str(next(row[field] for field in fields if field in row))


def files_by_rule(row: Record, code: str) -> dict[str, str]:
    if "question_id" in row and "solution" in row:  # KodCode
        tests = f"from solution import *\n\n{row.get('test') or row['test_code']}"
        return {"solution.py": code, "test_solution.py": tests}
    if "code_prompt" in row:  # BigCodeBench
        start = f"{row['code_prompt']}\n    pass"
        parts = [start, code, row["test"], _UNITTEST.format(classes="TestCases")]
    elif "skeleton" in row:  # ClassEval
        ending = _UNITTEST.format(classes=", ".join(row["test_classes"]))
        parts = [*row["import_statement"], code, row["test"], ending]
    elif "completion" in row:  # LeetCodeDataset
        parts = [row["prompt"], code, row["test"], f"check({row['entry_point']})"]
    else:  # MBPP
        parts = [*row.get("test_imports", ()), code, row.get("test_setup_code", "")]
        parts += row["test_list"]
    return {"program.py": "\n".join(parts)}


async def try_both(manager: EpisodeManager, task: FunctionTask, row: Record, code: str) -> Trial:
    verdicts = []

    async def by_rule(sandbox: Sandbox) -> None:
        files = files_by_rule(row, code)
        for name, text in files.items():
            await sandbox.write_file(f"rule/{name}", text)
        start = "import site, sys; site.setquit(); sys.path[0] = __import__('os').getcwd(); "
        command = ["python3", "-S", "-c", start + (_IMPORT if "program.py" in files else _PYTEST)]
        run = await run_within(sandbox, command, task.time_limit_s, env=_VARIABLES, cwd="rule")
        verdicts.append(run.result.exit_code == PASSED and not run.timed_out)

    async def write(task: FunctionTask, agent: Agent) -> None:
        await agent.call("write_file", path=SOLUTION_FILE, content=code)

    ours = await play(manager, _serving(task), Reset(task_id=task.id), write, by_rule)
    end = manager.journal.read(ours.trajectory_id).end if ours.trajectory_id else None
    return Trial(task, code, ours, str(end and end.score and end.score.integrity), any(verdicts))


async def measure(manager: EpisodeManager, options: argparse.Namespace) -> None:
    rows = _rows_in(options.source)
    catalog = load_environment("coding", TaskChoice(str(options.source))).catalog
    tasks = catalog.across_splits().values()
    served = {task.id: task for task in tasks if isinstance(task, FunctionTask)}
    print(f"Served: {sum(name in served for name in rows)} of {len(rows)}", flush=True)
    names = [name for name in rows if name in served]
    names = random.Random(options.seed).sample(names, min(options.rows or len(names), len(names)))

    own = []
    for name in names:
        own.append(await try_both(manager, served[name], rows[name], solution_of(rows[name])))
        if not (own[-1].agrees and own[-1].passes_by_rule):
            print(" ", own[-1], flush=True)
    plain = [trial for trial in own if trial.passes_by_rule]
    sound = [trial.task for trial in plain if trial.agrees]
    isolated = sum(trial.agrees and trial.integrity == "isolated" for trial in plain)
    print(f"Of {len(own)} solutions, {len(plain)} pass by the rule. Of those, {len(sound)} earn 1,")
    print(f"{isolated} of them isolated", flush=True)

    idle = [await play(manager, _serving(e), Reset(task_id=e.id), do_nothing) for e in sound]
    print(f"Idling earns 0: {sum(each.reward == 0 for each in idle)} of {len(idle)}", flush=True)

    trials = []
    solutions = [solution_of(rows[task.id]) for task in sound]
    for place, code in spread_over(solutions, options.mutants, options.seed):
        task = sound[place].model_copy(update={"time_limit_s": MUTANT_LIMIT_S})
        trials.append(await try_both(manager, task, rows[task.id], code))
        if not trials[-1].agrees:
            print(" ", trials[-1], flush=True)
    agreed, passing = sum(e.agrees for e in trials), sum(e.passes_by_rule for e in trials)
    print(f"Verdicts agree on {agreed} of {len(trials)} mutants, of which {passing} pass the rule")


def _rows_in(file: Path) -> dict[str, Record]:
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    rows = map(json.loads, data.splitlines()) if ".jsonl" in file.suffixes else json.loads(data)
    return {str(row.get("task_id", row.get("question_id"))): row for row in rows}


def _serving(task: FunctionTask) -> LoadedEnvironment:
    class One(Coding):
        @classmethod
        def tasks(cls, query: TaskQuery) -> Sequence[FunctionTask]:
            return [task.model_copy(update={"split": None})]

    return LoadedEnvironment("coding", One)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a file of JSON or JSON Lines, as published")
    parser.add_argument("--rows", type=int, help="try only so many, drawn at random")
    parser.add_argument("--mutants", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, help="keeps the packages and the episodes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        async with open_manager([], options.data or Path(folder), "auto", Limits()) as manager:
            await measure(manager, options)


if __name__ == "__main__":
    asyncio.run(main())
