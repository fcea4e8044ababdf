"""slime's own data source, rollout and conversion to training data, and SGLang's own parser.

slime is not on PyPI, so ENVSERVER_TEST_SLIME must name a checkout of it.
"""

import itertools
import os
import threading
from pathlib import Path

import pytest

from envserver.journal import Journal
from envserver.lake import Filter, Lake
from envserver_client.slime import write_dataset
from tests.trainers.engine import ABORT, PAUSE
from tests.trainers.token_adapters import RIGHT, WRITE_1, WRONG, Contract, driven, each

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
    context_option = "--sglang-context-length"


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


def test_an_unscored_episode_gets_no_group_past_the_dynamic_filter(trainer):
    assert not trainer.step(RIGHT, RIGHT, [WRITE_1, ABORT])["passes_filter"]
    assert trainer.step(RIGHT, WRONG, [WRITE_1, ABORT])["passes_filter"]


@pytest.mark.parametrize("top_p", [1, 0.9])
def test_a_reply_goes_on_where_new_weights_broke_it_off(trainer, top_p):
    script = [WRITE_1[:20] + PAUSE, WRITE_1[20:], "Done."]
    (rollout,) = trainer.step(script, arguments=[f"--rollout-top-p={top_p}"])["rollouts"]
    assert rollout["reward"] == 1
    turns = trainer.engine.played[0]
    for name, place in [("response", 1), ("logprobs", 2)]:
        sampled = itertools.compress(rollout[name], rollout["mask"])
        assert list(sampled) == [value for turn in turns for value in turn[place]]


def test_an_aborted_episode_is_closed_and_with_partial_rollouts_starts_afresh(trainer):
    both_play = threading.Barrier(2)

    def finish():
        both_play.wait()
        return "Done."

    def outlast():
        both_play.wait()
        trainer.engine.was_told_to_abort.wait()
        return ABORT

    arguments = ["--over-sampling-batch-size=2", "--partial-rollout"]
    scripts = [WRITE_1, finish], [WRITE_1, outlast], ["Done."]
    with trainer.own_server() as host:
        step = trainer.step(*scripts, n=1, arguments=arguments, settings={"url": host.url})
        with Lake(host.data) as lake:
            ids = [row["trajectory_id"] for row in lake.episodes(Filter())]
    assert each("reward", step) == [1, None, 0]
    (aborted,) = set(ids) - set(each("trajectory_id", step))
    first, again = map(Journal(host.data).read, [aborted, each("trajectory_id", step)[2]])
    assert first.labels["group"] == again.labels["group"]
    assert (first.labels["step"], again.labels["step"]) == (3, 4)


def test_a_mistake_stops_the_fully_asynchronous_rollout_which_would_wait_for_ever(trainer):
    function = "slime.rollout.fully_async_rollout.generate_rollout_fully_async"
    arguments = [f"--rollout-function-path={function}", "--sglang-server-concurrency=1"]
    step = trainer.step(RIGHT, WRONG, arguments=arguments, settings={"max_turns": 1})
    assert "Give the server's address" in step["errors"]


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
