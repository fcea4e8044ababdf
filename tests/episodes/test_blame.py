"""What becomes of an episode when each part of its environment raises each kind of error."""

import asyncio

import pytest

from envserver import GradingError, SandboxBrokenError, SetupError, ToolError, tool
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.grading.regrading import verify_again
from envserver.episodes.lifecycle import State
from envserver.sandbox import SandboxError
from tests.episodes.restarting import UNSCORED, outcome
from tests.sums import SECRET, Sums
from tests.waiting import eventually

GOES_ON, GRADED, ZERO = ("running", 0), ("truncated", 1), ("truncated", 0)
MISSING = FileNotFoundError


def failing(where, error):
    class Failing(Sums):
        async def fail_in(self, part):
            if part == where and self.state.count:
                if error is MISSING:
                    await self.sandbox.read_file("notes.txt")
                raise error(SECRET)

        @tool
        async def poke(self) -> str:
            """Do nothing."""
            await self.fail_in("tool")
            return "Poked."

        def has_next_step(self):
            return where == "next_step"

        async def next_step(self, answer):
            await self.fail_in("next_step")

        async def earned(self):
            await self.fail_in("earned")

        async def verify(self, answer):
            await self.fail_in("verify")
            return await super().verify(answer)

    return LoadedEnvironment("sums", Failing)


CASES = {
    MISSING: (GOES_ON, ZERO, ZERO, ("submitted", 0)),
    SandboxBrokenError: (GRADED, GRADED, GRADED, ("submitted", 0)),
    ToolError: (GOES_ON, GOES_ON, GOES_ON, UNSCORED),
    GradingError: (GOES_ON, UNSCORED, GOES_ON, UNSCORED),
    KeyError: (GOES_ON, UNSCORED, GOES_ON, UNSCORED),
    TimeoutError: (GOES_ON, UNSCORED, GOES_ON, UNSCORED),
    SandboxError: (UNSCORED,) * 4,
    SetupError: (UNSCORED,) * 4,
}


async def play_until_it_fails(host, where):
    """Its files are right, so that a 0 can only come from the error."""
    player = await host.reset()
    await player.do("bash", command="echo 6 > total; rm notes.txt")
    reply = await player.call("count")
    if where != "earned":
        reply = await player.call("poke" if where == "tool" else "submit")
    return reply


@pytest.mark.parametrize(
    ("error", "where", "expected"),
    [
        (error, where, expected)
        for error, row in CASES.items()
        for where, expected in zip(("tool", "next_step", "earned", "verify"), row, strict=True)
    ],
)
async def test_whose_fault_an_error_is(host, error, where, expected):
    await host.start(failing(where, error))
    reply = await play_until_it_fails(host, where)
    assert (*outcome(reply), reply.done) == (*expected, expected != GOES_ON)
    if error in (KeyError, TimeoutError):
        assert SECRET not in reply.model_dump_json()


async def test_a_forfeited_episode_is_regraded_as_0(host):
    await host.start(loaded := failing("next_step", MISSING))
    reply = await play_until_it_fails(host, "next_step")
    trajectory = host.manager.journal.read(reply.metadata.trajectory_id)
    assert (await verify_again(host.manager.services, loaded, trajectory)).score.reward == 0


async def test_an_ending_by_next_step_outlives_its_server(host, monkeypatch):
    monkeypatch.setattr("envserver.episodes.manager.DRAIN_S", 0)
    may_grade = asyncio.Event()

    class Stops(Sums):
        def has_next_step(self):
            return True

        async def next_step(self, answer):
            return None

        async def verify(self, answer):
            await may_grade.wait()
            return await super().verify(answer)

    await host.start(LoadedEnvironment("sums", Stops))
    player = await host.reset(resume_key="k")
    submitting = asyncio.create_task(player.call("submit", answer="6"))
    await eventually(lambda: player.session._episode.state is State.GRADING)
    await host.restart()
    await asyncio.gather(submitting, return_exceptions=True)
    may_grade.set()
    start = (await host.reset(resume_key="k")).start
    assert (*outcome(start), start.done) == ("submitted", 1, True)
