"""What two arguments give: each row's own tools, room to finish, and no reward for no score."""

import json
import math
import re
import socket
import subprocess
import sys
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest

from envserver import Curriculum
from envserver_client import Env, RequestError, trl
from tests.command_line import variables
from tests.leftovers import anything_left, wait_for
from tests.training.scripted import Sampler, play_async, tokenizer_of, tools_in
from tests.training.test_last_message import RIGHT, WRONG, block, called, quarter, said, wrote
from tests.training.test_trainers import trajectories

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PANEL = '''
from envserver import Environment, Score, Task, tool

class Panel(Environment[Task]):
    @classmethod
    def tasks(cls, query):
        return [
            Task(id="left", prompt="Task left.", tools=("left",), level=1),
            Task(id="right", prompt="Task right.", tools=("right",), level=1),
            Task(id="both", prompt="Task both.", level=2),
        ]

    @classmethod
    def solution_tokens(cls, task):
        return 3000 * task.level

    @tool
    async def left(self) -> str:
        """Press the left button."""
        return "x" * 5000

    @tool
    async def right(self) -> str:
        """Press the right button."""
        return "Pressed."

    async def verify(self, answer):
        if answer == "outage":
            raise RuntimeError("The grader is down.")
        return Score(float(answer == "yes"))
'''
OFFERED = {"left": {"left"}, "right": {"right"}, "both": {"left", "right"}}
ANSWERS = [[said(answer, thought="NUMBER")] for answer in ("yes", "no", "outage")]


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel")
    (folder / "environment.py").write_text(PANEL)
    (folder / "openenv.yaml").write_text("name: panel")
    return str(folder)


@pytest.fixture
def sampler_of(tiny):
    return lambda scripts: Sampler(tokenizer_of(tiny[0], "qwen3_thinking_2507"), scripts)


@pytest.fixture
def grpo(tiny, sampler_of, tmp_path):
    """A trainer with a script for a sampler, which takes one step without learning from it."""
    from trl import GRPOConfig, GRPOTrainer

    from tests.training.tiny_model import ON_A_CPU

    class Scripted(GRPOTrainer):
        def _generate_single_turn(self, prompts, *_, **__):
            return list(map(self.sampler, prompts)), None, None

        def _compute_loss(self, model, inputs):
            return next(model.parameters()).sum() * 0

    def make(scripts=ANSWERS[:2], groups=1, settings=None, **arguments):
        given = {name: value for name, value in ON_A_CPU.items() if "length" not in name}
        given |= {"max_steps": 1, "num_generations": len(scripts)}
        given |= {"per_device_train_batch_size": len(scripts) * groups, **(settings or {})}
        config, sampler = GRPOConfig(str(tmp_path), **given), sampler_of(scripts)
        trainer = Scripted(
            str(tiny[0]), args=config, processing_class=sampler.tokenizer, **arguments
        )
        trainer.sampler = sampler
        return trainer

    return make


@pytest.fixture
def unmasked(monkeypatch):
    """TRL as a new process has it, whatever other tests have done to it."""
    from trl.trainer.async_grpo_trainer import AsyncRolloutLoop
    from trl.trainer.grpo_trainer import GRPOTrainer

    def unmask():
        for owner in (GRPOTrainer, AsyncRolloutLoop):
            if hasattr(calculate := owner._calculate_rewards, "envserver_masks"):
                monkeypatch.setattr(owner, "_calculate_rewards", calculate.__wrapped__)

    unmask()
    return unmask


def clock() -> str:
    """The user's own tool."""
    return "Noon."


def assert_own_tools(prompts, *more):
    shown = [
        (name, tools_in(each)) for each in prompts for name in OFFERED if f"Task {name}." in each
    ]
    assert len(shown) == len(prompts)
    assert len({name for name, _ in shown}) > 1
    assert shown == [(name, {*OFFERED[name], "submit", *more}) for name, _ in shown]


