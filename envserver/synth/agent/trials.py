"""Trials for a verifier and a solution that a model wrote, besides those of `check`."""

import shlex
from dataclasses import dataclass

from envserver.environment.agent import Agent
from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task
from envserver.environment.tools import SUBMIT
from envserver.episodes.manager import EpisodeManager
from envserver.rollout.scripted import play
from envserver.rollout.summary import Outcome
from envserver.synth.folders import NewTask
from envserver.synth.workshop import RejectedError
from envserver_protocol.replies import reaches
from envserver_protocol.requests import Reset
from envserver_protocol.results import ToolResult

SOLVING_S = 60
MOST_SPOILED = 500
# Each prints what the file is to hold. Garbling keeps the form, in case only that is checked.
SPOILERS = {
    "emptied": ":",
    "garbled": 'tr a-zA-Z0-9 b-zaB-ZA1-90 <"$file"; grep -q "[a-zA-Z0-9]" "$file" || echo x',
}
# The journal lists a link as a file, but it has no content of its own.
LIST_LINKS = "find . -type l"
SPOIL = """export LC_ALL=C; new=$(mktemp)
for file in {paths}; do
    {{ {spoiler}; }} >"$new"
    if [ -w "$file" ]; then cat "$new" >"$file"
    else chmod u+w "$file"; cat "$new" >"$file"; chmod u-w "$file"; fi
done"""


async def try_draft(manager: EpisodeManager, loaded: LoadedEnvironment, task: NewTask) -> None:
    """Before the audit, which would wait long and often for a solution that hangs.

    Raises RejectedError.
    """
    solved, links = await _solve(manager, loaded, task, "The reference solution", LIST_LINKS)
    if not _pays(solved):
        result = "ends unscored" if solved.reward is None else f"earns {solved.reward:g}, not 1"
        reason = f"The reference solution {result}. {solved.explanation}"
        raise RejectedError(reason, solved.trajectory_id)
    written = {f"./{path}" for path in _written_in(manager, solved, task)}
    if not (paths := sorted(written.difference(links.splitlines()))):
        return
    for state, spoiler in SPOILERS.items():
        name = f"The solution with its files {state}"
        script = SPOIL.format(paths=shlex.join(paths), spoiler=spoiler)
        spoiled, _ = await _solve(manager, loaded, task, name, script)
        if _pays(spoiled):
            reason = f"{name} earns 1, so the verifier does not check what they hold."
            raise RejectedError(reason, spoiled.trajectory_id)


@dataclass
class _Solver(Agent):
    """Bounds each command of a solution, and leaves `submit` to the caller."""

    agent: Agent
    seed: int
    has_hung: bool = False

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        if tool == SUBMIT:
            return ToolResult(text="")
        if tool != "bash":
            return await self.agent.call(tool, **arguments)
        result = await self.agent.call(tool, **arguments, timeout_s=SOLVING_S)
        self.has_hung |= result.model_dump()["timed_out"]
        return result


async def _solve(
    manager: EpisodeManager, loaded: LoadedEnvironment, task: NewTask, name: str, then: str
) -> tuple[Outcome, str]:
    """Runs the command `then` after the solution, and gives what it printed too."""
    has_hung, printed = False, ""

    async def script(played: Task, agent: Agent) -> None:
        nonlocal has_hung, printed
        solver = _Solver(agent, agent.seed)
        await loaded.class_for(played).solve(played, solver)
        has_hung = solver.has_hung
        printed = (await agent.call("bash", command=then)).text

    reset = Reset(task_id=task.name, seed=0, labels={"check": name})
    outcome = await play(manager, loaded, reset, script)
    if has_hung:
        raise RejectedError(f"The solution runs for over {SOLVING_S} s.", outcome.trajectory_id)
    return outcome, printed


def _written_in(manager: EpisodeManager, outcome: Outcome, task: NewTask) -> list[str]:
    """Without those whose content is not the point: empty ones, and those with only a new mode."""
    end = manager.journal.read(outcome.trajectory_id or "").end
    return [
        path
        for path, kept in (end.submitted_files if end else {}).items()
        if kept.size
        and (path not in task.files or task.files[path].content != manager.journal.blobs.read(kept))
    ][:MOST_SPOILED]


def _pays(outcome: Outcome) -> bool:
    return outcome.reward is not None and reaches(outcome.reward, 1)
