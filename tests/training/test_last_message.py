"""One reply has one reward under each of TRL's trainers, with default settings."""

import json
from collections import Counter

import pytest

from envserver import Curriculum
from envserver.lake.export.conversations import conversation_of
from envserver_client import trl
from envserver_client.trl.replies import Turn, last_reply
from tests.talk import as_folder
from tests.training.scripted import Sampler, play_async, tokenizer_of
from tests.training.test_trainers import trajectories

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

RIGHT, WRONG = "def f(): return 1", "def f(): return 2"
END = "<|im_end|>"


def block(code):
    return f"```python\n{code}\n```"


def said(text, thought="Easy."):
    """The chat template has opened the reasoning already."""
    return f"{thought}\n</think>\n\n{text}{END}"


def called(name, **arguments):
    call = json.dumps({"name": name, "arguments": arguments})
    return said(f"NUMBER\n<tool_call>\n{call}\n</tool_call>")


def wrote(code):
    return called("write_file", path="solution.py", content=code)


ONE_TURN = [
    (1, [said(f"NUMBER Here:\n{block(RIGHT)}")]),
    (0, [said(f"NUMBER Here:\n{block(WRONG)}", thought=block(RIGHT))]),
    (1, [f"NUMBER</think>{RIGHT}<|endoftext|>"]),  # the model's other end token
    (0, [f"NUMBER I could write\n{block(RIGHT)}\nbut"]),  # cut off while it reasons
]
WITH_TOOLS = [
    *ONE_TURN,
    (1, [wrote(RIGHT), said("Done: f() = 1.")]),
    (1, [wrote(WRONG), said(f"No, this:\n{block(RIGHT)}")]),
    (1, [wrote(RIGHT), f"Or perhaps\n{block(WRONG)}\nor"]),
    (1, [wrote(RIGHT), said(f'<tool_call>\n{{"name": "bash", \n{block(WRONG)}\n</tool_call>')]),
    (0, [called("submit", answer=WRONG), said(block(RIGHT))]),
    (1, [called("submit", answer=RIGHT), said(block(WRONG))]),
]


def rewards_of(cases):
    return [reward for reward, _ in cases]


def quarter(completions, **_):
    return [0.25] * len(completions)


@pytest.fixture
def sampler_of(tiny):
    def make(cases):
        return Sampler(tokenizer_of(tiny[0], "qwen3_thinking_2507"), [s for _, s in cases])

    return make


@pytest.fixture
def rows(tiny):
    return trl.dataset("coding", tasks=tiny[1], size=1)


@pytest.fixture
def grpo(tiny, rows, sampler_of, tmp_path):
    """Gives each rollout's total reward in a step of training, and then in an evaluation."""
    from trl import GRPOConfig, GRPOTrainer

    from tests.training.tiny_model import ON_A_CPU

    def play(cases, rows=rows, **arguments):
        sampler, seen = sampler_of(cases), []

        class Scripted(GRPOTrainer):
            def _generate_single_turn(self, prompts, *_, **__):
                return list(map(sampler, prompts)), None, None

            def _calculate_rewards(self, *given):
                rewards = super()._calculate_rewards(*given)
                seen.append(rewards.nansum(dim=1).tolist())
                return rewards

        sizes = ("num_generations", "per_device_train_batch_size", "per_device_eval_batch_size")
        settings = ON_A_CPU | dict.fromkeys(sizes, len(cases)) | {"max_completion_length": 2048}
        config = GRPOConfig(str(tmp_path), max_steps=1, **settings)
        trainer = Scripted(
            str(tiny[0]),
            args=config,
            processing_class=sampler.tokenizer,
            train_dataset=rows,
            **arguments,
        )
        trainer.train()
        trainer.evaluate(rows)
        return seen

    return play


def test_grpo_with_tools(grpo, tiny):
    factory = trl.environment("coding", tasks=tiny[1])
    assert grpo(WITH_TOOLS, environment_factory=factory) == [rewards_of(WITH_TOOLS)] * 2


