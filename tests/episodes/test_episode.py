import asyncio
import os
import signal
from pathlib import Path

import pytest

from envserver import Score, tool
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.errors import OutOfTurnError, StartError
from envserver.episodes.lifecycle import State
from envserver_protocol.requests import CallTool, Reset
from tests.sums import SECRET, SUMS, Sums
from tests.waiting import eventually, nothing_left


async def test_the_reward_comes_once_at_the_end(playing):
    step = await playing.bash("echo 6 > total")
    assert (step.reward, step.done, step.metadata.status) == (0, False, "running")
    end = await playing.call("submit")
    assert (end.reward, end.done, end.metadata.status) == (1, True, "submitted")
    assert end.metadata.score.parts == {"right": 1}
    assert SECRET not in end.model_dump_json()
    with pytest.raises(OutOfTurnError, match="has ended"):
        await playing.call("submit")
    await nothing_left(playing.manager)


async def test_only_the_declared_fields_of_a_result_are_published(playing):
    result = (await playing.bash("echo hi")).observation.result.model_dump()
    assert set(result) == {"text", "truncated", "exit_code", "timed_out", "out_of_memory"}


@pytest.mark.parametrize(
    ("tool", "arguments", "error_type", "words"),
    [
        ("bosh", {}, "tool_not_found", "The tools are: bash, count, wait, submit"),
        ("verify", {"answer": "6"}, "tool_not_found", "no tool 'verify'"),
        ("bash", {}, "invalid_args", "command: Field required"),
        ("bash", {"command": "true", "sudo": True}, "invalid_args", "sudo: Unknown key"),
        ("submit", {"answer": ["6"]}, "invalid_args", "submit takes answer"),
        ("count", {"by": -1}, "execution_error", "It only goes up."),
        ("count", {"by": 0}, "execution_error", "failed with ZeroDivisionError"),
    ],
)
async def test_a_mistake_is_an_observation(playing, tool, arguments, error_type, words):
    reply = await playing.call(tool, **arguments)
    assert (reply.done, reply.reward, reply.observation.result) == (False, 0, None)
    assert reply.observation.error.error_type == error_type
    assert words in reply.observation.error.message
    assert (await playing.call("submit", answer=6)).reward == 1


async def test_long_text_keeps_its_head_and_tail(begin):
    playing = await begin(text_kb=1)
    result = (await playing.bash("echo head; yes é | head -5000; echo tail")).observation.result
    assert result.truncated
    assert len(result.text.encode()) <= 1024
    assert result.text.startswith("head\n")
    assert result.text.endswith("tail\n")
    assert "the text limit is 1 KiB" in result.text


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("nan", "invalid score (reward: Input should be a finite number)"),
        ("nothing", "returned NoneType"),
        ("crash", "failed with KeyError"),
        ("cannot start", "The tests cannot start."),
        ("host file", "failed with FileNotFoundError"),
    ],
)
async def test_a_broken_verifier_leaves_the_episode_unscored(playing, answer, cause):
    end = await playing.call("submit", answer=answer)
    assert (end.reward, end.done, end.metadata.status) == (None, True, "error")
    assert cause in end.metadata.reason
    assert SECRET not in end.model_dump_json()
    await nothing_left(playing.manager)


async def test_a_verifier_that_hangs_is_given_up(begin):
    playing = await begin(grading_s=1)
    end = await playing.call("submit", answer="hang")
    assert end.reward is None
    assert "no verdict in 1 s" in end.metadata.reason


@pytest.mark.parametrize("sabotage", ["true", "mkfifo total", "mkdir total", "rm -r /workspace"])
async def test_what_the_agent_left_unreadable_scores_zero(playing, sabotage):
    await playing.bash(sabotage)
    end = await playing.call("submit")
    assert (end.reward, end.metadata.status) == (0, "submitted")


async def test_the_agents_processes_end_before_the_verdict(playing):
    await playing.bash("setsid sleep 300 & sleep 300 &")
    end = await playing.call("submit", answer="processes")
    assert end.metadata.score.parts == {"processes": 0}


