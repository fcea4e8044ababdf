"""verl's own data set, worker and advantages. Only the engine and Ray's queue are stood in."""

import pytest

from envserver_client.verl import write_dataset
from tests.trainers.engine import ABORT
from tests.trainers.token_adapters import RIGHT, WRONG, Contract, driven, each

pytestmark = pytest.mark.trainers


@pytest.fixture(scope="module")
def trainer(trainer_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verl")
    with driven("verl", trainer_python("verl"), folder, write_dataset, ".parquet") as trainer:
        yield trainer


class TestVerl(Contract):
    short_response = ("data.max_response_length=150",)
    short_prompt = ("data.max_prompt_length=100",)
    wrong_parser = ("actor_rollout_ref.rollout.multi_turn.format=qwen3_coder",)
    context_option = "actor_rollout_ref.rollout.max_model_len"


def test_a_group_with_no_reward_fails_so_that_verl_can_replace_it(trainer):
    step = trainer.step_with_a_death()
    assert (step["rollouts"], step["status"]) == ([None], "failure")


def test_a_failed_group_does_not_stop_training(trainer):
    step = trainer.step([ABORT], [ABORT])
    assert (step["status"], step["next_batch_raises"]) == ("failure", "")


def test_a_dead_server_stops_the_trainer_which_would_replace_groups_for_ever(trainer):
    with trainer.own_server() as host:
        assert trainer.step(RIGHT, settings={"url": host.url})["next_batch_raises"] == ""
    step = trainer.step(*[RIGHT] * 16, settings={"url": host.url})
    assert "Training stops, since 16 of the last" in step["next_batch_raises"]


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"settings": {"max_turns": 1}}, "Give the server's address"),
        ({"arguments": ["actor_rollout_ref.rollout.multi_turn.format=x"]}, "Unknown tool parser"),
        ({"arguments": TestVerl.short_prompt}, "tokens with its tools"),
    ],
)
def test_a_mistake_stops_the_trainer_too(trainer, request_, words):
    assert words in trainer.step(RIGHT, WRONG, **request_)["next_batch_raises"]


def test_a_group_of_one_is_kept(trainer):
    assert each("reward", trainer.step(RIGHT)) == [1]


def test_the_versions_of_the_weights_span_the_episode(trainer):
    assert each("versions", trainer.step(RIGHT)) == [[1, 2]]


def test_the_older_trainer_is_refused(trainer):
    step = trainer.step(RIGHT, WRONG, arguments=["trainer.use_v1=False"])
    assert "Set trainer.use_v1=True" in step["errors"]