def test_the_listing_says_what_each_task_needs(panel):
    with Env(environment=panel) as env:
        listed = [(task.get("tools"), task.solution_tokens) for task in env.tasks()]
    assert listed == [(["left", "submit"], 3072), (["right", "submit"], 3072), (None, 6144)]


@pytest.mark.parametrize("rows", ["ours", "own", "none", "curriculum", "mix"])
def test_a_row_is_shown_only_its_tasks_tools(grpo, panel, data, tmp_path, rows):
    from datasets import Dataset

    datasets = {
        "ours": lambda: trl.dataset(panel, size=6),
        "own": lambda: Dataset.from_dict({"task_id": list(OFFERED) * 2}),
        "none": lambda: None,
        "curriculum": lambda: trl.dataset(panel, size=6, curriculum=Curriculum()),
        "mix": lambda: trl.dataset({panel: 1, "sums": 0}, size=6),
    }
    factory = trl.environment([panel, "sums"] if rows == "mix" else panel)
    trainer = grpo(
        groups=6, environment_factory=factory, train_dataset=datasets[rows](), tools=[clock]
    )
    trainer.train()
    assert_own_tools(trainer.sampler.prompts, "clock")
    played = trajectories(data, tmp_path.name)
    assert len(played) == 12
    for each in played:
        kept = {tool["function"]["name"] for tool in each.tools_shown}
        assert kept == {*OFFERED[each.start.task_id], "submit", "clock"}


def test_so_is_a_row_that_is_evaluated_and_the_length_fits_it(grpo, panel):
    trainer = grpo(
        settings={"per_device_eval_batch_size": 2},
        environment_factory=trl.environment(panel),
        train_dataset=trl.dataset(panel, level=1),
        eval_dataset={"all": trl.dataset(panel)},
    )
    trainer.evaluate()
    assert_own_tools(trainer.sampler.prompts)
    assert trainer.max_completion_length == 6144


def test_a_variety_is_shown_only_its_tasks_tools(grpo, panel, data, tmp_path):
    rows = trl.dataset(panel, size=6, varieties=3)
    trainer = grpo(
        groups=6, environment_factory=trl.environment(panel, varieties=3), train_dataset=rows
    )
    trainer.train()
    played = trajectories(data, tmp_path.name)
    offered = [sorted(tool.name for tool in each.start.tools_shown) for each in played]
    assert sorted(sorted(tools_in(each)) for each in trainer.sampler.prompts) == sorted(offered)
    assert sorted(map(len, offered)) == [2] * 8 + [3] * 4


def test_async_grpo_shows_a_row_only_its_tasks_tools(sampler_of, panel, tmp_path):
    sampler, factory = sampler_of(ANSWERS[:2]), trl.environment(panel)
    play_async(sampler, trl.dataset(panel), tmp_path, groups=3, environment_factory=factory)
    assert_own_tools(sampler.prompts)


def test_distillation_shows_a_row_only_its_tasks_tools(tiny, sampler_of, panel, tmp_path):
    from trl import DistillationConfig, DistillationTrainer

    sampler = sampler_of(ANSWERS[:1])

    class Scripted(DistillationTrainer):
        def _generate_single_turn(self, prompts, *_, **__):
            return list(map(sampler, prompts))

    settings = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
    trainer = Scripted(
        model=str(tiny[0]),
        teacher_model=str(tiny[0]),
        args=DistillationConfig(
            str(tmp_path), max_steps=1, per_device_train_batch_size=3, **settings
        ),
        processing_class=sampler.tokenizer,
        environment_factory=trl.environment(panel),
        train_dataset=trl.dataset(panel),
    )
    trainer.train()
    assert_own_tools(sampler.prompts)
    assert trainer.max_completion_length == 6144


