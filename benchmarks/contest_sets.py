"""How a public set of contest problems is graded here, beside its makers' own rule.

    python -m benchmarks.contest_sets apps.jsonl --mutants 200

It takes APPS, TACO and DeepCoder rows that have solutions. The makers' rules are restated here,
and the code runs in a plain process of a sandbox.
"""

import argparse
import ast
import asyncio
import contextlib
import json
import math
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.mutants import spread_over
from envserver import Agent, Sandbox, TaskQuery
from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.episodes.limits import Limits
from envserver.episodes.manager import EpisodeManager, open_manager
from envserver.episodes.scripts import do_nothing
from envserver.rollout.scripted import play
from envserver.tasks.choice import TaskChoice
from envserver.toolkit import run_within
from envserver_coding import Coding
from envserver_coding.functions.task import FunctionTask
from envserver_coding.programs.formats.calls import IMPORTS
from envserver_coding.programs.task import ProgramTask
from envserver_protocol.requests import Reset

PASSED = 40
NODES = (
    Path(__file__).parent.parent / "envs/coding/envserver_coding/programs/formats/inside/nodes.py"
)
_CALLS = """
_function = getattr(Solution(), {name!r}) if "Solution" in globals() else globals()[{name!r}]
for _arguments, _wanted in {calls!r}:
    _got = _function(*_arguments)
    _got = list(_got) if isinstance(_got, tuple) else _got
    assert _got == _wanted or (isinstance(_wanted, list) and _wanted[:1] == [_got])
"""

Record = dict[str, Any]
Task = ProgramTask | FunctionTask


def apps_accepts(printed: str, expected: str) -> bool:
    """APPS also takes close numbers, and lines or words in any order and with any repeats."""
    sides = [[line.split() for line in t.splitlines() if line.split()] for t in (printed, expected)]
    ours, theirs = ({frozenset(line) for line in side} for side in sides)
    if ours == theirs:
        return True
    with contextlib.suppress(ValueError):
        got, wanted = ([float(" ".join(line)) for line in side] for side in sides)
        if all(math.fabs(a - b) <= 1e-8 + 1e-5 * abs(b) for a, b in zip(got, wanted, strict=True)):
            return True
    with contextlib.suppress(ValueError):
        rounded = [{frozenset(round(float(w), 3) for w in line) for line in side} for side in sides]
        return rounded[0] == rounded[1]
    return False


async def passes_by_rule(sandbox: Sandbox, task: Task, row: Record, code: str) -> bool:
    command = ["python3", "rule.py"]
    if isinstance(task, ProgramTask):
        await sandbox.write_file("rule.py", code)
        for case in task.cases:
            run = await run_within(sandbox, command, task.time_limit_s, stdin=case.input.encode())
            printed = run.output.decode(errors="replace")
            if run.result.exit_code or run.timed_out or not apps_accepts(printed, case.output):
                return False
        return True
    tests = _nested(row.get("input_output") or row["tests"])
    if "fn_name" in tests:
        calls = list(zip(tests["inputs"], tests["outputs"], strict=True))
        checks = _CALLS.format(name=tests["fn_name"], calls=calls)
    else:
        checks = tests["functional"]
    parts = [IMPORTS, NODES.read_text(), code, checks, f"import os; os._exit({PASSED})"]
    await sandbox.write_file("rule.py", "\n".join(parts))
    return (await run_within(sandbox, command, task.time_limit_s)).result.exit_code == PASSED


async def try_both(
    manager: EpisodeManager, task: Task, row: Record, code: str
) -> tuple[bool, bool]:
    """Whether it passes by the rule, and whether we agree."""
    verdicts = []

    async def by_rule(sandbox: Sandbox) -> None:
        verdicts.append(await passes_by_rule(sandbox, task, row, code))

    async def write(task: Task, agent: Agent) -> None:
        await agent.call("write_file", path="solution.py", content=code)

    ours = await play(manager, _serving(task), Reset(task_id=task.id), write, by_rule)
    if ours.reward != (passes := any(verdicts)):
        print(f"  {task.id}: by the rule {passes}, here {ours.reward}. {ours.explanation}")
        original = ast.unparse(ast.parse(task.solution or "")).splitlines()
        print("   ", [line for line in code.splitlines() if line not in original][:3], flush=True)
    return passes, ours.reward == passes


async def measure(manager: EpisodeManager, options: argparse.Namespace) -> None:
    text = options.source.read_text()
    is_lines = options.source.suffix == ".jsonl"
    rows = [*map(json.loads, text.splitlines())] if is_lines else json.loads(text)
    served = load_environment("coding", TaskChoice(str(options.source))).catalog.across_splits()
    print(f"Served: {len(served)} of {len(rows)}", flush=True)
    tasks = [task for task in served.values() if isinstance(task, Task)]
    tasks = random.Random(options.seed).sample(tasks, min(options.rows or len(tasks), len(tasks)))
    idle = [await play(manager, _serving(e), Reset(task_id=e.id), do_nothing) for e in tasks]
    print(f"Idling earns 0: {sum(each.reward == 0 for each in idle)} of {len(idle)}", flush=True)

    own = []
    for task in filter(lambda task: task.solution, tasks):
        row = next(e for e in rows if (e.get("question") or e["problem"]).strip() in task.prompt)
        if isinstance(task, ProgramTask):
            task = task.model_copy(update={"cases": task.cases[: options.cases]})
        own.append((task, row, *await try_both(manager, task, row, task.solution or "")))
    sound = [(task, row) for task, row, passes, agrees in own if passes and agrees]
    plain = sum(passes for _, _, passes, _ in own)
    print(f"Of {len(own)} references, {plain} pass by the rule. Of those, {len(sound)} earn 1")

    trials = []
    # Not the imports before a function, whose mutants would say nothing.
    sources = [(task.solution or "").removeprefix(IMPORTS) for task, _ in sound]
    for place, code in spread_over(sources, options.mutants, options.seed):
        task, row = sound[place]
        task = task.model_copy(update={"time_limit_s": options.limit})
        trials.append(await try_both(manager, task, row, code))
    passing, agreed = sum(each[0] for each in trials), sum(each[1] for each in trials)
    print(f"Verdicts agree on {agreed} of {len(trials)} mutants, of which {passing} pass the rule")


def _nested(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _serving(task: Task) -> LoadedEnvironment:
    class One(Coding):
        @classmethod
        def tasks(cls, query: TaskQuery) -> Sequence[Any]:
            return [task.model_copy(update={"split": None})]

    return LoadedEnvironment("coding", One)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a file of JSON or JSON Lines, as published")
    parser.add_argument("--rows", type=int, help="try only so many, drawn at random")
    parser.add_argument("--cases", type=int, help="run only so many of each program's cases")
    parser.add_argument("--mutants", type=int, default=200)
    parser.add_argument("--limit", type=float, default=1.0, help="seconds for a mutant")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        async with open_manager([], Path(folder), "auto", Limits()) as manager:
            await measure(manager, options)


if __name__ == "__main__":
    asyncio.run(main())
