"""Plays and grades a script as in an episode, but with no slot, no journal and no judge."""

import asyncio
import contextlib
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace

from envserver.environment.agent import Agent, Script
from envserver.environment.errors import GradingError, SetupError, ToolError
from envserver.environment.score import Score
from envserver.environment.task import is_success
from envserver.environment.tools import Tool
from envserver.episodes.blame import Blame, Phase, blame
from envserver.episodes.execution.calls import call, read_arguments, submits
from envserver.episodes.execution.live import LiveEnvironment
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.grading.verifying import verify
from envserver.episodes.host.faults import FILLED_DISK, STALLED
from envserver.episodes.host.load import LoadWatch
from envserver.episodes.limits import Limits
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.rewards import PLAIN
from envserver.episodes.scripts import follow
from envserver.episodes.services import Services
from envserver.episodes.spec import EpisodeSpec
from envserver.journal import Trajectory
from envserver.journal.records import End, Start
from envserver.sandbox import SandboxError
from envserver.sandbox.stalls import stalled_s
from envserver_protocol.requests import CallTool
from envserver_protocol.results import ToolResult
from envserver_protocol.text import encodable

# As for `check`, so that a finding does not depend on who came first.
SEED = 0
# A host that has withheld more of a trial's time may have made it time out.
FAIR_SHARE_WITHHELD = 0.1
# Tests may have clocks of their own, which we cannot see. A shorter delay will not trip them.
HARMLESS_DELAY_S = 2.0
_TIMEOUT = re.compile(r"time limit|timed out|timeout|too (?:slow|long)|\(grading_s\)", re.I)
_DEFAULT = Limits()


@dataclass(frozen=True)
class Trial:
    explanation: str
    reward: float | None = None
    succeeds: bool = False
    fault: str | None = None
    """How the host got in its way."""
    crashed: bool = False
    """Whether the verifier has raised an error that may be a bug, or may be an outage."""
    timed_out: bool = False
    was_starved: bool = False
    """Whether the host was so busy that a failure may be due to that."""
    had_user: bool = False
    """Whether a user model took part, so that another try may go otherwise."""


class _Player(Agent):
    seed = SEED

    def __init__(self, live: LiveEnvironment, tools: Mapping[str, Tool], steps: int) -> None:
        self.ending: End | None = None
        self._environment = live.environment
        self._tools = tools
        self._steps_left = steps

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        if self.ending is not None or not self._steps_left:
            raise ToolError("The episode has ended.")
        self._steps_left -= 1
        action = CallTool(tool_name=tool, arguments=arguments)
        valid = read_arguments(action, self._tools)
        ends = submits(action, self._tools) and not self._environment.has_next_step()
        if ends and isinstance(valid, dict):
            self.ending = End(status="submitted", answer=valid["answer"])
        outcome = await call(self._environment, self._tools, action, valid, is_last=True)
        self.ending = outcome.ending or self.ending
        if outcome.observation.error is not None:
            raise ToolError(outcome.observation.error.message)
        assert outcome.observation.result is not None
        return outcome.observation.result


class Trials:
    def __init__(self, services: Services, spec: EpisodeSpec, start: Start) -> None:
        """On the task, the image and the limits of that episode."""
        tools = [tool.description for tool in spec.loaded.tools_for(spec.task).values()]
        self.spec = replace(spec, seed=SEED, tools=tools, variety=None, shown=None, rewards=PLAIN)
        self._services = services
        self._trajectory = Trajectory(start=start, labels={})

    async def play(self, script: Script, *, alone: bool = False) -> Trial:
        """Raises NotImplementedError if the script has no way to play the task."""
        services = self._services
        # A sweep removes the directory that a server's death leaves.
        directory = EpisodeDirectory.create(services.directories / f"proof-{secrets.token_hex(8)}")
        runner = EpisodeRunner(self.spec, self._trajectory, directory, services)
        try:
            async with services.graders.alone() if alone else contextlib.nullcontext():
                return await self._play_in(runner, script, alone)
        except NotImplementedError:
            raise
        except Exception as error:
            message = blame(error, Phase.SERVER).message
            return Trial(message, fault=message)
        finally:
            services.background.start(runner.clear())

    async def _play_in(self, runner: EpisodeRunner, script: Script, alone: bool) -> Trial:
        spec, load, stalled_before_s = self.spec, LoadWatch(), stalled_s()
        # A tight budget is meant for the agent, and must not make the reference fail.
        with load.watching():
            async with asyncio.timeout(max(spec.limits.episode_s, _DEFAULT.episode_s)):
                await runner.set_up()
                live = runner.live
                assert live is not None
                player = _Player(live, runner.tools, max(spec.limits.steps, _DEFAULT.steps))
                runner.faults.watch_disk(True)
                stopped_at = await follow(
                    script, spec.task, player, is_conversation=spec.is_conversation
                )
                await live.end_processes()

        ending = player.ending or End(status="truncated")
        verdict: Score | Blame = Score(0, explanation=ending.reason or "")
        if ending.score is None:
            graders = self._services.graders
            async with contextlib.nullcontext() if alone else graders.turn(is_episode=False):
                with load.watching():
                    verdict = await verify(live.environment, ending.answer, spec.limits.grading_s)

        said = verdict.message if isinstance(verdict, Blame) else verdict.explanation
        await runner.faults.check_disk(said, verdict.output, stopped_at or "")
        runner.faults.note(FILLED_DISK if runner.faults.agent_filled_disk else None)
        runner.faults.note(STALLED if stalled_s() > stalled_before_s else None)
        timed_out = live.has_timed_out or bool(_TIMEOUT.search(said))
        harmless_s = max(FAIR_SHARE_WITHHELD * load.wall_s, 0 if timed_out else HARMLESS_DELAY_S)
        trial = Trial(
            encodable(said),
            fault=runner.faults.reason,
            timed_out=timed_out,
            was_starved=load.withheld_s(live.cpu_s) > harmless_s,
            had_user=runner.user.has_replied,
        )
        if isinstance(verdict, Score):
            return replace(
                trial,
                explanation=encodable(" ".join(filter(None, [stopped_at, said]))),
                reward=verdict.reward,
                succeeds=is_success(spec.task, verdict.reward, spec.definition.reward_range),
            )
        if isinstance(verdict.error, SandboxError | SetupError | OSError):
            return replace(trial, fault=said)
        return replace(trial, crashed=not (isinstance(verdict.error, GradingError) or timed_out))