def test_grpo_speaks_by_a_tool_and_its_last_message_is_heard(grpo, tmp_path, data):
    desk, asked = str(as_folder(tmp_path, "desk")), called("say", content="Which order?")
    cases = [
        (1, [asked, said("A7 is on its way.")]),
        (1, [asked, called("hand_over", order="A7"), said("Bye.")]),
        (0, [asked, said("Anything else?")]),
        (0, [said("NUMBER Which order?")]),
    ]
    arguments = {"environment_factory": trl.environment(desk), "rows": trl.dataset(desk)}
    assert grpo(cases, **arguments) == [rewards_of(cases)] * 2
    played = trajectories(data, tmp_path.name)
    assert {tool["function"]["name"] for tool in played[0].tools_shown} == {"say", "hand_over"}
    assert all(conversation_of(each).turns[0].index == 1 for each in played)


def test_grpo_shows_no_tools_for_a_plain_chat(grpo, tmp_path, data):
    quiz = str(as_folder(tmp_path, "quiz"))
    cases = [(1, [said("4")]), (0, [said("5", thought="4")])]
    arguments = {"environment_factory": trl.environment(quiz), "rows": trl.dataset(quiz)}
    assert grpo(cases, **arguments) == [rewards_of(cases)] * 2
    played = trajectories(data, tmp_path.name)
    assert [each.tools_shown for each in played] == [[]] * 4


def test_grpo_with_the_reward_function(grpo, tiny):
    reward = trl.reward("coding", tasks=tiny[1])
    assert grpo(ONE_TURN, reward_funcs=reward) == [rewards_of(ONE_TURN)] * 2


def test_the_switch_leaves_a_rollout_as_it_stands(grpo, tiny):
    factory = trl.environment("coding", tasks=tiny[1], grade_last_message=False)
    cases = [WITH_TOOLS[0], *WITH_TOOLS[4:6]]
    assert grpo(cases, environment_factory=factory) == [[0, 1, 0]] * 2


def test_the_reward_function_beside_the_factory_does_not_pay_twice(grpo, tiny, data, tmp_path):
    reward, cases = trl.reward("coding", tasks=tiny[1]), [*ONE_TURN[:2], WITH_TOOLS[4]]
    seen = grpo(
        cases,
        environment_factory=trl.environment("coding", tasks=tiny[1]),
        reward_funcs=[reward, trl.mask_unscored(quarter, reward)],
    )
    assert seen == [[1.25, 0.25, 1.25]] * 2
    assert len(trajectories(data, tmp_path.name)) == 6


def test_distillation(tiny, sampler_of, data, tmp_path):
    from trl import DistillationConfig, DistillationTrainer

    from tests.training.tiny_model import ON_A_CPU

    sampler, size = sampler_of(WITH_TOOLS), len(WITH_TOOLS)

    class Scripted(DistillationTrainer):
        def _generate_single_turn(self, prompts, *_, **__):
            return list(map(sampler, prompts))

    settings = ON_A_CPU | {"max_completion_length": 2048, "per_device_train_batch_size": size}
    trainer = Scripted(
        model=str(tiny[0]),
        teacher_model=str(tiny[0]),
        args=DistillationConfig(str(tmp_path), max_steps=1, **settings),
        processing_class=sampler.tokenizer,
        environment_factory=trl.environment("coding", tasks=tiny[1]),
        train_dataset=trl.dataset("coding", tasks=tiny[1], size=size),
    )
    trainer.train()
    assert [each.get_reward() for each in trainer.environments] == rewards_of(WITH_TOOLS)


def test_async_grpo_with_tools_in_its_own_process(tiny, rows, sampler_of, data, tmp_path):
    factory = trl.environment("coding", tasks=tiny[1])
    sampler = sampler_of(WITH_TOOLS)
    samples = play_async(sampler, rows, tmp_path, environment_factory=factory, spawn=True)
    assert [sample.metrics["reward_trained"] for sample in samples] == rewards_of(WITH_TOOLS)
    played = trajectories(data, tmp_path.name)
    assert [t.notes[0].messages[-1]["role"] for t in played] == ["assistant"] * len(WITH_TOOLS)
    assert "write_file" in {tool["function"]["name"] for tool in played[0].notes[0].tools}


def test_async_grpo_speaks_by_a_tool(sampler_of, tmp_path):
    desk, asked = str(as_folder(tmp_path, "desk")), called("say", content="Which order?")
    cases = [(1, [asked, said("A7 is on its way.")]), (0, [asked, said("Anything else?")])]
    factory = trl.environment(desk)
    samples = play_async(
        sampler_of(cases), trl.dataset(desk), tmp_path, environment_factory=factory
    )
    assert [sample.metrics["reward_trained"] for sample in samples] == rewards_of(cases)


