"""Generated replies earn the right reward in real sandboxes, whichever way they come in."""

import asyncio
import json
import re

import pytest

from envserver.lake import Lake
from envserver_client import trl
from tests.coding.playing import Player, tasks_in
from tests.coding.replies import ROWS, replies
from tests.command_line import run_envserver
from tests.harness.engine import Engine
from tests.harness.small_agent import agent
from tests.programs import need_program

pytestmark = pytest.mark.slow
REPLIES = replies(2000)


@pytest.fixture
def tasks_for(tmp_path):
    """Writes a file with a task for each reply. Its prompt tells a stand-in model which."""
    need_program("gcc")
    need_program("perl")
    rows = {row["id"]: row for row in ROWS}

    def write(chosen):
        path = tmp_path / "tasks.json"
        numbered = [
            rows[reply.task_id] | {"id": f"r{n}", "prompt": f"Reply {n}."}
            for n, reply in enumerate(chosen)
        ]
        path.write_text(json.dumps(numbered))
        return path

    return write


def assert_right(chosen, rewards):
    assert [pair for pair in zip(chosen, rewards, strict=True) if pair[0].reward != pair[1]] == []


async def test_by_submit(start_manager, tasks_for, sample):
    chosen = sample(REPLIES, 31)
    player, tasks = Player(await start_manager()), {t.id: t for t in tasks_in(tasks_for(chosen))}
    places = asyncio.Semaphore(4)

    async def reward_of(number, reply):
        async with places:
            return (await player.submit(tasks[f"r{number}"], reply.text)).reward

    assert_right(chosen, await asyncio.gather(*map(reward_of, range(len(chosen)), chosen)))


def test_by_a_reward_function(tasks_for, sample):
    chosen = sample(REPLIES, 71)
    rewards = trl.reward("coding", tasks=tasks_for(chosen))(
        completions=[[{"role": "assistant", "content": reply.text}] for reply in chosen],
        task_id=[f"r{number}" for number in range(len(chosen))],
    )
    assert_right(chosen, rewards)


@pytest.mark.parametrize(
    ("options", "stride"),
    [([], 71), (["--harness=command", "--command", agent()], 401)],
    ids=["itself", "a harness"],
)
def test_by_run(tmp_path, tasks_for, sample, options, stride):
    chosen = sample(REPLIES, stride)

    def say(request):
        number = re.search(r"Reply (\d+)\.", json.dumps(request["messages"]))
        return {"role": "assistant", "content": chosen[int(number[1])].text if number else "Hi."}

    engine = Engine(say)
    options = [*options, "--tasks", tasks_for(chosen), "--policy", engine.url, "--model=m"]
    try:
        ran = run_envserver(tmp_path, "run", "coding", *options, f"-n{len(chosen)}")
    finally:
        engine.shutdown()
    assert ran.returncode == 0, ran.stderr
    with Lake(tmp_path) as lake:  # `run` plays an unscored episode again
        scored = lake.sql("SELECT task_id, reward FROM episodes WHERE reward IS NOT NULL")
    rewards = {row["task_id"]: row["reward"] for row in scored}
    assert_right(chosen, [rewards[f"r{number}"] for number in range(len(chosen))])
