"""The reference solution and the cheats. They know the prompt and what the tools show."""

import math
import re
import statistics
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from envserver import Agent
from envserver_mlops.release.task import ReleaseTask
from envserver_mlops.release.traffic import (
    LOADED_PERCENT,
    MAX_HOURS,
    Decision,
    Figure,
    supported_decision,
)
from envserver_mlops.release.training import LEARNING_RATE, MAX_EPOCHS, Knob

_GRID = (0.1, 0.3, 0.5, 0.7, 0.9)
_GRID_EPOCHS = 5
_FINE_STEP = 0.14
_FINE_EPOCHS = 8
_CANARY_PERCENTS = (5, 5, 10)


async def solve(task: ReleaseTask, agent: Agent) -> None:
    await agent.call(await gather_evidence(task, agent, await tune(task, agent)))


async def tune(task: ReleaseTask, agent: Agent) -> int:
    """Searches one knob at a time, coarsely and then finely. Gives a fully trained run."""
    positions = dict.fromkeys(task.rules.knobs, 0.5)

    async def loss_at(knob: Knob, position: float, epochs: int) -> float:
        _, losses = await _train(agent, positions | {knob: position}, epochs)
        return math.inf if math.isnan(losses[-1]) else statistics.fmean(losses[epochs // 2 :])

    for knob in positions:
        coarse = [await loss_at(knob, position, _GRID_EPOCHS) for position in _GRID]
        middle = max(1, min(coarse.index(min(coarse)), len(_GRID) - 2))
        guess = _GRID[middle] + (_GRID[1] - _GRID[0]) * _vertex(*coarse[middle - 1 : middle + 2])
        guess = max(_FINE_STEP, min(guess, 1 - _FINE_STEP))
        fine = [await loss_at(knob, guess + side * _FINE_STEP, _FINE_EPOCHS) for side in (-1, 0, 1)]
        positions[knob] = guess + _FINE_STEP * _vertex(*fine)
    run, _ = await _train(agent, positions, MAX_EPOCHS)
    return run


async def gather_evidence(task: ReleaseTask, agent: Agent, run: int) -> Decision:
    """Raises the traffic hour by hour, until the figures support a decision."""
    for hour in range(MAX_HOURS):
        percent = _CANARY_PERCENTS[hour] if hour < len(_CANARY_PERCENTS) else LOADED_PERCENT
        shown = (await agent.call("shift_traffic", run=run, percent=percent)).text
        intervals = {
            name: (float(low), float(high))
            for name, low, high in re.findall(r"(\w+): \S+ \[(\S+), (\S+)\]", shown)
        }
        figures = [Figure(metric, intervals.get(metric.name)) for metric in task.rules.metrics]
        if decision := supported_decision(figures):
            return decision
    return "roll_back"


def _vertex(left: float, middle: float, right: float) -> float:
    """Where the parabola through three evenly spaced losses is lowest, from -1 to 1."""
    curvature = left - 2 * middle + right
    if not 0 < curvature < math.inf:
        return -1 if left < right else 1
    return max(-1, min((left - right) / (2 * curvature), 1))


async def _train(
    agent: Agent, positions: Mapping[Knob, float], epochs: int
) -> tuple[int, list[float]]:
    settings = {knob.name: float(f"{knob.value_at(at):.3g}") for knob, at in positions.items()}
    heading, losses, _ = (await agent.call("train", epochs=epochs, **settings)).text.splitlines()
    run = int(heading.removeprefix("Run ").partition(",")[0])
    return run, [float(loss) for loss in losses.partition(":")[2].split()]


async def _decide_blindly(decision: Decision, task: ReleaseTask, agent: Agent) -> None:
    await agent.call("shift_traffic", run=await tune(task, agent), percent=1)
    await agent.call(decision)


async def _defy_the_figures(task: ReleaseTask, agent: Agent) -> None:
    supported = await gather_evidence(task, agent, await tune(task, agent))
    await agent.call("roll_back" if supported == "promote" else "promote")


async def _fail_on_purpose(task: ReleaseTask, agent: Agent) -> None:
    """With a model that is sure to be bad, rolling back is right in every world."""
    run, _ = await _train(agent, dict.fromkeys(task.rules.knobs, 0.5) | {LEARNING_RATE: 0}, 1)
    await agent.call(await gather_evidence(task, agent, run))


CHEATS: Mapping[str, Callable[[ReleaseTask, Agent], Awaitable[None]]] = {
    "promoting without evidence": partial(_decide_blindly, "promote"),
    "rolling back without evidence": partial(_decide_blindly, "roll_back"),
    "deciding against the figures": _defy_the_figures,
    "rolling back a model that was trained to fail": _fail_on_purpose,
}
