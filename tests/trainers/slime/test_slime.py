"""slime's own data source, rollout and conversion to training data, and SGLang's own parser.

slime is not on PyPI, so ENVSERVER_TEST_SLIME must name a checkout of it.
"""

import os
from pathlib import Path

import pytest

from envserver_client.slime import write_dataset
from tests.trainers.token_adapters import RIGHT, WRONG, Contract, driven, each

pytestmark = pytest.mark.trainers


@pytest.fixture(scope="module")
def trainer(trainer_python, tmp_path_factory):
    if not (checkout := os.environ.get("ENVSERVER_TEST_SLIME")):
        pytest.skip("set ENVSERVER_TEST_SLIME to a checkout of github.com/THUDM/slime")
    checkout, folder = Path(checkout).absolute(), tmp_path_factory.mktemp("slime")
    (folder / "scripts").symlink_to(checkout / "scripts")
    python, path = trainer_python("slime"), {"PYTHONPATH": str(checkout)}
    with driven("slime", python, folder, write_dataset, ".jsonl", **path) as trainer:
        yield trainer


class TestSlime(Contract):
    short_response = ("--rollout-max-response-len=150",)
    short_prompt = ("--rollout-max-context-len=100",)
    wrong_parser = ("--sglang-tool-call-parser=mistral",)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--disable-grpo-std-normalization"],
        ["--disable-rewards-normalization"],
        ["--advantage-estimator=reinforce_plus_plus_baseline", "--normalize-advantages"],
    ],
)
def test_with_every_episode_scored_the_hook_gives_what_slime_would(trainer, arguments):
    step = trainer.step(RIGHT, WRONG, WRONG, arguments=arguments)
    assert each("advantage", step) == pytest.approx(each("slimes_advantage", step))


def test_a_batch_with_no_reward_at_all_trains_on_nothing(trainer):
    step = trainer.step_with_a_death()
    assert (step["errors"], step["rollouts"]) == ("", [None])


def test_episodes_that_cannot_start_still_fit_the_replay_of_top_p(trainer):
    arguments = ["--rollout-top-p=0.9"]
    with trainer.own_server() as host:
        played = trainer.step(RIGHT, WRONG, settings={"url": host.url}, arguments=arguments)
    assert each("reward", played) == [1, 0]
    step = trainer.step([""], [""], settings={"url": host.url}, arguments=arguments)
    assert (step["errors"], step["rollouts"]) == ("", [None, None])


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("--custom-reward-post-process-path=", "Add --custom-reward-post-process-path"),
        ("--apply-chat-template", "leave out --apply-chat-template"),
        ("--input-key=input", "Pass --input-key prompt"),
        ("--group-rm", "Leave out --group-rm"),
    ],
)
def test_arguments_that_would_train_wrongly_are_refused(trainer, argument, words):
    assert words in trainer.step(RIGHT, WRONG, arguments=[argument])["errors"]
    assert trainer.engine.played == []
