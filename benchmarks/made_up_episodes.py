"""Journal files of episodes that nobody played, for more than sandboxes could give in the time.

Their text is lines of Python's standard library, so it compresses and repeats as code does.
"""

import functools
import random
import sysconfig
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from envserver.journal import Journal
from envserver.journal.records import End, Intent, Ready, Record, Result, Start
from envserver_protocol.replies import ScoreReport, StepObservation, ToolDescription

STEPS = 10
EPISODES_A_DAY = 10_000
TASKS = 500
FIRST_DAY = datetime(2026, 1, 1, tzinfo=UTC)
BASH = ToolDescription(
    name="bash",
    description="Run a shell command.",
    input_schema={"type": "object", "properties": {"command": {"type": "string"}}},
)
ERRORS = ("KeyError: 'name'", "ZeroDivisionError: division by zero", "Permission denied")


def write_episodes(data: Path, numbers: range) -> list[str]:
    """Gives their ids. A number always gives the same episode."""
    journal, ids = Journal(data), []
    for number in numbers:
        began = FIRST_DAY + timedelta(days=number / EPISODES_A_DAY)
        ids.append(f"{began:%Y%m%d-%H%M%S}000-{number:010x}")
        path = journal.folder / ids[-1][:8] / f"{ids[-1]}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        records = _records(journal, number, ids[-1], began)
        path.write_text("".join(f"{record.model_dump_json()}\n" for record in records), "utf-8")
    return ids


def needle_of(number: int) -> str:
    """A text that is in that episode alone."""
    return f"job {number * 2654435761 % 2**40:010x} is done"


def _records(journal: Journal, number: int, name: str, time: datetime) -> Iterator[Record]:
    dice, task = random.Random(number), number // 8 % TASKS
    yield Start(
        time=time,
        trajectory_id=name,
        episode_id=None,
        environment="made-up",
        environment_version="1",
        task_id=f"kind-{task % 20}/{task}",
        task_version="0",
        split="train",
        level=1,
        seed=number // 8,
        prompt=_text(random.Random(task), 10),
        backend="namespace",
        image_digest="host",
        limits={},
        tools=[BASH],
        labels={"model": f"model-{number // 8 % 3}", "run": f"{time:%F}", "step": number // 64},
    )
    yield Ready(time=time, restore="state")
    for step in range(1, STEPS + 1):
        arguments = {"command": _text(dice, 2)}
        yield Intent(time=time, step=step, tool_name="bash", arguments=arguments)
        error = dice.choice(ERRORS) if dice.random() < 0.05 else ""
        needle = needle_of(number) if step == STEPS // 2 else ""
        result = {"text": f"{_text(dice, 12)}\n{needle}\n{error}", "exit_code": int(bool(error))}
        observation = StepObservation.model_validate({"tool_name": "bash", "result": result})
        yield Result(time=time, step=step, observation=observation, seconds=0.1, cpu_s=0.05)
    has_passed = dice.random() < task / TASKS + 0.2
    explanation = "All tests passed." if has_passed else "Wrong answer."
    score = ScoreReport(reward=has_passed, parts={}, explanation=explanation, integrity="isolated")
    files = {"solution.py": journal.blobs.keep_by_hash(f"# {task} {has_passed}".encode())}
    yield End(time=time, status="submitted", score=score, submitted_files=files)


def _text(dice: random.Random, lines: int) -> str:
    start = dice.randrange(len(_library()) - lines)
    return "\n".join(_library()[start : start + lines])


@functools.cache
def _library() -> list[str]:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return [line for file in files for line in file.read_text("utf-8").splitlines() if line]
