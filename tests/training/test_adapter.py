"""The objects that TRL is given, used as TRL uses them."""

import asyncio
import inspect
import json
import multiprocessing
import pickle
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from envserver import Curriculum
from envserver.environment.loading import load_environment
from envserver.lake import Filter, Lake
from envserver_client import CapacityError, Env, EpisodeLostError, RequestError, ToolCallError, trl
from envserver_client.private import _as_file
from envserver_client.training.tasks import digest_of
from envserver_client.trl.methods import rollout_class
from envserver_client.trl.rollout import ending_of
from tests.command_line import served
from tests.leftovers import private_servers

RIGHT = "def f(): return 1"


def test_the_model_is_offered_exactly_the_environments_tools(tasks):
    from transformers.utils import get_json_schema

    rollout = trl.environment("coding", tasks=tasks)()
    members = inspect.getmembers(type(rollout), inspect.isfunction)
    public = {name for name, _ in members if not name.startswith("_")} - {"reset", "get_reward"}
    assert public == {"bash", "read_file", "write_file", "edit_file", "terminal", "submit"}
    schemas = {name: get_json_schema(getattr(rollout, name))["function"] for name in public}
    parameters = schemas["bash"]["parameters"]
    assert parameters["required"] == ["command"]
    assert parameters["properties"]["timeout_s"]["type"] == "number"
    assert parameters["properties"]["command"]["description"].startswith("The command.")


@pytest.mark.parametrize("name", ["browser", "mlops", "office", "research"])
def test_transformers_can_describe_every_tool(name):
    from transformers.utils import get_json_schema

    tools = load_environment(name).tool_descriptions
    rollout = rollout_class(name, [tool.model_dump() for tool in tools], sync=False)
    for tool in tools:
        method = getattr(rollout, tool.name).__get__(object())
        described = get_json_schema(method)["function"]["parameters"]["properties"]
        assert described.keys() == tool.input_schema["properties"].keys()


def test_a_variety_says_what_a_tool_in_the_prompt_is_called(tmp_path):
    row = {"id": "one", "prompt": "Return 1. Use `bash`.", "tests": "assert f() == 1"}
    (tasks := tmp_path / "named.json").write_text(json.dumps([row]))
    factories = trl.environment("coding", tasks=tasks, varieties=4)
    row = trl.dataset("coding", tasks=tasks)[0]
    rollout = next(each for make in factories.values() if not hasattr(each := make(), "bash"))
    note = re.fullmatch(r"\n\nThe tool `bash` is called `(\w+)` here.", rollout.reset(**row))
    assert hasattr(rollout, note[1])


def test_the_model_sees_the_task_exactly_once(tasks):
    rollout = trl.environment("coding", tasks=tasks)()
    row = trl.dataset("coding", tasks=tasks)[1]
    assert rollout.reset(**row, level="an extra column", self=object()) is None
    prompt = row["prompt"][0]["content"]
    assert rollout.reset(task_id="t1", prompt=[{"role": "user", "content": ""}]) == prompt
    assert rollout.reset(task_id="t1", prompt="Be brief.") == f"\n\n{prompt}"
    assert rollout.reset(seed=1) == prompt
    with pytest.raises(RequestError, match="the same url= and tasks="):
        rollout.reset(task_id="ticket-label/0")
    with pytest.raises(RequestError, match="another task with the id 't1'"):
        rollout.reset(**row | {"task_digest": "of-another-file"})
    with pytest.raises(RequestError, match="a prompt but no task_id"):
        rollout.reset(id="t1", prompt="Task 1.")


async def test_calls_run_in_order_and_those_after_the_end_say_so(tasks):
    rollout = trl.environment("coding", tasks=tasks, max_observation_bytes=200)()
    rollout.reset(task_id="t0")
    results = await asyncio.gather(
        rollout.bash(command=f"sleep 0.2; echo '{RIGHT}' > solution.py; seq 1000"),
        rollout.bash(cmd="ls"),
        rollout.read_file(path="solution.py"),
        rollout.submit(),
        rollout.bash(command="ls"),
        return_exceptions=True,
    )
    assert len(results[0]) <= 200
    assert results[0].endswith("1000\n")
    assert isinstance(results[1], ToolCallError)
    assert results[2:4] == [f"{RIGHT}\n", "Submitted."]
    assert "The episode has ended" in results[4]
    assert rollout.get_reward() == rollout.get_reward() == 1


def test_a_row_that_the_first_release_made_is_still_graded(tasks):
    with Env(environment="coding", tasks=tasks) as env:
        task = env.tasks()[0]
    prompt = task.prompt.replace(
        "if you can edit files, or else give it as your answer",
        "and call `submit`, or give the code as `submit`'s answer",
    )
    digest = digest_of({**task, "prompt": prompt})
    assert digest != digest_of(task)
    assert (
        trl.environment("coding", tasks=tasks)().reset(
            prompt=prompt, task_id="t0", task_digest=digest
        )
        is None
    )
    assert trl.reward("coding", tasks=tasks)([RIGHT], task_id=["t0"], task_digest=[digest]) == [1]


