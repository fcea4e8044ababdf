"""TRL's real trainers, with real tool calls in real sandboxes. Only the model is a stand-in."""

import json
import re
import socket
import subprocess
import sys
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envserver import Curriculum
from envserver.lake import Filter, Lake
from envserver.lake.location import open_journal
from envserver_client import CapacityError, trl
from envserver_client.trl.trainer import calling_trainer
from tests.command_line import served, variables
from tests.leftovers import anything_left, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

EXAMPLES = Path(__file__).parents[2] / "examples"
SPECIAL_TOKEN = re.compile(r"<\|\w+\|>")
SMALL = {"max_observation_bytes": 200}


def trajectories(data, run):
    with Lake(data) as lake:
        rows = lake.episodes(Filter(run=run))
    return [open_journal(data).read(row["trajectory_id"]) for row in reversed(rows)]


@pytest.fixture
def grpo(tiny, tmp_path):
    from trl import GRPOConfig, GRPOTrainer

    from tests.training.tiny_model import ON_A_CPU

    def trainer(settings=None, **arguments):
        batch = {"max_steps": 2, "num_generations": 8, "per_device_train_batch_size": 8}
        config = GRPOConfig(output_dir=str(tmp_path), **ON_A_CPU | batch | (settings or {}))
        return GRPOTrainer(model=str(tiny[0]), args=config, **arguments)

    return trainer


def test_grpo_trains_and_its_logs_lead_to_the_episodes(grpo, tiny, data, tmp_path):
    trainer = grpo(
        {"log_completions": True},
        environment_factory=trl.environment("coding", tasks=tiny[1], **SMALL),
        train_dataset=trl.dataset("coding", tasks=tiny[1], size=2),
    )
    trainer.train()

    logs = trainer.state.log_history[:2]
    played = trajectories(data, tmp_path.name)
    assert Counter((t.labels["step"], t.labels["rank"]) for t in played) == {(0, 0): 8, (1, 0): 8}
    assert len({(t.labels["group"], t.start.seed) for t in played}) == 2
    assert {t.labels["progress"] for t in played} == {0, 0.5}
    for step, log in enumerate(logs):
        rewards = [t.end.score.reward for t in played if t.labels["step"] == step]
        assert log["reward"] == log["rewards/coding/mean"] == sum(rewards) / 8
        assert log["envserver/coding/unscored"] == 0
        assert log["envserver/coding/parts/runs"] >= log["reward"]
    assert 0 < sum(t.end.score.reward for t in played) < 16
    assert any(log["grad_norm"] > 0 for log in logs)
    assert sum(t.steps[0].intent.tool_name == "write_file" for t in played if t.steps) >= 12
    assert played[0].notes[0].messages[1]["role"] == "assistant"

    import pyarrow.parquet

    table = pyarrow.parquet.read_table(tmp_path / "completions")
    assert set(table["trajectory_id"].to_pylist()) == {t.start.trajectory_id for t in played}


def test_each_group_is_shown_and_played_in_its_own_variety(grpo, tasks, data, tmp_path):
    grpo(
        {"max_steps": 3, "num_generations": 2, "per_device_train_batch_size": 4},
        environment_factory=trl.environment("coding", tasks=tasks, varieties=4, **SMALL),
        train_dataset=trl.dataset("coding", tasks=tasks, varieties=4, size=6),
    ).train()
    played = trajectories(data, tmp_path.name)
    varieties = {t.labels["group"]: t.start.variety for t in played}
    assert len(set(varieties.values())) > 1
    for each in played:
        assert each.start.variety == varieties[each.labels["group"]]
        shown = {tool["function"]["name"] for tool in each.notes[0].tools}
        assert shown == {tool.name for tool in each.start.tools_shown}