def test_async_grpo_with_the_reward_function(tiny, rows, sampler_of, tmp_path):
    """TRL's parser for this template takes unfinished reasoning for a message."""
    sampler = sampler_of(ONE_TURN)
    sampler.tokenizer = tokenizer_of(tiny[0], "glm4_7")
    reward = trl.reward("coding", tasks=tiny[1])
    samples = play_async(sampler, rows, tmp_path, reward_funcs=[reward])
    assert RIGHT in samples[3].completion[0]["content"]
    assert [sample.metrics["reward_trained"] for sample in samples] == rewards_of(ONE_TURN)


def test_async_grpo_with_other_reward_functions(tiny, rows, sampler_of, tmp_path):
    samples = play_async(
        sampler_of(ONE_TURN[:2]),
        rows,
        tmp_path,
        environment_factory=trl.environment("coding", tasks=tiny[1]),
        reward_funcs=[trl.reward("coding", tasks=tiny[1]), trl.mask_unscored(quarter)],
    )
    assert [sample.metrics["reward_trained"] for sample in samples] == [1.25, 0.25]


def test_async_grpo_without_a_dataset_shares_a_task_in_a_group(tasks, sampler_of, data, tmp_path):
    from datasets import Dataset

    empty = Dataset.from_dict({"prompt": [[{"role": "user", "content": ""}]]})  # as TRL makes it
    factory = trl.environment("coding", tasks=tasks)
    play_async(sampler_of(ONE_TURN[:2]), empty, tmp_path, groups=3, environment_factory=factory)
    played = trajectories(data, tmp_path.name)
    assert list(Counter((t.start.task_id, t.start.seed) for t in played).values()) == [2] * 3


@pytest.mark.parametrize("argument", ["environment_factory", "reward_funcs"])
def test_async_grpo_teaches_a_curriculum(tasks, sampler_of, tmp_path, argument):
    file = tmp_path / "curriculum.json"
    rows = trl.dataset("coding", tasks=tasks, curriculum=Curriculum(file))
    grading = {
        "environment_factory": trl.environment("coding", tasks=tasks),
        "reward_funcs": [trl.reward("coding", tasks=tasks)],
    }
    play_async(sampler_of(ONE_TURN[:2]), rows, tmp_path, groups=2, **{argument: grading[argument]})
    assert json.loads(file.read_text())["recent"] == [0.5, 0.5]


THOUGHT = f"<|channel|>analysis<|message|>{block(RIGHT)}<|end|><|start|>assistant"
HARMONY = ["<|channel|>", "<|message|>", "<|end|>", "<|start|>", "<|return|>", "<|call|>"]


@pytest.mark.parametrize(
    ("marks", "written", "reward"),
    [
        (HARMONY, f"{THOUGHT}<|channel|>final<|message|>{RIGHT}<|return|>", 1),
        (HARMONY, f"{THOUGHT}<|channel|>final<|message|>No idea.<|return|>", 0),
        (HARMONY, THOUGHT, 0),
        (["<think>", "</think>"], f"<think>{block(WRONG)}</think>{RIGHT}{END}", 1),
        (["<think>", "</think>"], f"<think>{block(RIGHT)}\nHm", 0),
        (["[THINK]", "[/THINK]"], f"[THINK]{block(RIGHT)}[/THINK]No idea.{END}", 0),
        (["<|channel>", "<channel|>"], f"<|channel>thought\nHm.<channel|>{RIGHT}{END}", 1),
    ],
)
def test_the_marks_that_trl_strips_still_reach_the_server(tiny, marks, written, reward):
    tokenizer = tokenizer_of(tiny[0], "qwen2_5", *marks)
    ids = tokenizer.encode(written)
    stripped = tokenizer.decode(ids, skip_special_tokens=True)
    reply = last_reply(stripped, Turn(tokenizer, tokenizer.encode("Return 1."), ids))
    assert reply == written.removesuffix(END).removesuffix("<|return|>")
    assert trl.reward("coding", tasks=tiny[1])(completions=[reply], task_id=["one"]) == [reward]