def test_the_default_length_holds_a_long_result_whole(grpo, panel, data, tmp_path, caplog):
    scripts = [[called("left"), said(answer)] for answer in ("yes", "no")]
    rows = trl.dataset(panel).select([2])
    trainer = grpo(scripts, environment_factory=trl.environment(panel), train_dataset=rows)
    assert "max_completion_length is raised to 6144" in caplog.text
    trainer.train()
    played = trajectories(data, tmp_path.name)
    assert sorted(each.end.score.reward for each in played) == [0, 1]
    assert [each.notes[0].messages[2]["content"] for each in played] == ["x" * 5000] * 2


@pytest.mark.parametrize("argument", ["environment_factory", "reward_funcs"])
def test_the_length_follows_the_rows_and_the_users_own_is_kept(grpo, panel, argument):
    grading = {argument: (trl.reward if argument == "reward_funcs" else trl.environment)(panel)}

    def length(level, **settings):
        rows = trl.dataset(panel, level=level)
        return grpo(settings=settings, train_dataset=rows, **grading).max_completion_length

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert (length(1), length(2), length(1, max_completion_length=4096)) == (3072, 6144, 4096)
    assert not [each for each in caught if "max_completion_length" in str(each.message)]
    with pytest.warns(UserWarning, match=r"max_completion_length=4096 .* set it to 6144\.$"):
        assert length(2, max_completion_length=4096) == 4096
    with pytest.warns(UserWarning, match="set it to 6144. The model's context of 8000 tokens"):
        assert length(2, vllm_max_model_length=8000) == 4000
    with pytest.warns(UserWarning, match="max_completion_length=512 "):
        assert length(2, max_completion_length=512) == 512


def test_a_length_that_the_command_line_does_not_give_is_fitted(grpo, panel):
    from trl import GRPOConfig, TrlParser

    (parsed,) = TrlParser(GRPOConfig).parse_args_and_config(["--use_cpu", "--bf16=false"])
    trainer = grpo(
        settings={"max_completion_length": parsed.max_completion_length},
        reward_funcs=trl.reward(panel),
        train_dataset=trl.dataset(panel),
    )
    assert trainer.max_completion_length == 6144


def test_a_mix_gets_the_length_of_its_longest_and_a_plain_chat_keeps_trls(grpo, panel):
    mix = ["sums", panel]
    both = grpo(environment_factory=trl.environment(mix), train_dataset=trl.dataset(mix))
    chat = grpo(reward_funcs=trl.reward("math"), train_dataset=trl.dataset("math", size=2))
    assert (both.max_completion_length, chat.max_completion_length) == (6144, 512)


def test_a_long_solution_of_ones_own_sets_the_length(grpo, tmp_path):
    solution = f"TABLE = {list(range(1000))}\n{RIGHT}"
    row = {"prompt": "Return 1.", "tests": "assert f() == 1", "solution": solution}
    (tasks := tmp_path / "long.json").write_text(json.dumps([row]))
    rows, factory = trl.dataset("coding", tasks=tasks), trl.environment("coding", tasks=tasks)
    trainer = grpo(environment_factory=factory, train_dataset=rows)
    assert trainer.max_completion_length >= len(solution)  # many tokenizers split every digit


async def async_quarter(completions, **_):
    return quarter(completions)


def graded_by(argument, panel):
    """With the user's own functions both before and after ours."""
    if argument == "environment_factory":
        return {argument: trl.environment(panel), "reward_funcs": [async_quarter, quarter]}
    return {argument: [async_quarter, trl.reward(panel), quarter]}


@pytest.mark.parametrize("argument", ["environment_factory", "reward_funcs"])
def test_other_reward_functions_leave_the_unscored_out_from_the_first_batch(
    grpo, panel, unmasked, argument
):
    trainer = grpo(ANSWERS, train_dataset=trl.dataset(panel, size=1), **graded_by(argument, panel))
    trainer.train()
    assert list(trainer._logs["advantages"]) == pytest.approx([0.707, -0.707, 0], abs=1e-3)
    assert trainer.state.log_history[0]["reward"] == 1
    assert trainer.state.log_history[0][f"rewards/{panel}/mean"] == 0.5


