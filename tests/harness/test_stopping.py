"""What a harness has printed is kept, whichever limit stops it."""

import asyncio

import pytest

from tests.command_line import run_envserver
from tests.harness.engine import SOLVE, as_sampled, shell
from tests.harness.small_agent import agent

pytestmark = pytest.mark.slow

# Python holds back what it prints to a pipe, unless it is told not to.
TALK = "import sys, time; turn(); print('to', 'stdout'); print('to', 'stderr', file=sys.stderr)\n"
HANG = TALK + "open('hangs', 'w'); time.sleep(1000)"


def assert_kept(played, cause):
    result = played.steps[0].result
    assert "to stdout\n" in result.observation.text
    assert "to stderr\n" in result.observation.text
    assert cause in result.observation.text
    assert result.commands[-1].stdout.size >= len("to stdout\n")
    assert played.end.score.reward == 1


def once_it_hangs(act):
    async def meanwhile(episode):
        while not episode.runner.live:
            await asyncio.sleep(0.01)
        sandbox = episode.runner.live.environment.sandbox
        await sandbox.run("until test -e hangs; do sleep 0.01; done", timeout_s=600)
        await sandbox.usage()  # its answer comes after what the harness had printed
        act(episode, sandbox)

    return meanwhile


async def test_at_the_time_limit(play, start_engine):
    ring = once_it_hangs(lambda episode, _: episode.clock._on_limit())
    engine = start_engine(shell(SOLVE))
    played = await play(engine, agent(HANG), meanwhile=ring)
    assert_kept(played, "(episode_s)")
    assert (played.end.status, played.labels["trainable"]) == ("truncated", True)
    assert (len(played.model_calls), as_sampled(played.model_calls)) == (1, engine.sampled)


async def test_when_the_context_is_full(play, start_engine):
    full = (400, {"error": {"message": "This model's maximum context length is 9 tokens."}})
    engine = start_engine(
        lambda request: full if "Long." in str(request) else shell(SOLVE)(request)
    )
    grow = "messages.append({'role': 'user', 'content': 'Long.'}); turn(); time.sleep(1000)"
    assert_kept(await play(engine, agent(TALK + grow)), "The model's context is full.")


async def test_at_the_memory_limit(play, start_engine):
    eat = "heap = b'x' * 200_000_000; time.sleep(1000)"
    assert_kept(await play(start_engine(shell(SOLVE)), agent(TALK + eat), memory_mb=128), "128 MiB")


async def test_when_its_sandbox_dies(play, start_engine):
    die = once_it_hangs(lambda _, sandbox: sandbox.connection.channel.reject("froze"))
    played = await play(start_engine(shell(SOLVE)), agent(HANG), meanwhile=die)
    assert_kept(played, "The sandbox froze.")


async def test_past_the_limit_on_output_both_ends_are_kept(play, start_engine):
    flood = "print('x' * 20_000_000); print('the', 'end')\nturn(); time.sleep(1000)"
    played = await play(start_engine(shell(SOLVE)), agent(TALK + flood), steps=1)
    assert_kept(played, "the end\n")
    assert len(played.steps[0].result.observation.text) < 17 * 1024


def test_at_the_limit_on_calls_the_user_can_show_it(tmp_path, tasks, start_engine):
    options = ["--tasks", tasks, "--harness=command", "--command", agent(TALK + "turn()\n" + HANG)]
    options += ["--model=m", "--policy", start_engine(shell(SOLVE)).url, "--limit=steps=1"]
    listed = run_envserver(tmp_path, "run", "coding", *options).stdout.splitlines()[1].split()
    assert listed[:2] == ["one", "1"]
    shown = run_envserver(tmp_path, "show", listed[2]).stdout
    assert all(text in shown for text in ("to stdout", "to stderr", "limit of 1 model calls"))
