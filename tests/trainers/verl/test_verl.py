"""verl's own data set, worker and advantages. Only the engine and Ray's queue are stood in."""

import pytest

from envserver_client.verl import write_dataset
from tests.trainers.engine import ABORT
from tests.trainers.token_adapters import RIGHT, WRITE_1, WRONG, Contract, driven, each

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


def test_a_group_with_no_reward_fails_so_that_verl_can_replace_it(trainer):
    step = trainer.step_with_a_death()
    assert (step["rollouts"], step["status"]) == ([None], "failure")


def test_a_reply_that_the_engine_aborts_leaves_out_only_its_episode(trainer):
    step = trainer.step(RIGHT, WRONG, [WRITE_1, ABORT])
    assert (each("reward", step), step["status"]) == ([1, 0, None], "finished")


def test_a_group_of_one_is_kept(trainer):
    assert each("reward", trainer.step(RIGHT)) == [1]


def test_the_versions_of_the_weights_span_the_episode(trainer):
    assert each("versions", trainer.step(RIGHT)) == [[1, 2]]


def test_the_older_trainer_is_refused(trainer):
    step = trainer.step(RIGHT, WRONG, arguments=["trainer.use_v1=False"])
    assert "Set trainer.use_v1=True" in step["errors"]