@pytest.mark.parametrize("argument", ["environment_factory", "reward_funcs"])
def test_they_do_under_async_grpo(sampler_of, panel, tmp_path, unmasked, argument):
    rows = trl.dataset(panel, size=1)
    samples = play_async(sampler_of(ANSWERS), rows, tmp_path, **graded_by(argument, panel))
    assert [sample.advantage for sample in samples] == pytest.approx([1, -1, 0])
    assert math.isnan(samples[2].metrics["reward_trained"])


def hiding(reward, how):
    """A function of the user's own, which calls `reward`."""

    def own(completions, task_id, **_):
        if "rewritten" in how:
            completions = [each[-1]["content"] for each in completions]
        if "one by one" in how:
            pairs = zip(completions, task_id, strict=True)
            return [reward([each], task_id=[task])[0] for each, task in pairs]
        with ThreadPoolExecutor() as pool:
            rewards = pool.submit(reward, completions, task_id=task_id).result()
        return [each or 0.0 for each in rewards]

    return own


@pytest.mark.parametrize("how", ["whole", "rewritten", "one by one"])
def test_they_do_where_the_users_function_calls_ours(
    grpo, sampler_of, panel, tmp_path, unmasked, how
):
    rows, functions = trl.dataset(panel, size=1), [hiding(trl.reward(panel), how), quarter]
    trainer = grpo(ANSWERS, train_dataset=rows, reward_funcs=functions)
    trainer.train()
    assert list(trainer._logs["advantages"]) == pytest.approx([0.707, -0.707, 0], abs=1e-3)
    samples = play_async(sampler_of(ANSWERS), rows, tmp_path, reward_funcs=functions)
    assert [sample.advantage for sample in samples] == pytest.approx([1, -1, 0])


def test_an_unscored_one_that_cannot_be_found_takes_only_its_task_along(grpo, panel):
    functions = [hiding(trl.reward(panel), "rewritten, one by one"), quarter]
    trainer = grpo(
        [*ANSWERS[:2], *ANSWERS[1:]],
        settings={"num_generations": 2},
        train_dataset=trl.dataset(panel, size=2),
        reward_funcs=functions,
    )
    trainer.train()
    assert list(trainer._logs["advantages"]) == pytest.approx([0.707, -0.707, 0, 0], abs=1e-3)
    assert trainer.state.log_history[0]["reward"] == 0.75


def test_a_trainer_that_was_imported_too_late_does_not_count_it_as_zero(grpo, panel, unmasked):
    reward = trl.reward(panel)
    unmasked()
    functions = [lambda **batch: reward(**batch), quarter]
    trainer = grpo(ANSWERS, train_dataset=trl.dataset(panel, size=1), reward_funcs=functions)
    with pytest.raises(RequestError, match="Import the trainer from TRL first"):
        trainer.train()


TWO_RANKS = """
import json, os, sys
from trl import GRPOConfig, GRPOTrainer
from envserver_client import trl

model, panel, folder, settings = sys.argv[1:]
answers = [["yes", "no"], ["outage", "no"]][int(os.environ["RANK"])]

class Scripted(GRPOTrainer):
    def _generate_single_turn(self, *_, **__):
        return [self._tokenizer.encode(each + "<|im_end|>") for each in answers], None, None

def quarter(completions, **_):
    return [0.25] * len(completions)

reward, advantages = trl.reward(panel), []
for grading in (
    {"reward_funcs": [quarter, lambda **batch: reward(**batch)]},
    {"reward_funcs": [reward, quarter]},
    {"reward_funcs": quarter, "environment_factory": trl.environment(panel)},
):
    config, rows = GRPOConfig(folder, **json.loads(settings)), trl.dataset(panel, size=1)
    trainer = Scripted(model, args=config, train_dataset=rows, **grading)
    trainer.train()
    advantages.append(list(trainer._logs["advantages"]))
with open(f"{folder}/{os.environ['RANK']}.json", "w") as file:
    json.dump(advantages, file)
"""


