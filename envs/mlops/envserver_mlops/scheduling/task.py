"""A scheduling task, and what a model is told about it."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from envserver import Task
from envserver_mlops.scheduling.generation import LEVELS, generate
from envserver_mlops.scheduling.rules import (
    GRACE,
    LOAD_LIMIT,
    PAR,
    PATIENCE,
    PAUSE,
    WARNING,
    WEIGHTS,
)
from envserver_mlops.scheduling.world import World

TOOLS = ("inspect", "place", "wait", "migrate", "restart", "logs", "metrics")
SPLITS = ("train",) * 8 + ("test",) * 2
PROMPT = f"""\
You schedule a simulated cluster. Start with `inspect`. `place` each job as it arrives, and `wait` \
to let time pass, which no other tool does. Stop when every job has finished.

A job needs its CPUs, memory and GPUs on each of its nodes. It takes its minutes of work divided \
by the speed of its slowest node. A node costs its price only while it has a job.

Faults may happen:
- A node that reports errors fails {WARNING} minutes later, for a while. Its jobs fail, lose their \
progress and are queued again, unless you `migrate` them first.
- A full disk stalls a node's jobs until you `restart` the node.
- A job that leaks memory fails when its node has none left, unless you `restart` the job.
- A node that is cut off from the network takes and gives up no jobs, and stalls those that span \
nodes, until the partition heals.
A migration or a restart keeps a job's progress, and pauses it for {PAUSE} minutes.

Keep the penalty low. It adds up:
- {WEIGHTS.job_minutes:g} for each minute from a job's arrival to its finish;
- {WEIGHTS.starved_minutes:g} more for each minute that a job is queued over {PATIENCE} minutes \
after it arrived;
- {WEIGHTS.idle_minutes:g} for each minute that a node has a job, times its unused share;
- {WEIGHTS.dollars:g} for each dollar, and {WEIGHTS.failures:g} for each time a job fails.

You earn {PAR} for the penalty of the best of four simple schedulers, more for less (1 for a \
quarter less), and 0 for twice as much. You earn 0 if any job never finishes, or if a node stays \
above {LOAD_LIMIT:.0%} of its CPUs or memory for over {GRACE} minutes (each minute below wins one \
back). Your steps are limited, so spend few on looking."""


class SchedulingTask(Task):
    """`SchedulingTask(id=..., world=...)` serves that world, whatever the seed."""

    former_wording: ClassVar = {
        "Stop when every job": "Call `submit` when every job",
    }

    prompt: str = PROMPT
    reference_reward: float | None = Field(default=PAR, gt=0, le=1)
    tools: tuple[str, ...] | None = TOOLS
    world: World | None = None
    """None for one that is generated from the id, the level and the episode's seed."""

    @model_validator(mode="after")
    def _has_a_world(self) -> Self:
        if self.world is None and self.level not in LEVELS:
            raise ValueError(f"give a world, or a level from {min(LEVELS)} to {max(LEVELS)}")
        return self

    def world_for(self, seed: int) -> World:
        return self.world or generate(self.level or 1, f"{self.id}/{seed}")


def generated_tasks() -> list[SchedulingTask]:
    return [
        SchedulingTask(id=f"scheduling/{level}/{variant}", level=level, split=split)
        for level in LEVELS
        for variant, split in enumerate(SPLITS)
    ]
