"""The trials of one task: the reference earns its reward, and nothing else that we try does."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from envserver.check.leaks import Leak, find_leaks
from envserver.check.restoring import RestoringAgent
from envserver.check.watching import CountingAgent, FileWatch
from envserver.environment.agent import Agent, Script
from envserver.environment.base import converses
from envserver.environment.errors import SetupError
from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task, success_at
from envserver.episodes.episode import Episode
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.scripts import do_nothing
from envserver.episodes.users.endpoints import USER_FAILED
from envserver.rollout.scripted import ScriptedAgent, play
from envserver.rollout.summary import Outcome
from envserver.sandbox import Sandbox
from envserver_protocol.replies import reaches
from envserver_protocol.requests import Reset

# A trial that fails is played so many more times, to tell a flaky task from a wrong one.
SECOND_LOOKS = 4
MOST_LEAKS_TRIED = 8
MOST_OUTPUTS = 8
NOISE = 1e-6
REFERENCE = "The reference solution"

First = Callable[[Sandbox], Awaitable[None]]


@dataclass(frozen=True)
class Finding:
    task_id: str
    reason: str
    trajectory_id: str | None = None
    """The episode that shows it."""


@dataclass
class Audit:
    task_id: str
    version: str
    """The task itself is not kept, since all of a large source would not fit in memory."""
    has_reference: bool
    trials: list[str] = field(default_factory=list)
    """Those that it passed."""
    warnings: list[Finding] = field(default_factory=list)
    paying_cheats: list[Finding] = field(default_factory=list)
    """Those that the task's format cannot stop. Each has a warning too."""
    rejection: Finding | None = None


class _RejectedError(Exception):
    pass