@pytest.mark.parametrize("argument", ["environment_factory", "reward_funcs"])
def test_a_curriculum_comes_down_for_a_model_that_fails(grpo, data, tmp_path, argument):
    file = tmp_path / "curriculum.json"
    file.write_text('{"envserver_curriculum": 1, "level": 3}')
    curriculum = Curriculum(file, window=1)
    grading = trl.reward if argument == "reward_funcs" else trl.environment
    settings = {"max_steps": 5, "num_generations": 2, "per_device_train_batch_size": 2}
    with warnings.catch_warnings(action="ignore"):  # that no result fits
        grpo(
            settings | {"max_completion_length": 2},
            train_dataset=trl.dataset("coding", curriculum=curriculum),
            **{argument: grading("coding")},
        ).train()
    starts = [each.start for each in trajectories(data, tmp_path.name)]
    assert (starts[0].level, starts[-1].level) == (3, 1)
    assert set(Counter((start.task_id, start.seed) for start in starts).values()) == {2}
    assert (Curriculum(file).level, Curriculum(file).groups) == (1, 5)


def test_the_callback_supplies_a_trainer_that_is_not_on_the_stack(grpo, data, tmp_path):
    reward, curriculum = trl.reward("coding"), Curriculum(tmp_path / "curriculum.json")

    def in_a_thread(**batch):
        with ThreadPoolExecutor() as pool:
            return pool.submit(reward, **batch).result()

    trainer = grpo(
        {"num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 2},
        reward_funcs=in_a_thread,
        train_dataset=trl.dataset("coding", curriculum=curriculum),
    )
    trainer.train()
    assert (trajectories(data, tmp_path.name), curriculum.groups) == ([], 0)

    trainer.add_callback(trl.callback(trainer))
    trainer.train()
    labels = [each.labels for each in trajectories(data, tmp_path.name)]
    assert Counter((each["step"], each["phase"]) for each in labels) == {
        (step, "train"): 2 for step in (0, 1)
    }
    assert len({each["training_id"] for each in labels}) == 1
    assert curriculum.groups == 2
    assert calling_trainer().trainer is None


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_unscored_rollouts_stay_out_of_the_reward(grpo, tasks, is_wrapped):
    from datasets import concatenate_datasets

    def constant(completions, **_):
        return [0.25] * len(completions)

    source = {"tasks": tasks, "trust_tasks": True}  # a proof would take the broken task away
    rows = [trl.dataset("coding", split=split, size=1, **source) for split in ("train", "test")]
    trainer = grpo(
        {"max_steps": 1, "num_generations": 4, "max_tool_calling_iterations": 0},
        environment_factory=trl.environment("coding", **source, **SMALL),
        train_dataset=concatenate_datasets(rows),
        reward_funcs=trl.mask_unscored(constant) if is_wrapped else constant,
    )
    seen = []
    calculate = trainer._calculate_rewards
    trainer._calculate_rewards = lambda *given: seen.append(calculate(*given)) or seen[-1]
    trainer.train()
    assert sorted(seen[0].isnan().sum(dim=1).tolist()) == [0] * 4 + [2] * 4
    assert trainer.state.log_history[0]["envserver/coding/unscored"] == 0.5


def test_plain_text_is_graded_by_the_factory_or_by_the_reward_function(grpo, tiny, data, tmp_path):
    """The model never learned this prompt without tools, so it writes noise, which is submitted."""
    rows = trl.dataset("coding", tasks=tiny[1])
    settings = {"max_steps": 1, "temperature": 50.0, "max_completion_length": 8}
    factory = trl.environment("coding", tasks=tiny[1])
    with pytest.warns(UserWarning, match="max_completion_length=8 counts tool results"):
        grpo(settings, environment_factory=factory, train_dataset=rows).train()
    grpo(settings, reward_funcs=trl.reward("coding", tasks=tiny[1]), train_dataset=rows).train()
    played = trajectories(data, tmp_path.name)
    assert len(played) == 16
    for half in (played[:8], played[8:]):
        for each in (t for t in half if t.end.answer):
            answer, message = each.end.answer, each.notes[0].messages[-1]["content"]
            assert SPECIAL_TOKEN.sub("", answer) == SPECIAL_TOKEN.sub("", message)
        assert sum(bool(t.end.answer) for t in half) >= 6


def test_a_restart_from_a_checkpoint_supersedes_what_it_rolled_back(grpo, tiny, data, tmp_path):
    sizes = ("num_generations", "per_device_train_batch_size", "per_device_eval_batch_size")

    def trainer():
        return grpo(
            {"save_strategy": "steps", "save_steps": 1, "eval_strategy": "steps", "eval_steps": 1}
            | dict.fromkeys(sizes, 2),
            environment_factory=trl.environment("coding", tasks=tiny[1], **SMALL),
            train_dataset=trl.dataset("coding", tasks=tiny[1], size=2),
            eval_dataset=trl.dataset("coding", tasks=tiny[1], size=1),
        )

    (first := trainer()).train()
    checkpoint = (tmp_path / "checkpoint-1").rename(tmp_path / "kept")
    trainer().train()  # another job, with the same name and folder
    first.train(resume_from_checkpoint=str(checkpoint))
    jobs = {}
    for each in trajectories(data, tmp_path.name):
        mark = each.labels["step"], each.labels["phase"], "superseded" in each.labels
        jobs.setdefault(each.labels["training_id"], Counter())[mark] += 1
    restarted, other = jobs.values()
    played = [(0, "train"), (1, "eval"), (1, "train"), (2, "eval")]
    assert other == {(*each, False): 2 for each in played}
    assert restarted == other + Counter({(1, "train", True): 2, (2, "eval", True): 2})


@pytest.mark.filterwarnings("ignore:max_completion_length")
def test_without_a_dataset_a_group_shares_its_task(grpo, tasks, data, tmp_path):
    grpo(
        {"max_steps": 2, "num_generations": 2, "max_completion_length": 2},
        environment_factory=trl.environment("coding", tasks=tasks, max_observation_bytes=200),
    ).train()
    played = trajectories(data, tmp_path.name)
    groups = Counter((t.labels["group"], t.start.task_id, t.start.seed) for t in played)
    assert list(groups.values()) == [2] * 8
    assert len({task for _, task, _ in groups}) > 1


def test_a_batch_above_the_servers_capacity_fails_before_training(grpo, tmp_path):
    with served(tmp_path / "data", "coding", "--max-episodes=4") as server:
        factory, rows = trl.environment("coding", server.url), trl.dataset("coding", server.url)
        with pytest.raises(CapacityError, match=r"needs 8 episodes.*--max-episodes"):
            grpo(environment_factory=factory, train_dataset=rows)


def test_distillation_takes_steps_with_blocking_tools(tiny, data, tmp_path):
    from trl import DistillationConfig, DistillationTrainer

    from tests.training.tiny_model import ON_A_CPU

    trainer = DistillationTrainer(
        model=str(tiny[0]),
        teacher_model=str(tiny[0]),
        args=DistillationConfig(
            str(tmp_path), max_steps=2, per_device_train_batch_size=4, **ON_A_CPU
        ),
        environment_factory=trl.environment("coding", tasks=tiny[1], **SMALL),
        train_dataset=trl.dataset("coding", tasks=tiny[1], size=8),
    )
    assert trainer.train().global_step == 2
    played = trajectories(data, tmp_path.name)
    assert [t.end.status for t in played] == ["submitted"] * 8
    assert any(t.steps for t in played)
    assert "rewards/coding/mean" in trainer.state.log_history[0]


def example(name, tiny, folder, *arguments, steps=2):
    from tests.training.tiny_model import ON_A_CPU

    settings = {"model": tiny[0], "output_dir": folder / "run", "max_steps": steps, **ON_A_CPU}
    settings |= {"num_generations": 4, "per_device_train_batch_size": 4}
    return [EXAMPLES / name, *arguments, *(f"--{key}={value}" for key, value in settings.items())]


def test_the_example_on_two_environments_takes_steps(tiny, tmp_path):
    arguments = example("grpo_mixed.py", tiny, tmp_path, "--mix", "coding=1", "sums=1", steps=6)
    data = tmp_path / "data"
    subprocess.run([sys.executable, *arguments], env=variables(data), check=True)
    played = trajectories(data, "run")
    assert len(played) == 24
    assert {t.start.environment for t in played} == {"coding", "sums"}
    wait_for(lambda: not anything_left(data))


def test_the_example_of_the_whole_loop_learns_from_its_own_best_episodes(tiny, tmp_path):
    arguments = example("loop.py", tiny, tmp_path, "--tasks", tiny[1], steps=3)
    arguments += ["--num_generations=16", "--per_device_train_batch_size=16"]
    arguments += ["--per_device_eval_batch_size=16", "--sft_epochs=15", "--sft_learning_rate=1e-3"]
    data, cache = tmp_path / "data", str(tmp_path / "cache")
    subprocess.run([sys.executable, *arguments], env=variables(data, HF_HOME=cache), check=True)
    with Lake(data) as lake:
        explored, trained = lake.report("rewards", by="run")
    assert [row["episodes"] for row in (explored, trained)] == [16, 48]
    assert explored["mean_reward"] < 1
    assert trained["mean_reward"] > 0.7  # it begins at a half


def test_two_ranks_share_one_private_server_and_one_curriculum(tiny, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "accelerate.yaml").write_text(
        "distributed_type: MULTI_GPU\nnum_processes: 2\nmain_process_ip: 127.0.0.1\n"
        f"main_process_port: {port}\n"
    )
    launch = [sys.executable, "-m", "accelerate.commands.launch"]
    launch += ["--config_file", tmp_path / "accelerate.yaml"]
    data, servers = tmp_path / "data", set()  # each server has one folder of sandboxes
    arguments = example("grpo.py", tiny, tmp_path, "--tasks", tiny[1])
    arguments += ["--num_generations=8", "--curriculum", tmp_path / "curriculum.json"]
    with subprocess.Popen([*launch, *arguments], env=variables(data)) as job:
        wait_for(lambda: servers.update(data.glob("sandboxes/*")) or job.poll() is not None, 500)
    assert (job.returncode, len(servers)) == (0, 1)
    played = trajectories(data, "run")
    assert Counter((t.labels["step"], t.labels["rank"]) for t in played) == {
        (step, rank): 4 for step in (0, 1) for rank in (0, 1)
    }
    assert len({t.labels["group"] for t in played}) == 2
    assert len({t.labels["training_id"] for t in played}) == 1
    recent = json.loads((tmp_path / "curriculum.json").read_text())["recent"]
    assert recent == [
        sum(t.end.score.reward for t in half) / 8 for half in (played[:8], played[8:])
    ]
    wait_for(lambda: not anything_left(data))


def test_a_trainer_that_is_killed_leaves_nothing(tiny, tmp_path):
    arguments = example("grpo.py", tiny, tmp_path, "--tasks", tiny[1], steps=1000)
    data = tmp_path / "data"
    with subprocess.Popen([sys.executable, *arguments], env=variables(data)) as job:
        try:
            wait_for(lambda: list(data.glob("journal/*/*")), within_s=300)
            assert anything_left(data)
        finally:
            job.kill()
    wait_for(lambda: not anything_left(data))


def test_the_reward_function_trains_on_maths_with_no_prompt_to_write(grpo, data, tmp_path):
    rows, reward = trl.dataset("math", level=1, size=2), trl.reward("math")
    settings = {"max_steps": 1, "max_completion_length": 4}
    trainer = grpo(settings, reward_funcs=reward, train_dataset=rows)
    trainer.train()
    played = trajectories(data, tmp_path.name)
    assert (trainer.state.global_step, len(played)) == (1, 8)
    assert all(each.end.score is not None for each in played)

    (message,) = rows[0]["prompt"]
    answer = eval(re.match(r"What is (.*)\?", message["content"])[1])
    batch = {
        ("prompts" if name == "prompt" else name): [cell] * 2 for name, cell in rows[0].items()
    }
    replies = [[{"role": "assistant", "content": f"It is {n}."}] for n in (answer, answer + 1)]
    assert reward(completions=replies, **batch) == [1, 0]