def test_a_rollout_that_never_submits_is_graded_as_it_stands(tasks):
    rollout = trl.environment("coding", tasks=tasks, sync=True, grade_last_message=False)()
    rollout.reset(task_id="t0")
    rollout.write_file("solution.py", RIGHT)
    with pytest.raises(ToolCallError):  # a model cannot end unscored with what JSON cannot carry
        rollout.bash(command="ls", timeout_s=float("nan"))
    assert rollout.get_reward() == 1
    rollout.reset(task_id="t0")
    assert rollout.get_reward() == 0


def test_a_loop_that_hides_the_last_message_is_told_so(tasks):
    rollout = trl.environment("coding", tasks=tasks, sync=True)()
    rollout.reset(task_id="t0")
    rollout.write_file("solution.py", RIGHT)
    with pytest.warns(UserWarning, match="last message is not known"):
        assert rollout.get_reward() == 1


def play_once(factory):
    rollout = factory()
    rollout.reset(task_id="t0")
    asyncio.run(rollout.submit(answer=RIGHT))
    return rollout.get_reward()


def test_a_used_factory_works_in_a_spawned_process_on_the_same_server(tasks, data):
    factory = trl.environment("coding", tasks=tasks)
    assert play_once(factory) == 1
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rollout = pool.submit(eval, "factory().reset(task_id='t2')", {"factory": factory})
        assert rollout.result().startswith("Task 2.")
        assert len(private_servers(data)) == 1
    masked = trl.mask_unscored(len, trl.reward("coding", tasks=tasks))
    assert pickle.loads(pickle.dumps(masked)).__name__ == "len"


def test_one_failure_gives_no_reward_and_many_stop_training(tasks):
    rollout = trl.environment("coding", tasks=tasks, trust_tasks=True, grade_last_message=False)()
    for _ in range(15):
        rollout.reset(task_id="broken")
        assert rollout.get_reward() is None
    rollout.reset(task_id="broken")
    with pytest.raises(EpisodeLostError, match="16 of the last 16 episodes have no reward"):
        rollout.get_reward()


def test_a_broken_task_is_logged_never_stops_training_and_is_skipped_later(tmp_path, monkeypatch):
    row = {"prompt": "Return 1.", "tests": "assert f() == 1", "solution": RIGHT}
    tasks = tmp_path / "tasks.json"
    tasks.write_text(json.dumps([row | {"id": "good"}, row | {"id": "bad", "solution": "f = int"}]))
    assert trl.dataset("coding", tasks=tasks)["task_id"] == ["good", "bad"]
    logged = Counter()
    batch = {"completions": [RIGHT] * 21, "task_id": ["good"] + ["bad"] * 20}
    batch["log_metric"] = lambda name, value: logged.update({name: value})
    assert trl.reward("coding", tasks=tasks)(**batch) == [1] + [None] * 20
    assert logged["envserver/coding/broken_task"] == 20
    assert trl.dataset("coding", tasks=tasks)["task_id"] == ["good"]
    assert trl.reward("coding", tasks=tasks)(**batch) == [1] + [None] * 20

    assert len(trl.dataset("coding", tasks=tasks, trust_tasks=True)) == 2
    assert trl.reward("coding", tasks=tasks, trust_tasks=True)([RIGHT], task_id=["bad"]) == [1]
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert len(trl.dataset("coding", tasks=tasks)) == 2