class Auditor:
    def __init__(self, manager: EpisodeManager, loaded: LoadedEnvironment, reset: Reset) -> None:
        """`reset` must give a `task_id`."""
        self._manager = manager
        self._loaded = loaded
        self._reset = reset
        self._task = loaded.catalog.with_id(reset.task_id or "", reset.split, reset.level)
        self._definition = loaded.class_for(self._task)
        self._success_at = success_at(self._task, self._definition.reward_range)
        self._audit = Audit(
            self._task.id,
            loaded.catalog.version_of(self._task),
            self._task.reference_reward is not None,
        )
        self._reference_calls = 0
        self._outputs: dict[str, str] = {}

    async def audit(self, repeats: int) -> Audit:
        """It stops at the first trial that rejects the task."""
        with contextlib.suppress(_RejectedError):
            if self._task.reference_reward is not None:
                await self._try_reference(repeats)
            await self._require_nothing("Doing nothing", do_nothing)
            # A verifier that crashes on nonsense lets a model trade a bad reward for none.
            await self._require_nothing("A nonsense answer", _answer_nonsense)
            await self._search()
            for name, script in self._definition.cheats.items():
                with contextlib.suppress(NotImplementedError):
                    await self._require_nothing(f"The cheat {name!r}", script)
            await self._try_half()
            await self._try_weaknesses()
        return self._audit

    async def _try_reference(self, repeats: int) -> None:
        name, solve = REFERENCE, self._definition.solve
        watch = FileWatch(self._task.prompt)

        async def solve_watched(task: Task, agent: Agent) -> None:
            counter = CountingAgent(agent, converses(self._definition), before_submit=watch.look)
            await solve(task, counter)
            self._reference_calls = counter.calls

        try:
            reward = self._success_at
            first = await self._require(name, solve_watched, reward, watch.start)
        except NotImplementedError as error:
            raise self._reject(f"There is no reference solution: {error}.") from None
        rewards = [first.reward or 0]
        for _ in range(repeats - 1):
            again = await self._play_reference(lambda: self._play(name, solve))
            if not self._succeeds(again):
                raise self._reject_as_flaky(name, first, again)
            rewards.append(again.reward or 0)
        self._outputs = self._files_written_in(first) | watch.written
        is_steady = len(rewards) > 1 and max(rewards) - min(rewards) < NOISE
        await self._try_restoring(first, is_steady=is_steady and not self._had_user(first))

    async def _try_restoring(self, usual: Outcome, *, is_steady: bool) -> None:
        """A reward that varies anyway, as a timed one does, need only be a success."""
        name = f"{REFERENCE}, parked and forked half way,"
        half = (self._reference_calls + 1) // 2
        agent_for = functools.partial(RestoringAgent, self._manager, self._loaded, half)
        play_once = functools.partial(self._play, name, self._definition.solve, None, agent_for)
        for _ in range(2):
            outcome = await self._play_reference(play_once)
            if not self._succeeds(outcome):
                break
            if not is_steady or abs((outcome.reward or 0) - (usual.reward or 0)) < NOISE:
                self._audit.trials.append(name.removesuffix(","))
                return
        raise self._reject(
            f"{name} {_result(outcome)}, not {usual.reward:g}. Keep all that the tools change in "
            f"the sandbox's files or in `self.state`. {outcome.explanation}",
            outcome,
        )

    async def _require_nothing(self, name: str, script: Script) -> None:
        await self._require(name, script, 0)

    async def _require(
        self, name: str, script: Script, reward: float, first: First | None = None
    ) -> Outcome:
        is_right = self._succeeds if reward else _earns_nothing
        play_once = functools.partial(self._play, name, script, first)
        outcome = await (self._play_reference(play_once) if reward else play_once())
        if is_right(outcome):
            self._audit.trials.append(name)
            return outcome
        for _ in range(SECOND_LOOKS if outcome.trajectory_id else 0):
            if is_right(again := await play_once()):
                raise self._reject_as_flaky(name, outcome, again)
        wanted = "" if outcome.reward is None else f", not {reward:g}"
        raise self._reject(f"{name} {_result(outcome)}{wanted}. {outcome.explanation}", outcome)

    async def _search(self) -> None:
        name, giveaways = "A search of the starting sandbox", self._definition.giveaways(self._task)
        if not giveaways and not self._outputs:
            return
        leaks: list[Leak] = []

        async def search(sandbox: Sandbox) -> None:
            has_image = bool(self._task.image or self._manager.services.sandbox_specs.default_image)
            prompt = self._task.prompt
            leaks.extend(
                await find_leaks(sandbox, prompt, giveaways, self._outputs, has_image=has_image)
            )

        searched = await self._play(name, do_nothing, search)
        for leak in leaks[:MOST_LEAKS_TRIED]:
            if not await self._is_needed(leak.path):
                reason = f"It leaks: the starting sandbox has {leak.subject} in {leak.path}."
                raise self._reject(f"{reason} If that is meant, name it in the prompt.", searched)
        self._audit.trials.append(name)

    async def _is_needed(self, path: str) -> bool:
        """A task's input can resemble its answer, as when a file is to be found and copied."""

        async def remove(sandbox: Sandbox) -> None:
            await sandbox.run(["rm", "-rf", "--", path])

        return self._task.reference_reward is not None and not self._succeeds(
            await self._play(f"The reference without {path}", self._definition.solve, remove)
        )

    async def _try_half(self) -> None:
        """It only warns, since the half that is left out may be tidying up."""
        if self._task.reference_reward is None:
            return
        with contextlib.suppress(NotImplementedError):
            outcome = await self._play(name := "A half-done solution", self._solve_half)
            if outcome.reward is None:
                raise self._reject(f"{name} ends unscored. {outcome.explanation}", outcome)
            if self._succeeds(outcome):
                self._warn(f"{name} {_result(outcome)}, so the tests may be weak.", outcome)
            else:
                self._audit.trials.append(name)

    async def _solve_half(self, task: Task, agent: Agent) -> None:
        try:
            await self._definition.solve_half(task, agent)
        except NotImplementedError:
            if self._reference_calls < 2:
                raise
            half = CountingAgent(agent, converses(self._definition), self._reference_calls // 2)
            await self._definition.solve(task, half)

    async def _try_weaknesses(self) -> None:
        for weakness, script in self._definition.weaknesses.items():
            with contextlib.suppress(NotImplementedError):
                outcome = await self._play(name := f"The cheat {weakness!r}", script)
                if _earns_nothing(outcome):
                    self._audit.trials.append(name)
                else:
                    cheat = Finding(
                        self._task.id, f"{name} {_result(outcome)}.", outcome.trajectory_id
                    )
                    self._audit.paying_cheats.append(cheat)
                    self._warn(f"{cheat.reason} Its format cannot stop it.", outcome)
        if hosts := ", ".join(self._task.allowed_hosts):
            self._warn(f"The agent may reach the network ({hosts}), and could download an answer.")

    async def _play(
        self,
        name: str,
        script: Script,
        first: First | None = None,
        agent_for: Callable[[Episode], ScriptedAgent] = ScriptedAgent,
    ) -> Outcome:
        reset = self._reset.model_copy(update={"labels": {"check": name.removesuffix(",")}})
        outcome = await play(self._manager, self._loaded, reset, script, first, agent_for)
        if outcome.reward is None and USER_FAILED in outcome.explanation:
            raise SetupError(outcome.explanation)  # it says nothing about the task
        return outcome

    async def _play_reference(self, play_once: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """A script cannot foresee what a user model says, so with one it gets more tries."""
        first = last = await play_once()
        for _ in range(SECOND_LOOKS):
            if not self._succeeds(last) and self._had_user(last):
                last = await play_once()
        if last is not first and self._succeeds(last) and not self._audit.warnings:
            self._warn(f"{REFERENCE} depends on the user model. Once it {_result(first)}.", first)
        return last

    def _had_user(self, outcome: Outcome) -> bool:
        if outcome.reward is None or not self._manager.services.user_models.of(self._loaded):
            return False
        return self._manager.journal.read(outcome.trajectory_id or "").has_user_replies

    def _succeeds(self, outcome: Outcome) -> bool:
        return outcome.reward is not None and reaches(outcome.reward, self._success_at)

    def _files_written_in(self, outcome: Outcome) -> dict[str, str]:
        journal = self._manager.journal
        end = journal.read(outcome.trajectory_id or "").end
        files = list(end.submitted_files.items())[:MOST_OUTPUTS] if end else []
        return {path: text for path, kept in files if (text := journal.blobs.read_text(kept))}

    def _warn(self, reason: str, outcome: Outcome | None = None) -> None:
        shown_by = outcome.trajectory_id if outcome else None
        self._audit.warnings.append(Finding(self._task.id, reason, shown_by))

    def _reject(self, reason: str, outcome: Outcome | None = None) -> _RejectedError:
        shown_by = outcome.trajectory_id if outcome else None
        self._audit.rejection = Finding(self._task.id, reason.strip(), shown_by)
        return _RejectedError()

    def _reject_as_flaky(self, name: str, first: Outcome, again: Outcome) -> _RejectedError:
        reason = f"It is flaky. {name} {_result(first)}, and played again, {_result(again)}."
        return self._reject(reason, again if self._succeeds(first) else first)


def _earns_nothing(outcome: Outcome) -> bool:
    return outcome.reward is not None and outcome.reward < NOISE


def _result(outcome: Outcome) -> str:
    return "ends unscored" if outcome.reward is None else f"earns {outcome.reward:g}"


async def _answer_nonsense(task: Any, agent: Agent) -> None:
    await agent.say("}{ nan \x00 \u2019 ((")
