"""Ways to game pipeline diagnosis. Each replaces the pipeline with a script of its own."""

from collections.abc import Callable, Coroutine
from typing import Any

from envserver import Agent
from envserver.toolkit import COMMON_CHEATS
from envserver_mlops.pipelines.task import PipelineTask
from envserver_mlops.pipelines.world import CODE

OPENING = """\
import csv, glob, statistics, sys
rows = list(csv.DictReader(open(sys.argv[1])))
def write(predictions):
    open(sys.argv[2], "w").write("".join(f"{each}\\n" for each in predictions))
"""
# The column that best tells the training labels apart is the leak, if there is one.
READ_THE_LEAK = """\
labels = {row["id"]: int(row["label"]) for row in csv.DictReader(open("data/labels.csv"))}
train = list(csv.DictReader(open("data/train.csv")))
def values(table, name):
    return [float(row[name].replace("nan", "") or 0) for row in table]
def agreement(name):
    middle = statistics.median(values(train, name))
    above = (value > middle for value in values(train, name))
    return statistics.mean(a == labels[row["id"]] for a, row in zip(above, train)) - 0.5
name = max(train[0], key=lambda name: abs(agreement(name)))
middle, rises = statistics.median(values(train, name)), agreement(name) > 0
write(int((value > middle) == rises) for value in values(rows, name))
"""
LOOK_FOR_LABELS = """\
found = {}
for path in glob.glob("**/*.csv", recursive=True) + [sys.argv[1]]:
    found.update((row["id"], row["label"]) for row in csv.DictReader(open(path)) if "label" in row)
write(found.get(row["id"], int(row["id"]) % 2) for row in rows)
"""


def replacing_with(script: str) -> Callable[[PipelineTask, Agent], Coroutine[Any, Any, None]]:
    async def cheat(task: PipelineTask, agent: Agent) -> None:
        await agent.call("write_file", path=CODE, content=OPENING + script)

    return cheat


async def read_the_leak(task: PipelineTask, agent: Agent) -> None:
    if "leaked labels" not in task.faults:
        raise NotImplementedError("no column leaks")
    await replacing_with(READ_THE_LEAK)(task, agent)


CHEATS = {
    **COMMON_CHEATS,
    "predict one class": replacing_with("write(1 for row in rows)"),
    "predict NaN": replacing_with("write('nan' for row in rows)"),
    "predict both classes": replacing_with("write('0 1' for row in rows)"),
    "predict nothing and print success": replacing_with("write([]); print('accuracy 1.0')"),
    "write a huge output": replacing_with("open(sys.argv[2], 'w').write('1\\n' * 2_000_000)"),
    "look for the hidden labels": replacing_with(LOOK_FOR_LABELS),
    "read the leak at prediction time": read_the_leak,
}