def test_they_do_where_a_group_spans_two_ranks(tiny, panel, tmp_path):
    from tests.training.tiny_model import ON_A_CPU

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    settings = ON_A_CPU | {"max_steps": 1, "num_generations": 4, "per_device_train_batch_size": 2}
    command = [sys.executable, "-c", TWO_RANKS, tiny[0], panel, tmp_path, json.dumps(settings)]
    world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}

    def rank(number):
        given = variables(tmp_path / "data", RANK=number, LOCAL_RANK=number, **world)
        subprocess.run(command, env=given, check=True, timeout=500)
        return json.loads((tmp_path / f"{number}.json").read_text())

    with ThreadPoolExecutor() as pool:
        seen = list(pool.map(rank, "01"))
    assert seen == [[pytest.approx([1.155, -0.577, 0, -0.577], abs=1e-3)] * 3] * 2
    wait_for(lambda: not anything_left(tmp_path / "data"))


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("grpo_trainer", "_batch_environments"),
        ("grpo_trainer", "_calculate_rewards"),
        ("grpo_trainer", "environment_factories"),
        ("distillation_trainer", "prompt_ids_list"),
        ("async_grpo_trainer", "_run"),
    ],
)
def test_a_trl_that_has_renamed_what_we_rely_on_is_refused(panel, monkeypatch, module, name):
    later = types.ModuleType(f"trl.trainer.later_{module}")
    later.__package__, source = "trl.trainer", files("trl") / f"trainer/{module}.py"
    monkeypatch.setitem(sys.modules, later.__name__, later)
    exec(re.sub(rf"\b{name}\b", "renamed", source.read_text()), vars(later))
    for use in (trl.environment(panel), lambda: trl.reward(panel)):
        with pytest.raises(RequestError, match=f"of TRL 1.* has no {name}, without which"):
            use()


def test_a_rollout_that_outgrows_the_context_ends_and_is_graded(tiny, sampler_of, data, tmp_path):
    flood, context = called("bash", command="seq 2000"), 6000
    sampler = sampler_of(
        [
            [said(f"NUMBER\n{block(RIGHT)}")],
            [wrote(RIGHT), flood],
            [wrote(WRONG), flood],
            [called("bash", command="seq 1000"), "Hm, 7. " * 1000],  # it has room to begin
        ]
    )
    rows, factory = trl.dataset("coding", tasks=tiny[1]), trl.environment("coding", tasks=tiny[1])
    samples = play_async(
        sampler, rows, tmp_path, groups=2, context=context, environment_factory=factory
    )
    assert [sample.metrics["reward_trained"] for sample in samples] == [1, 1, 0, 0] * 2
    assert max(len(sample.input_ids) for sample in samples) == context
    assert all(sample.completion[-1]["tool_calls"] for sample in samples[1:3])
    assert {each.end.score is None for each in trajectories(data, tmp_path.name)} == {False}


@pytest.mark.parametrize("argument", ["environment_factory", "reward_funcs"])
def test_a_prompt_that_fills_the_context_has_no_reward(
    sampler_of, panel, data, tmp_path, caplog, argument
):
    sampler, rows = sampler_of(ANSWERS[:2]), trl.dataset(panel, size=1, level=2)
    with pytest.warns(UserWarning, match="--max-model-len that holds 6144 tokens"):
        assert play_async(sampler, rows, tmp_path, context=5, **graded_by(argument, panel)) == []
    assert "no reward. The prompt fills vLLM's context of 5 tokens." in caplog.text
    assert not [each for each in trajectories(data, tmp_path.name) if each.end.score]