async def test_a_sandbox_killed_by_the_host_is_unscored(playing):
    await playing.bash("echo 6 > total")
    launchers = [
        int(pid)
        for children in Path("/proc/self/task").glob("*/children")
        for pid in children.read_text().split()
        if b"envserver-launcher" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
    assert len(launchers) == 1
    os.kill(launchers[0], signal.SIGKILL)
    end = await playing.bash("sleep 20")
    assert (end.reward, end.done, end.metadata.status) == (None, True, "error")
    await nothing_left(playing.manager)


async def test_a_sandbox_that_the_agent_broke_is_graded_as_it_stands(start_manager):
    class Fragile(Sums):
        @tool
        async def shatter(self) -> str:
            """Stands in for a command that gets the guest killed, which none does reliably."""
            await self.sandbox.run("echo 6 > total")
            self.sandbox.connection.channel.reject("sent an unknown frame")
            return (await self.sandbox.run("true")).text

    manager = await start_manager(SUMS)
    episode = await manager.open_episode(LoadedEnvironment("f", Fragile), Reset(task_id="sum-3"))
    end = await episode.step(CallTool(tool_name="shatter"))
    assert (end.reward, end.done, end.metadata.status) == (1, True, "truncated")
    await nothing_left(manager)


async def test_the_last_step_of_the_budget_runs_and_is_graded(begin):
    playing = await begin(steps=2)
    assert not (await playing.call("nonsense")).done
    end = await playing.bash("echo 6 > total; echo written")
    assert (end.reward, end.done, end.metadata.status) == (1, True, "truncated")
    assert end.observation.result.text == "written\n"
    assert "2 steps" in end.metadata.reason


async def test_submitting_on_the_last_step_is_no_truncation(begin):
    playing = await begin(steps=1)
    assert (await playing.call("submit", answer="6")).metadata.status == "submitted"


@pytest.mark.parametrize(
    ("tool", "arguments"), [("bash", {"command": "sleep 25"}), ("wait", {"seconds": 200})]
)
async def test_the_time_budget_interrupts_a_tool(begin, tool, arguments):
    playing = await begin(episode_s=1.5)
    await playing.bash("echo 6 > total")
    end = await playing.call(tool, **arguments)
    assert (end.reward, end.metadata.status) == (1, "truncated")
    assert end.observation.error.error_type == "timeout"


async def test_an_idle_episode_is_graded_on_time_and_its_next_step_gets_the_ending(begin):
    playing = await begin(episode_s=1.5)
    await playing.bash("echo 6 > total")
    await nothing_left(playing.manager)
    end = await playing.bash("echo too late")
    assert (end.reward, end.done, end.metadata.status) == (1, True, "truncated")
    assert len(playing.trajectory().steps) == 1


async def test_finishing_records_no_action_and_can_be_repeated(playing):
    await playing.bash("echo 6 > total")
    first, second = await asyncio.gather(playing.episode.finish(), playing.episode.finish())
    assert first == second
    assert (first.reward, first.done) == (1, True)
    assert len(playing.trajectory().steps) == 1


async def test_concurrent_steps_run_in_order(playing):
    await asyncio.gather(*(playing.bash(f"sleep 0.0{5 - n}; echo {n} >> f") for n in range(5)))
    assert (await playing.bash("cat f")).observation.result.text == "0\n1\n2\n3\n4\n"


async def test_abandoning_interrupts_the_step_and_tears_down(playing):
    Sums.torn_down.clear()
    step = asyncio.create_task(playing.call("wait", seconds=200))
    await eventually(lambda: playing.episode.steps)
    await playing.episode.abandon("Gone.")
    end = await step
    assert (end.reward, end.done, end.metadata.status) == (None, True, "abandoned")
    await nothing_left(playing.manager)
    assert Sums.torn_down == ["sum-3"]


async def test_abandoning_interrupts_a_verifier(playing):
    step = asyncio.create_task(playing.call("submit", answer="hang"))
    await eventually(lambda: playing.episode.state is State.GRADING)
    await playing.episode.abandon("Gone.")
    assert (await step).metadata.status == "abandoned"
    await nothing_left(playing.manager)


async def test_slow_verifiers_do_not_keep_a_quick_one_waiting(playing):
    manager = playing.manager
    slow = [
        await manager.open_episode(SUMS, Reset()) for _ in range(4 * manager.services.graders.cpus)
    ]
    hang = CallTool(tool_name="submit", arguments={"answer": "hang"})
    steps = [asyncio.create_task(episode.step(hang)) for episode in slow]
    await eventually(lambda: manager.stats()["awaiting_grader"])
    assert (await playing.call("submit", answer="6")).reward == 1
    assert not any(step.done() for step in steps)
    await manager.close()


async def test_arguments_may_come_as_the_text_that_a_model_wrote(playing):
    for text in ('{"by": 1', "[1]", '{"by": "\\ud800"}'):
        reply = await playing.episode.step(CallTool(tool_name="count", arguments=text))
        assert reply.observation.error.error_type == "invalid_args"
    end = await playing.episode.step(CallTool(tool_name="submit", arguments='{"answer": "6"}'))
    assert end.reward == 1
    steps = playing.trajectory().steps
    assert (steps[0].intent.arguments, steps[-1].intent.arguments) == ('{"by": 1', {"answer": "6"})


async def test_a_cancelled_step_tears_down(playing):
    step = asyncio.create_task(playing.bash("sleep 25"))
    await eventually(lambda: playing.episode.steps)
    step.cancel()
    await nothing_left(playing.manager)
    assert playing.trajectory().end.status == "abandoned"


async def test_a_failed_setup_frees_its_slot_even_if_teardown_fails_too(start_manager):
    class Broken(Sums):
        async def setup(self):
            raise KeyError(SECRET)

        async def teardown(self):
            raise KeyError(SECRET)

    manager = await start_manager(SUMS, max_episodes=1)
    with pytest.raises(StartError, match="It failed with KeyError"):
        await manager.open_episode(LoadedEnvironment("broken", Broken), Reset())
    assert manager.journal.read("last").end.status == "error"
    await manager.open_episode(SUMS, Reset())
    assert manager.stats()["episodes"] == 1


async def test_a_step_that_leaves_the_sandbox_alone_still_reports_a_background_write(playing):
    await playing.bash("(sleep 0.2; echo > late) &")
    sandbox = playing.episode.runner.live.environment.sandbox
    while (await sandbox.usage()).processes:
        await playing.call("wait", seconds=0.02)
    await playing.call("count")
    changed = [file.path for step in playing.trajectory().steps for file in step.result.files]
    assert set(changed) == {"late"}


async def test_two_verifiers_run_for_each_cpu(start_manager):
    running = []
    most = 0

    class Slow(Sums):
        async def verify(self, answer):
            nonlocal most
            running.append(self)
            most = max(most, len(running))
            await asyncio.sleep(0.3)
            running.remove(self)
            return Score(1)

    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        manager = await start_manager(SUMS)
    finally:
        os.sched_setaffinity(0, cpus)
    slow = LoadedEnvironment("slow", Slow)
    episodes = [await manager.open_episode(slow, Reset()) for _ in range(5)]
    endings = await asyncio.gather(*(episode.finish() for episode in episodes))
    assert [ending.reward for ending in endings] == [1] * 5
    assert most == 2