def test_a_server_that_dies_is_not_shown_to_the_model_as_its_mistake(tasks, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVSERVER_RECONNECT_S", "0.2")
    with served(tmp_path, "coding", "--tasks", tasks, "--max-episodes=2") as server:
        factory = trl.environment("coding", server.url, sync=True)
        first, second, third = factory(), factory(), factory()
        first.reset(task_id="t0")
        second.reset(task_id="t0")
        with pytest.raises(CapacityError, match="--max-episodes"):
            third.reset(task_id="t0")
        del third
        assert first.bash("echo up") == "up\n"
    assert "The episode has ended" in first.bash("echo down")
    assert first.get_reward() is None


def test_a_dataset_of_ones_own_with_extra_columns_and_a_holdout():
    from datasets import Dataset

    rows = [
        {"question": f"Q{n}", "tests": "assert f() == 1", "extra": {"a": [n]}} for n in range(20)
    ]
    source = {"tasks": Dataset.from_list(rows), "columns": {"prompt": "question"}, "holdout": 0.3}
    train, test = (trl.dataset("coding", split=split, **source) for split in ("train", "test"))
    assert len(train) + len(test) == 20
    assert set(train["task_id"]).isdisjoint(test["task_id"])
    rollout = trl.environment("coding", sync=True, **source)()
    rollout.reset(**test[0])
    rollout.submit(RIGHT)
    assert rollout.get_reward() == 1


def test_only_its_owner_can_read_a_dataset_on_its_way_to_the_server():
    with _as_file(b"hidden tests") as path:
        assert Path(path).parent.stat().st_mode & 0o077 == 0
    assert not Path(path).parent.exists()


QUIZ = """
from envserver import Environment, Score, Task

class Quiz(Environment[Task]):
    first = None

    @classmethod
    def tasks(cls, query):
        return [Task(id="quiz", prompt="First?")]

    def has_next_step(self):
        return self.first is None

    async def next_step(self, answer):
        self.first = answer
        return "Second?"

    async def verify(self, answer):
        return Score((self.first == "one") / 2 + (answer == "one") / 4)
"""


def test_a_reply_answers_one_step_and_a_curriculum_draws_for_a_folder(tmp_path):
    (folder := tmp_path / "quiz").mkdir()
    (folder / "environment.py").write_text(QUIZ)
    (folder / "openenv.yaml").write_text("name: quiz")
    name = str(folder)
    row = trl.dataset(name, curriculum=Curriculum())[0]
    assert row["seed"] != trl.dataset(name)[0]["seed"]  # each draw gets a new one
    batch = {column: [row[column]] * 2 for column in ("task_id", "environment")}
    assert trl.reward(name)(completions=["<think>Hm.</think>one", "two"], **batch) == [0.5, 0]


@pytest.mark.parametrize("name", ["browser", "mlops"])
def test_tasks_that_need_their_tools_are_not_graded_without_them(name):
    with pytest.raises(RequestError, match=rf'trl.environment\("{name}"\)'):
        trl.reward(name)(completions=["Done."], task_id=["any"])


def test_a_mix_follows_its_weights_and_repeats_for_a_seed(tasks):
    options = {"tasks": {"coding": tasks}, "size": 40, "system_prompt": "Be brief."}
    mix = trl.dataset({"coding": 3, "sums": 1}, **options)
    assert Counter(mix["task_id"]) == {"t0": 10, "t1": 10, "t2": 10, "small": 10}
    assert len(set(mix["seed"])) == 40
    assert mix[0]["prompt"][0] == {"role": "system", "content": "Be brief."}
    assert mix[:] == trl.dataset({"coding": 3, "sums": 1}, **options)[:]
    with pytest.raises(RequestError, match="Weights"):
        trl.dataset({"coding": 1, "sums": -1})
    with pytest.raises(RequestError, match="With several environments"):
        trl.environment(["coding", "sums"], tasks=tasks)


async def test_single_turn_completions_are_graded_and_the_unscored_masked(tasks, data):
    began = datetime.now(UTC)

    async def brevity(completions, **_):
        return [0.5] * len(completions)

    reward = trl.reward("coding", tasks=tasks)
    chat = [{"role": "assistant", "content": f"<think>No.</think>Here:\n```python\n{RIGHT}\n```"}]
    batch = {
        "completions": [chat, "def f(): return 2", "", RIGHT],
        "task_id": ["t0", "t1", "t2", "broken"],
    }
    assert reward(**batch) == [1, 0, 0, None]
    assert await trl.mask_unscored(brevity, reward)(**batch) == [0.5, 0.5, 0.5, None]
    with Lake(data) as lake:
        assert len(lake.episodes(Filter(since=began))) == 4
    assert reward(completions=[RIGHT] * 2, task_id=["t0", "x"], environment=["coding", "sums"]) == [
        1,
        None,
    ]
    assert reward(completions=[RIGHT], task_id=["t0"], environment=["coding/2"]) == [1]
    assert reward(completions=[f"{RIGHT}  # \ud83d"], task_id=["t0"]) == [1]
    thought = [{"role": "assistant", "content": "", "reasoning_content": RIGHT, "thinking": RIGHT}]
    assert reward(completions=[thought], task_id=["t0"]) == [0]
    with pytest.raises(RequestError, match="no task_id column"):
        reward(completions=[RIGHT])
    with pytest.raises(RequestError, match="has no task 'nope'"):
        reward(completions=[RIGHT], task_id=["nope"])


def test_step_rewards_add_up_to_the_reward_and_are_logged(tasks, tmp_path):
    settings = tmp_path / "rewards.toml"
    settings.write_text("step_rewards = true\n[weights]\nsteps = 1\n[budgets]\nsteps = 2")
    with served(tmp_path / "data", "coding", "--tasks", tasks, "--rewards", settings) as server:
        factory = trl.environment("coding", url=server.url, sync=True, grade_last_message=False)
        rollout, logged = factory(), {}
        rollout.reset(task_id="t0")
        rollout.write_file("solution.py", RIGHT)
        ending = ending_of(rollout, {"environments": [rollout], "log_extra": logged.__setitem__})
    assert (rollout.get_reward(), ending.parts["outcome"]) == (0.75, 1)
    assert logged["step_rewards"] == ["[-0.25, 1.0]"]
